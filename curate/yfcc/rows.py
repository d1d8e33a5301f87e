"""From blocks of metadata to photos, and to the words that each is described by."""

import binascii

import polars as pl

from curate.yfcc.forms import COLUMNS, USED, WIDTHS

# Coordinates, dates and devices are never taken from a line.
PHOTO_COLUMNS = ["photoid", "uid", "unickname", "title", "pageurl", "downloadurl", "licence", "is_video"]
WORD = r"[\p{L}\p{N}\p{M}]+"


def well_formed_lines(block: bytes) -> tuple[pl.Series, int]:
    """The lines that are rows of metadata, and how many others there were."""
    lines = pl.read_csv(
        block.replace(b"\0", b" "),
        has_header=False,
        schema={"line": pl.String},
        separator="\0",
        quote_char=None,
        encoding="utf8-lossy",
        truncate_ragged_lines=True,
        raise_if_empty=False,
    )["line"].drop_nulls()
    widths = "|".join(rf"(?:[^\t]*\t){{{width - 2}}}" for width in WIDTHS)
    good = lines.filter(lines.str.contains(rf"^[0-9]{{1,18}}\t(?:{widths})[01]$"))
    return good, len(lines) - len(good)


def parse(lines: pl.Series) -> pl.DataFrame:
    """The used columns, with text still form-encoded."""
    cells = pl.col("line").list
    # Counted from the end, columns stand in the same place in both text forms.
    place = {name: COLUMNS.index(name) - len(COLUMNS) for name in USED[1:]}
    photoid = pl.when(cells.len() == len(COLUMNS)).then(cells.get(0)).otherwise(cells.get(1))
    return (
        lines.str.split("\t")
        .to_frame()
        .select(photoid.cast(pl.Int64, strict=False).alias("photoid"), **{n: cells.get(i) for n, i in place.items()})
        .with_columns(
            licence=pl.col("licenseurl").str.extract(r"/licenses/([a-z-]+)/"), is_video=pl.col("marker") == "1"
        )
    )


def decode(encoded: pl.Series) -> pl.Series:
    """Undo form-encoding for a whole column in one call: it is quoted-printable with % for =."""
    if encoded.is_empty():
        return encoded
    joined = encoded.str.join("\0").str.replace_many(["+", "=", "%00"], [" ", "%3D", " "])
    escaped = joined.str.replace_all(r"%([0-9a-fA-F]{2})", "=$1").item()
    text = binascii.a2b_qp(escaped.encode()).decode(errors="replace")
    return pl.Series(encoded.name, text.split("\0"))


def words_of(text: pl.Expr) -> pl.Expr:
    return text.str.normalize("NFC").str.to_lowercase().str.extract_all(WORD)


def postings(rows: pl.DataFrame) -> pl.DataFrame:
    """Each word of each row: `row`, `word`, its `place`, and whether it stands in the title or tags."""
    # A filler between tags and between fields keeps their words from counting as neighbours.
    labels = decode(rows["title"] + "+0+" + rows["usertags"].str.replace_all(",", "+0+", literal=True))
    description = decode(rows["description"]).str.replace_all(r"<[^<>]*>|&#?\w+;", " ")
    fields = [
        pl.DataFrame({"word": text})
        .select(words_of(pl.col("word")))
        .with_row_index("row")
        .with_columns(place=pl.int_ranges(pl.col("word").list.len(), dtype=pl.Int32), prominent=prominent)
        .explode("word", "place", empty_as_null=False)
        for text, prominent in ((labels, True), (description, False))
    ]
    return pl.concat(fields).filter(pl.col("word") != "0")
