"""The `align` stage: every face in every photo, as a 128x128 crop."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from curate import images, tables
from curate.dedup import likeness
from curate.dedup.faces import drop_copies
from curate.errors import UserError
from curate.faces import frame
from curate.faces.detection import Detection, load_detector
from curate.faces.extract import Face, find_faces
from curate.files import digest, fanned_out, require_space
from curate.images import Picture
from curate.ledger import Ledger
from curate.settings import AlignSettings
from curate.sources.manifest import LANDMARKS
from curate.stage import Job, Report
from curate.tables import BOX, Row
from curate.verdicts.locate import MARK, same_faces
from curate.verdicts.log import Verdicts
from curate.workspace import Workspace

USUAL_BYTES_PER_PHOTO = 10_000
CROP = {"crop": pl.String, "hash": pl.Binary, "outline": pl.List(pl.Float32)}
FACE = {
    "face_id": pl.String,
    "content": pl.String,
    **dict.fromkeys(BOX, pl.Int32),
    "landmarks": pl.List(pl.Float64),
    **dict.fromkeys(["score", "size", "roll", "yaw", "pitch", "sharpness"], pl.Float64),
    **CROP,
    "reason": pl.String,
}


def align(job: Job, photos: Path, settings: AlignSettings, restored: Verdicts) -> Report:
    """The table has a row for each face, and one for each photo without any."""
    workspace = job.workspace
    table = tables.read_kept(photos).drop("reason")
    work = table.select("content", "photo_hash", "given", aligned=pl.col("kind") == "aligned")
    table = table.with_columns(key=pl.Series([digest(row) for row in work.iter_rows()], dtype=pl.String))
    work = work.hstack(table.select("key", path=tables.located(workspace, pl.col("file"))))
    if (work["given"].is_null() & ~work["aligned"]).any():
        load_detector(settings.detector)  # Missing weights are reported once, not by each worker.
    store = job.store("faces", settings.model_dump(), essential=True)
    ledger = Ledger(store, FACE)
    known = with_whole_crops(ledger, workspace)
    new = len(work) - known["key"].n_unique()
    require_space(store, new * USUAL_BYTES_PER_PHOTO, "Aligning faces", "set a lower `limit`")
    function = partial(align_photos, workspace, store, settings)
    faces = ledger.complete(work, function, job.executor, "Aligning", "photos", known)
    faces = table.join(faces.drop("content"), on="key", maintain_order="left_right").drop("key")
    faces = drop_copies(job, faces, pl.col("given").is_not_null()).drop("given")
    if restored:
        marks = pl.DataFrame(restored.marks(), MARK, orient="row")
        faces = _restore(job, faces, same_faces(marks, faces, tables.read(photos)), settings)
    tables.write(faces, job.folder / "faces.parquet")

    report = tables.account(faces, "faces")
    if not report.kept:
        raise UserError(
            f"None of the {len(table):,} photos left after `dedup` has a usable face ({report.reasons or 'none'}). "
            "Add a source, or lower dedup.min_side, align.min_face or align.min_score."
        )
    with_face = faces.filter(tables.IS_KEPT)["photo_id"].n_unique()
    report.notes.append(f"{with_face:,} of {len(table):,} photos gave a face.")
    return report


def _restore(job: Job, faces: pl.DataFrame, ids: pl.Series, settings: AlignSettings) -> pl.DataFrame:
    """Keep these faces after all. The small and doubtful ones are cut now, as if a manifest gave them."""
    is_wanted = pl.col("face_id").is_in(ids.implode())
    uncut = faces.filter(is_wanted & pl.col("crop").is_null()).unique("face_id", maintain_order=True)
    points = (pl.col("landmarks").list.get(place).alias(name) for place, name in enumerate(LANDMARKS))
    given = pl.struct("face_id", "photo_hash", "photo_width", *BOX, "score", *points).struct.json_encode()
    path = tables.located(job.workspace, pl.col("file"))
    work = uncut.select("content", "photo_hash", key="face_id", path=path, given="[" + given + "]")
    store = job.store("faces", settings.model_dump(), "restored", essential=True)
    function = partial(align_photos, job.workspace, store, settings)
    ledger = Ledger(store, FACE)
    cut = ledger.complete(work, function, job.executor, "Restoring", "faces", with_whole_crops(ledger, job.workspace))
    faces = faces.update(cut.select("face_id", "sharpness", *CROP), on="face_id")
    returns = is_wanted & pl.col("crop").is_not_null()
    is_first = pl.col("face_id").is_first_distinct() & ~tables.IS_KEPT.any().over("face_id")
    return faces.with_columns(
        reason=pl.when(returns & is_first).then(None).otherwise("reason"),
        face_group=pl.when(returns).then("face_id").otherwise("face_group"),
    )


def align_photos(workspace: Workspace, store: Path, settings: AlignSettings, photos: Sequence[Row]) -> list[Row]:
    rows = []
    for photo in photos:
        known = {"key": photo["key"], "content": photo["content"]}
        try:
            picture = images.load(Path(photo["path"]))
            faces = _given(picture, photo) if photo["given"] else _found(picture, photo, settings)
        except images.BadImage as error:
            rows.append({**known, "reason": str(error)})
            continue
        for face_id, face in faces.items():
            path = fanned_out(store, f"{face_id}.jpg")
            rows.append(
                {**known, "face_id": face_id, **face.facts(picture), **keep_crop(face, picture, path, workspace)}
            )
    return rows


def with_whole_crops(ledger: Ledger, workspace: Workspace) -> pl.DataFrame:
    """The ledger without the keys that have lost a crop, so that those are done again."""
    known = ledger.read()
    is_lost = [crop is not None and not images.is_whole_crop(workspace.root / crop) for crop in known["crop"]]
    return known.join(known.filter(pl.Series(is_lost, dtype=pl.Boolean)), on="key", how="anti", maintain_order="left")


def keep_crop(face: Face, picture: Picture, path: Path, workspace: Workspace) -> Row:
    if face.crop is None:
        return {}
    images.save_crop(face.crop, path)
    return {"crop": workspace.relative(path), "hash": likeness.face_hash(face.crop), "outline": face.outline(picture)}


def _found(picture: Picture, photo: Row, settings: AlignSettings) -> dict[str, Face]:
    if not (faces := find_faces(picture, settings, photo["aligned"])):
        raise images.BadImage("no_face")
    return {digest(photo["content"], np.round(face.detection.box).tolist()): face for face in faces}


def _given(picture: Picture, photo: Row) -> dict[str, Face]:
    """The faces that a manifest states. A mirror may serve the photo in another size."""
    faces = {}
    for given in json.loads(photo["given"]):
        if (int(given["photo_hash"], 16) ^ int(photo["photo_hash"], 16)).bit_count() > likeness.PHOTO_RADIUS:
            raise images.BadImage("photo_changed")
        scale = picture.width / given["photo_width"]
        x, y, width, height = (given[name] * scale for name in BOX)
        landmarks = np.reshape([given[name] for name in LANDMARKS], (5, 2)) * scale
        is_whole = (x, y, width, height) == (0, 0, picture.width, picture.height) and given["score"] == 1
        crop = frame.cut_aligned(picture.pixels) if is_whole else frame.align(picture.pixels, landmarks)
        faces[given["face_id"]] = Face(Detection((x, y, width, height), landmarks, given["score"]), crop)
    return faces
