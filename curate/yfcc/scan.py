"""Answers queries from one metadata file, by reading all of it or from its index."""

import json
import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from curate import tables
from curate.errors import UserError
from curate.files import require_space, write_bytes
from curate.progress import Advance
from curate.yfcc import forms, rows
from curate.yfcc.ranking import Matcher

ROWS_PER_INDEX_PART = 500_000
_COUNTS = "counts.json"


@dataclass
class Batch:
    hits: pl.DataFrame
    rows: int
    malformed: int


def _lines(path: Path, scratch: Path, advance: Advance) -> Iterator[tuple[pl.Series, int]]:
    total = 0
    for block in forms.blocks(path, scratch, advance):
        lines, malformed = rows.well_formed_lines(block)
        total += len(lines)
        yield lines, malformed
    if not total:
        raise UserError(f"{path} has no row of YFCC metadata, which has 23 or 25 tab-separated columns.")


def _with_photos(scores: pl.DataFrame, photos: pl.DataFrame) -> pl.DataFrame:
    return scores.drop("row").hstack(photos.select(rows.PHOTO_COLUMNS)[scores["row"]])


def scan(path: Path, matcher: Matcher, scratch: Path, advance: Advance) -> Iterator[Batch]:
    for lines, malformed in _lines(path, scratch, advance):
        photos = rows.parse(matcher.candidates(lines))
        yield Batch(_with_photos(matcher.score(rows.postings(photos)), photos), len(lines), malformed)


def has_index(folder: Path) -> bool:
    return (folder / _COUNTS).exists()


def build_index(path: Path, folder: Path, advance: Advance) -> None:
    """Parts of two tables each: the photos, and their postings in the order of the words."""
    shutil.rmtree(folder, ignore_errors=True)
    require_space(folder, path.stat().st_size // 2, f"The index of {path.name}", "set metadata.index = false")
    counts: list[Counter[str]] = [Counter()]
    photos: list[pl.DataFrame] = []
    postings: list[pl.DataFrame] = []

    def write_part() -> None:
        number = len(counts) - 1
        pl.concat(photos).write_parquet(folder / f"photos-{number}.parquet", statistics=False)
        by_word = pl.concat(postings).sort("word", "row")
        by_word.write_parquet(folder / f"words-{number}.parquet", row_group_size=20_000)
        photos.clear()
        postings.clear()

    for lines, malformed in _lines(path, folder, advance):
        if counts[-1]["rows"] >= ROWS_PER_INDEX_PART:
            write_part()
            counts.append(Counter())
        parsed = rows.parse(lines)
        photos.append(parsed.select(rows.PHOTO_COLUMNS))
        postings.append(rows.postings(parsed).with_columns(pl.col("row") + counts[-1]["rows"]))
        counts[-1].update(rows=len(lines), malformed=malformed)
    write_part()
    write_bytes(folder / _COUNTS, json.dumps(counts).encode())


def scan_index(folder: Path, matcher: Matcher, size: int, advance: Advance) -> Iterator[Batch]:
    parts = json.loads((folder / _COUNTS).read_bytes())
    for number, counts in enumerate(parts):
        words = pl.scan_parquet(folder / f"words-{number}.parquet", glob=False)
        scores = matcher.score(words.filter(pl.col("word").is_in(matcher.words)).collect())
        yield Batch(_with_photos(scores, tables.read(folder / f"photos-{number}.parquet")), **counts)
        advance(size / len(parts))
