"""Finds the photos that answer the queries in any number of metadata files."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import polars as pl
from joblib import Parallel, cpu_count, delayed

from curate import tables
from curate.files import named_stamp, written_atomically
from curate.forgetting import Forgotten
from curate.progress import Advance, progress
from curate.queries.query_file import Query
from curate.settings import SearchSettings
from curate.yfcc import rows, scan
from curate.yfcc.ranking import Matcher, capped

# Each file being read holds its own best hits, so this bounds the memory.
FILES_AT_ONCE = 2
HITS_BETWEEN_CAPS = 300_000


@dataclass
class Found:
    """The best hits; how many each query had; and what became of the rows, `matched` or dropped."""

    hits: pl.DataFrame
    per_query: Counter[str]
    rows: Counter[str]

    def save(self, path: Path) -> None:
        counts = json.dumps([self.per_query, self.rows])
        with written_atomically(path) as partial:
            self.hits.write_parquet(partial, metadata={"counts": counts})

    @classmethod
    def load(cls, path: Path) -> "Found":
        counts = json.loads(pl.read_parquet_metadata(path.read_bytes())["counts"])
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
        if sum(map(len, hits[1:])) > HITS_BETWEEN_CAPS:
            hits = [capped(pl.concat(hits), settings)]
    return Found(capped(pl.concat(hits), settings), per_query, counts)


def _usable(batch: scan.Batch, settings: SearchSettings) -> Found:
    hits = batch.hits.with_columns(reason=pl.lit(None, pl.String))
    hits = tables.drop_where(hits, pl.col("is_video"), "video")
    if settings.licences:
        hits = tables.drop_where(hits, ~pl.col("licence").is_in(settings.licences).fill_null(False), "licence")
    fates = hits.unique("photoid")["reason"].fill_null("matched")
    counts: Counter[str] = Counter(dict(fates.value_counts().iter_rows()))
    counts.update(no_match=batch.rows - len(fates), malformed=batch.malformed)
    hits = hits.filter(tables.IS_KEPT).drop("reason", "is_video")
    return Found(hits, Counter(dict(hits["query"].value_counts().iter_rows())), counts)


@dataclass
class Searcher:
    """Searches files, remembering each one's hits in `store` and its index, if any, in `indexes`."""

    queries: Sequence[Query]
    settings: SearchSettings
    store: Path
    indexes: Path
    build_indexes: bool
    forgotten: Forgotten

    def search(self, files: Sequence[Path]) -> Found:
        matcher = Matcher(sorted({query.query for query in self.queries}))
        threads = Parallel(min(FILES_AT_ONCE, cpu_count(), len(files)), prefer="threads")
        unindexed = [path for path in files if not scan.has_index(self._index_of(path))]
        if self.build_indexes and unindexed:
            with progress("Indexing", _megabytes(unindexed), "MB") as advance:
                for path in unindexed:
                    scan.build_index(path, self._index_of(path), lambda done: advance(done / 1e6))
        with progress("Searching", _megabytes(files), "MB") as advance:
            jobs = (delayed(self._search_file)(path, matcher, lambda done: advance(done / 1e6)) for path in files)
            saved = threads(jobs)
        return reduce(lambda first, second: _gather([first, second], self.settings), map(Found.load, saved))

    def _index_of(self, path: Path) -> Path:
        return self.indexes / f"index-{named_stamp(path)}"

    def _search_file(self, path: Path, matcher: Matcher, advance: Advance) -> Path:
        hits_file = self.store / f"{named_stamp(path)}.parquet"
        if hits_file.exists():
            advance(path.stat().st_size)
            return hits_file
        if scan.has_index(index := self._index_of(path)):
            batches = scan.scan_index(index, matcher, path.stat().st_size, advance)
        else:
            batches = scan.scan(path, matcher, self.store, advance)
        found = _gather((_usable(batch, self.settings) for batch in batches), self.settings)
        found.without(self.forgotten).save(hits_file)
        return hits_file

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
