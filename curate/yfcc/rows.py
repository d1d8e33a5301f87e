"""From blocks of metadata to photos, and to the words that each is described by."""

import binascii

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from curate.yfcc.forms import COLUMNS, USED, WIDTHS

# Coordinates, dates and devices are never taken from a line.
PHOTO_COLUMNS = ["photoid", "uid", "unickname", "title", "pageurl", "downloadurl", "licence", "is_video"]
_TAB, _BREAK = 9, 10


class Lines:
    """The rows of metadata in a block, located by its tabs and line breaks so that little has to be copied."""

    def __init__(self, block: bytes) -> None:
        self.block = block if block.endswith(b"\n") else block + b"\n"
        codes = np.frombuffer(self.block, np.uint8)
        marks = np.flatnonzero(codes <= _BREAK)
        marks = marks[codes[marks] >= _TAB]
        last = np.flatnonzero(codes[marks] == _BREAK)  # For each line, its last mark.
        widths, ends = np.diff(last, prepend=-1), marks[last]
        starts = np.append(0, ends[:-1] + 1)
        ends = ends - (codes[ends - 1] == ord("\r"))
        is_good = np.isin(widths, WIDTHS) & (marks[last - 1] == ends - 2) & np.isin(codes[ends - 1], list(b"01"))
        is_good &= (codes[starts] >= ord("0")) & (codes[starts] <= ord("9"))
        self.malformed = int(np.count_nonzero((ends > starts) & ~is_good))
        self.starts, self.ends, last = starts[is_good], ends[is_good], last[is_good]
        self.text_starts = marks[last + COLUMNS.index("title") - len(COLUMNS)]
        self.text_ends = marks[last + COLUMNS.index("usertags") + 1 - len(COLUMNS)] + 1

    def __len__(self) -> int:
        return len(self.starts)

    def texts(self) -> pl.Series:
        """Each row's title, description and tags, still encoded, between tabs."""
        return self._cut(self.text_starts, self.text_ends)

    def whole(self, rows: NDArray[np.bool_] | slice = slice(None)) -> pl.Series:
        return self._cut(self.starts[rows], self.ends[rows]).alias("line")

    def _cut(self, starts: NDArray[np.int64], ends: NDArray[np.int64]) -> pl.Series:
        borders = np.append(np.column_stack([starts, ends]), len(self.block))
        buffers = [None, pa.py_buffer(borders), pa.py_buffer(self.block)]
        everything = pa.Array.from_buffers(pa.large_binary(), len(borders) - 1, buffers)
        parts = pl.Series(everything).gather_every(2)
        try:
            return parts.cast(pl.String)
        except pl.exceptions.PolarsError:
            return pl.Series([part.decode(errors="replace") for part in parts], dtype=pl.String)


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
    joined = (
        encoded.str.replace_all("\0", " ", literal=True).str.join("\0").str.replace_many(["=", "%00"], ["%3D", "+"])
    )
    escaped = joined.str.replace_all(r"%([0-9a-fA-F]{2})", "=$1").item()
    text = binascii.a2b_qp(escaped.encode().replace(b"+", b" ")).decode(errors="replace")
    return pl.Series(encoded.name, text.split("\0"))


def words_of(texts: pl.Series) -> pl.Series:
    """Some of them are empty. Splitting costs far less than matching each word, and ASCII needs no normalising."""
    unusual = (texts.str.len_bytes() > texts.str.len_chars()).arg_true()
    lower = texts.clone().scatter(unusual, texts[unusual].str.normalize("NFC")).str.to_lowercase()
    return lower.str.replace_all(r"[^\p{L}\p{N}\p{M} ]+", " ").str.split(" ")


def postings(rows: pl.DataFrame, only: list[str] | None = None) -> pl.DataFrame:
    """Each word of each row: `row`, `word`, its `place`, and whether it stands in the title or tags."""
    # A filler between tags and between fields keeps their words from counting as neighbours.
    labels = decode(rows["title"] + "+0+" + rows["usertags"].str.replace_all(",", "+0+", literal=True))
    description = decode(rows["description"]).str.replace_all(r"<[^<>]*>|&#?\w+;", " ")
    fields = []
    for text, prominent in ((labels, True), (description, False)):
        words = (each_row := words_of(text)).explode(empty_as_null=False)
        is_word = words.str.len_bytes() > 0
        chosen = (words.is_in(only) if only else is_word).arg_true()
        ends = each_row.list.len().cum_sum()
        found = {"row": ends.search_sorted(chosen, "right"), "word": words[chosen], "place": is_word.cum_sum()[chosen]}
        fields.append(pl.DataFrame(found).with_columns(prominent=prominent))
    return pl.concat(fields).filter(pl.col("word") != "0")
