"""A manifest: all that is needed to build the same dataset again, without its pixels."""

from pathlib import Path

import polars as pl

from curate import spreadsheet, tables
from curate.errors import UserError
from curate.files import stamp
from curate.sources.source import MANIFEST
from curate.tables import BOX, CREDIT

LANDMARKS = [
    f"{point}_{axis}" for point in ("left_eye", "right_eye", "nose", "left_mouth", "right_mouth") for axis in "xy"
]
_GEOMETRY = ["photo_width", "photo_height", *BOX, *LANDMARKS, "score"]
LABELLED_BY = "labelled_by"
_KINDS = ("yfcc", "url", "folder", "aligned")
COLUMNS = ["face_id", "photo_id", "source", "kind", "photo_hash", *_GEOMETRY, *CREDIT, "queries"]


def manifest_of(source: Path) -> Path | None:
    """The manifest that a source is, or that an exported folder holds."""
    path = source / MANIFEST if source.is_dir() else source
    if not path.is_file() or path.suffix.lower() == ".parquet":
        return None
    with path.open("rb") as file:
        head = file.read(4096)
    return path if b"face_id" in head and b"photo_hash" in head else None


def read_faces(path: Path) -> pl.DataFrame:
    """A row for each face. Columns past ours are soft labels."""
    found = spreadsheet.below_header(spreadsheet.read_lines(path, "a manifest"), ["face_id"])
    if not found or (missing := [name for name in COLUMNS if name not in found[0].cells]):
        raise UserError(f"{path} is a manifest without `{missing[0] if found else 'face_id'}`. Export it again.")
    header, lines = found
    columns = {name: [line.cell(place) or None for line in lines] for place, name in enumerate(header.cells) if name}
    written = pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))
    attributes = [name for name in columns if name not in (*COLUMNS, LABELLED_BY)]
    faces = written.select(COLUMNS).with_columns(pl.col(_GEOMETRY).cast(pl.Float64, strict=False))
    # Ids become file names, so they must be what we would have written.
    sound = pl.all_horizontal(
        pl.col("face_id", "photo_id", "photo_hash").str.contains("^[0-9a-f]{16}$"),
        pl.col(_GEOMETRY).abs() < 1e6,
        pl.col("photo_width", "photo_height", "w", "h") > 0,
        pl.col("left_eye_y") != pl.col("left_mouth_y"),
        pl.col("kind").is_in(_KINDS),
        pl.col("source").is_not_null(),
    )
    unsound = faces.select(pl.arg_where(~sound.fill_null(False))).to_series()
    try:
        if len(unsound):
            raise ValueError(f"line {lines[unsound[0]].number} has a damaged id, box or landmark")
        faces = faces.with_columns(pl.col("queries").str.json_decode(tables.PHOTO["queries"]))
        labels = [written[name].cast(pl.Float32) for name in attributes]
    except (ValueError, pl.exceptions.PolarsError) as error:
        cause = str(error).splitlines()[0]
        raise UserError(f"{path}: {cause}. Spreadsheets alter such cells, so use the file as exported.") from None
    if not labels:
        return faces
    return faces.with_columns(labels=pl.when(labels[0].is_not_null()).then(pl.DataFrame(labels).to_struct()))


def list_photos(path: Path) -> pl.DataFrame:
    """A row for each photo, whose `given` faces take the place of detection."""
    faces = read_faces(path)
    given = pl.struct("face_id", "photo_hash", *_GEOMETRY).struct.json_encode()
    photos = faces.group_by("photo_id", maintain_order=True).agg(
        pl.col("source", "kind", "queries", *CREDIT).first(), given="[" + given.str.join(",") + "]"
    )
    local = photos["kind"].is_in(["folder", "aligned"])
    stamps = [
        _stamp(Path(source)) if is_local else None for source, is_local in zip(photos["source"], local, strict=True)
    ]
    photos = photos.with_columns(stamp=pl.Series(stamps, dtype=pl.String), reason=pl.lit(None, pl.String))
    return tables.drop_where(photos, pl.col("stamp") == "missing", "not_found")


def _stamp(path: Path) -> str:
    return stamp(path) if path.is_file() else "missing"  # A device or a pipe is no photo.
