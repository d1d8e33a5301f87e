"""Finds the photos that answer the queries in any number of metadata files."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pyarrow.parquet as pq

from curate import tables
from curate.errors import UserError
from curate.files import named_stamp, require_space, write_bytes, written_atomically
from curate.forgetting import Forgotten
from curate.progress import progress
from curate.queries.query_file import Query
from curate.settings import SearchSettings
from curate.stage import Job
from curate.yfcc import forms, rows, scan
from curate.yfcc.ranking import Matcher, capped

HITS_BETWEEN_CAPS = 300_000
# Holds the number of the index's parts, once all are there.
_PARTS = "parts"


@dataclass
class Found:
    """The best hits; how many each query had; and what became of the rows, `matched` or dropped."""

    hits: pl.DataFrame
    per_query: Counter[str]
    rows: Counter[str]

    def save(self, path: Path) -> None:
        counts = json.dumps([self.per_query, self.rows])
        with written_atomically(path) as file:
            self.hits.write_parquet(file, metadata={"counts": counts})

    @classmethod
    def load(cls, path: Path) -> "Found":
        counts = json.loads(pq.read_metadata(path).metadata[b"counts"])
        return cls(tables.read(path), *map(Counter, counts))

    def without(self, forgotten: Forgotten) -> "Found":
        if not forgotten.marks:
            return self
        names = self.hits.select(owner="uid", photo_id=tables.photo_ids(self.hits["downloadurl"]))
        gone = forgotten.among(names)
        moved = Counter(forgotten=self.hits.filter(gone)["photoid"].n_unique())
        return Found(self.hits.filter(~gone), self.per_query, self.rows + moved - Counter(matched=moved.total()))


def _gather(parts: Iterable[Found], settings: SearchSettings) -> Found:
    hits: list[pl.DataFrame] = []
    per_query: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    for part in parts:
        hits.append(part.hits)
        per_query += part.per_query
        counts += part.rows
        if sum(map(len, hits[1:])) > max(HITS_BETWEEN_CAPS, len(hits[0]) // 2):
            hits = [capped(pl.concat(hits), settings)]
    return Found(pl.concat(hits), per_query, counts)


def _usable(batch: scan.Batch, settings: SearchSettings) -> Found:
    hits = batch.hits.drop_nulls("photoid").with_columns(reason=pl.lit(None, pl.String))
    hits = tables.drop_where(hits, pl.col("is_video"), "video")
    if settings.licences:
        hits = tables.drop_where(hits, ~pl.col("licence").is_in(settings.licences).fill_null(False), "licence")
    fates = hits.unique("photoid")["reason"].fill_null("matched")
    counts: Counter[str] = Counter(dict(fates.value_counts().iter_rows()))
    counts.update(no_match=batch.rows - len(fates), malformed=batch.malformed)
    hits = hits.filter(tables.IS_KEPT).drop("reason", "is_video")
    return Found(hits, Counter(dict(hits["query"].value_counts().iter_rows())), counts)


def _parts_of(index: Path) -> int:
    """0 unless all are whole."""
    parts = int((index / _PARTS).read_bytes() or 0) if (index / _PARTS).exists() else 0
    return parts if all(scan.has_part(index, number) for number in range(parts)) else 0


class _Task(NamedTuple):
    batches: Callable[[Matcher], Iterator[scan.Batch]]
    hits_file: Path
    size: float


def _search_piece(matcher: Matcher, settings: SearchSettings, forgotten: Forgotten, task: _Task) -> tuple[Path, float]:
    if not tables.is_whole(task.hits_file):
        found = _gather((_usable(batch, settings) for batch in task.batches(matcher)), settings)
        found.without(forgotten).save(task.hits_file)
    return task.hits_file, task.size


@dataclass
class Searcher:
    """Searches files, remembering each piece's hits in `store` and each file's index, if any, in `indexes`."""

    queries: Sequence[Query]
    settings: SearchSettings
    store: Path
    indexes: Path
    build_indexes: bool
    forgotten: Forgotten

    def search(self, files: Sequence[Path], job: Job) -> Found:
        """A piece is the most that an interruption costs."""
        matcher = Matcher(sorted({query.query for query in self.queries}))
        if self.build_indexes:
            for path in files:
                self._index(path, job)
        saved: list[Path] = []
        search = partial(_search_piece, matcher, self.settings, self.forgotten)
        with progress("Searching", sum(path.stat().st_size for path in files) / 1e6, "MB") as advance:
            for file, size in job.executor.map(search, (task for path in files for task in self._tasks(path, job))):
                saved.append(file)
                advance(size / 1e6)
        read: Counter[str] = Counter()

        def loaded(file: Path) -> Found:
            found = Found.load(file)
            read[file.name.partition("-")[0]] += found.rows.total() - found.rows["malformed"]
            return found

        found = _gather(map(loaded, saved), self.settings) if saved else None
        if not found or (files := [path for path in files if not read[named_stamp(path)]]):
            raise UserError(f"{files[0]} has no row of YFCC metadata, which has 23 or 25 tab-separated columns.")
        return replace(found, hits=capped(found.hits, self.settings))

    def _index_of(self, path: Path) -> Path:
        return self.indexes / f"index-{named_stamp(path)}"

    def _index(self, path: Path, job: Job) -> None:
        if _parts_of(self._index_of(path)):
            return
        finished = self._index_of(path) / _PARTS
        require_space(
            finished.parent, path.stat().st_size // 2, f"The index of {path.name}", "set metadata.index = false"
        )
        parts = 0
        with progress(f"Indexing {path.name}", path.stat().st_size / 1e6, "MB") as advance:
            for size in job.executor.map(partial(scan.index_piece, finished.parent), forms.pieces(path, job.scratch)):
                parts += 1
                advance(size / 1e6)
        write_bytes(finished, str(parts).encode())

    def _tasks(self, path: Path, job: Job) -> Iterator[_Task]:
        name, index = named_stamp(path), self._index_of(path)
        if parts := _parts_of(index):
            for number in range(parts):
                batches = partial(scan.look_up, index / f"words-{number}.parquet")
                yield _Task(batches, self.store / f"{name}-{number}.parquet", path.stat().st_size / parts)
        else:
            for piece in forms.pieces(path, job.scratch):
                yield _Task(partial(scan.scan, piece), self.store / f"{name}-{piece.number}.parquet", piece.size)

    def as_photos(self, hits: pl.DataFrame) -> pl.DataFrame:
        """One row a photo, with all of its queries. Any first N rows are a fair sample of the queries."""
        queries = pl.DataFrame(sorted(query[:3] for query in self.queries), schema=tables.QUERY, orient="row")
        chosen = (
            hits.select(
                "query", "photoid", rank=pl.col("query").cum_count().over("query"), owner=pl.col("uid").rank("dense")
            )
            .with_row_index()
            .join(queries.select("query").with_row_index("asked"), on="query")
            .drop("query")
            .sort("rank", "asked")
            .group_by("photoid", maintain_order=True)
            .agg(pl.col("index", "owner").first(), "asked")
            .filter(pl.col("index").cum_count().over("owner") <= self.settings.per_owner)
        )
        answered = chosen["asked"].list.eval(
            pl.element().replace_strict(list(range(len(queries))), queries.to_struct())
        )
        photos = hits.drop("query", "score", "photoid")[chosen["index"]].with_columns(queries=answered)
        return photos.select(
            "queries",
            kind=pl.lit("yfcc"),
            source="downloadurl",
            licence="CC " + pl.col("licence").str.to_uppercase() + " 2.0",
            owner="uid",
            owner_name=rows.decode(photos["unickname"]),
            title=rows.decode(photos["title"]),
            page_url="pageurl",
        )


def _megabytes(files: Sequence[Path]) -> float:
    return sum(path.stat().st_size for path in files) / 1e6
