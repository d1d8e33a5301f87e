"""The `search` stage: one table of the photos that all sources offer."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
from platformdirs import user_cache_path

from curate import tables
from curate.errors import UserError
from curate.forgetting import Forgotten
from curate.queries.query_file import Query, QueryFile
from curate.settings import MetadataSettings, SearchSettings
from curate.sources import manifest
from curate.sources.folder import list_folder
from curate.sources.source import Source
from curate.sources.url_list import list_urls
from curate.spreadsheet import write_csv
from curate.stage import Job, Report
from curate.yfcc.database import download_database
from curate.yfcc.search import Found, Searcher


def search(
    job: Job,
    sources: Sequence[Source],
    query_file: QueryFile,
    settings: SearchSettings,
    metadata: MetadataSettings,
    limit: int | None,
    forgotten: Forgotten,
) -> Report:
    cache = job.workspace.locate(metadata.folder) if metadata.folder else user_cache_path("facewinnow")
    listings: list[pl.DataFrame] = []
    files: list[Path] = []
    for source in sources:
        if not source.path:
            files.append(download_database(metadata.url, metadata.md5, cache))
        elif found_files := source.metadata_files():
            files += found_files
            if source.path.is_dir():
                listings.append(list_folder(source.path, source.aligned))
        else:
            listings.append(_list(source.path, source.aligned))

    not_listed: Counter[str] = Counter()
    notes: list[str] = []
    if files:
        if not (queries := query_file.read()):
            raise UserError(f"{job.workspace.queries_file} has no query. Delete it to have it written anew.")
        store = job.store("hits", sorted({query.query for query in queries}), settings.model_dump())
        matches, not_listed, notes = _matches(
            Searcher(queries, settings, store, cache, metadata.index, forgotten), files, job
        )
        listings.append(matches)

    photos = forgotten.strike(_merged(listings))
    if limit:
        photos = tables.drop_where(photos, tables.IS_KEPT.cum_sum() > limit, "past_limit")
    report = tables.account(photos, "photos")
    if not report.kept:
        raise UserError(
            f"No photo was found among {sum(not_listed.values()):,} rows of metadata and {len(photos):,} "
            f"listed. Edit {job.workspace.queries_file}, loosen search.licences, or add a source."
        )
    tables.write(photos, job.folder / "photos.parquet")
    report.dropped, report.notes = dict(not_listed + Counter(report.dropped)), notes
    return report


def _matches(searcher: Searcher, files: Sequence[Path], job: Job) -> tuple[pl.DataFrame, Counter[str], list[str]]:
    """The photos, what became of the other rows, and lines to show."""
    found = searcher.search(list(dict.fromkeys(files)), job)
    photos = searcher.as_photos(found.hits)
    others = found.rows.copy()
    others["over_cap"] = others.pop("matched", 0) - len(photos)
    return photos, others, _hits_per_query(searcher.queries, found, photos, job.folder / "hits.csv")


def _list(path: Path, aligned: bool) -> pl.DataFrame:
    if not path.exists():
        raise UserError(f"The source {path} does not exist. Put it back, or take it out of `sources`.")
    if file := manifest.manifest_of(path):
        return manifest.list_photos(file)
    if not path.is_dir():
        return list_urls(path)
    if (photos := list_folder(path, aligned)).is_empty():
        raise UserError(f"The source {path} holds neither photos nor YFCC metadata.")
    return photos


def _merged(listings: list[pl.DataFrame]) -> pl.DataFrame:
    """Sources take turns, so that a pilot samples them all."""
    turns = [tables.conform(listing, tables.PHOTO) for listing in listings]
    photos = pl.concat(turns)
    if len(turns) > 1:
        photos = photos[np.concatenate([np.arange(len(turn)) for turn in turns]).argsort(kind="stable")]
    photos = photos.with_columns(pl.col("photo_id").fill_null(tables.photo_ids(photos["source"])))
    return tables.drop_where(photos, ~pl.col("photo_id").is_first_distinct(), "listed_twice")


def _hits_per_query(queries: Sequence[Query], found: Found, photos: pl.DataFrame, path: Path) -> list[str]:
    asked = photos["queries"].list.eval(pl.element().struct["query"]).list.unique().explode(empty_as_null=False)
    taken = Counter(dict(asked.value_counts().iter_rows()))
    rows = [(text, found.per_query[text], taken[text]) for text in dict.fromkeys(query.query for query in queries)]
    write_csv(path, ["query", "hits", "taken"], rows)
    lines = [f"{hits:>10,} {kept:>8,}  {text}" for text, hits, kept in rows if hits]
    empty = [f'"{text}"' for text, hits, _ in rows if not hits]
    return [f"{'hits':>10} {'taken':>8}  query", *lines, *([f"No hits: {', '.join(empty)}."] if empty else [])]
