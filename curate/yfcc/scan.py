"""Answers queries from one piece of the metadata, by reading all of it or from its part of the index."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from curate import tables
from curate.files import written_atomically
from curate.yfcc import rows
from curate.yfcc.forms import Piece
from curate.yfcc.ranking import Matcher

ROWS_AT_ONCE = 10_000
_NO_LINES = pl.Series("line", [], pl.String)


@dataclass
class Batch:
    hits: pl.DataFrame
    rows: int
    malformed: int


def _with_photos(scores: pl.DataFrame, photos: pl.DataFrame) -> pl.DataFrame:
    return scores.drop("row").hstack(photos.select(rows.PHOTO_COLUMNS)[scores["row"]])


def scan(piece: Piece, matcher: Matcher) -> Iterator[Batch]:
    for photos, counts in _parsed(piece, lambda lines: lines.whole(matcher.may_answer(lines.texts()).to_numpy())):
        yield Batch(_with_photos(matcher.score(rows.postings(photos, matcher.words)), photos), **counts)


def _parsed(piece: Piece, choose: Callable[[rows.Lines], pl.Series]) -> Iterator[tuple[pl.DataFrame, Counter[str]]]:
    """Blocks are small, to stay in the cache. What is chosen from them is gathered, to save on calls."""
    chosen, counts = [_NO_LINES], Counter(rows=0, malformed=0)
    for lines in map(rows.Lines, piece.blocks()):
        chosen.append(choose(lines))
        counts.update(rows=len(lines), malformed=lines.malformed)
        if sum(map(len, chosen)) >= ROWS_AT_ONCE:
            yield rows.parse(pl.concat(chosen)), counts
            chosen, counts = [_NO_LINES], Counter(rows=0, malformed=0)
    yield rows.parse(pl.concat(chosen)), counts


def has_part(folder: Path, number: int) -> bool:
    return all(tables.is_whole(folder / f"{table}-{number}.parquet") for table in ("photos", "words"))


def index_piece(folder: Path, piece: Piece) -> float:
    """Writes the photos, and their postings in the order of the words. Returns the piece's size."""
    if has_part(folder, piece.number):
        return piece.size
    photos, postings, total = [], [], Counter(rows=0, malformed=0)
    for parsed, counts in _parsed(piece, rows.Lines.whole):
        photos.append(parsed.select(rows.PHOTO_COLUMNS))
        postings.append(rows.postings(parsed).with_columns(pl.col("row") + total["rows"]))
        total.update(counts)
    with written_atomically(folder / f"photos-{piece.number}.parquet") as file:
        pl.concat(photos).write_parquet(file, statistics=False)
    with written_atomically(folder / f"words-{piece.number}.parquet") as file:
        by_word = pl.concat(postings).sort("word", "row")
        by_word.write_parquet(file, row_group_size=20_000, metadata={"counts": json.dumps(total)})
    return piece.size


def look_up(words_file: Path, matcher: Matcher) -> Iterator[Batch]:
    postings = pl.scan_parquet(words_file, glob=False).filter(pl.col("word").is_in(matcher.words)).collect()
    photos = tables.read(words_file.with_name(words_file.name.replace("words", "photos")))
    counts = json.loads(pq.read_metadata(words_file).metadata[b"counts"])
    yield Batch(_with_photos(matcher.score(postings), photos), **counts)
