"""The `dedup` stage: drops what is unreadable or too small, and all but the best copy of each photo."""

from pathlib import Path

import polars as pl

from curate import tables
from curate.dedup import likeness
from curate.dedup.copies import CopyFinder
from curate.dedup.facts import FACTS, inspect
from curate.forgetting import Forgotten
from curate.ledger import Ledger
from curate.settings import DedupSettings
from curate.stage import Job, Report


def dedup(job: Job, photos: Path, settings: DedupSettings, forgotten: Forgotten) -> Report:
    table = tables.read_kept(photos).with_columns(key=pl.col("photo_id") + pl.col("stamp").fill_null(""))
    table = table.with_columns(path=tables.located(job.workspace, pl.col("file")))
    facts = Ledger(job.store("photo-facts"), FACTS).complete(
        table.select("key", "photo_id", "path", "bytes"), inspect, job.executor, "Hashing", "photos"
    )
    table = table.drop("reason", "bytes").join(facts.drop("photo_id"), on="key", maintain_order="left")
    table = forgotten.strike(table)
    for photo_id in table.filter(reason="forgotten")["photo_id"]:  # The same file has come from another URL.
        job.workspace.download_of(photo_id).unlink(missing_ok=True)
    is_small = pl.min_horizontal("photo_width", "photo_height") < settings.min_side
    table = tables.drop_where(table, is_small & pl.col("given").is_null(), "low_resolution")

    # Aligned faces all look alike as photos, and a manifest's photos are distinct already.
    is_compared = (pl.col("kind") != "aligned") & pl.col("given").is_null()
    # Of equal copies, the one with a licence is worth most, and a sharper encoding is larger.
    best_first = table.filter(tables.IS_KEPT).sort(
        -pl.col("worth"), pl.col("licence").is_null(), -pl.col("bytes"), "photo_id"
    )
    distinct = best_first.filter(is_compared).unique("content", maintain_order=True)
    finder = CopyFinder(job, likeness.same_photo, likeness.PHOTO_RADIUS)
    best = distinct.select(
        "content", group=distinct["photo_id"][finder.best_copies(distinct.select("hash", "content", "path"))]
    )
    groups = best_first.join(best, on="content", how="left", maintain_order="left").select(
        "photo_id", photo_group=pl.coalesce("group", pl.col("photo_id").first().over("content"))
    )
    table = table.join(groups, on="photo_id", how="left", maintain_order="left")
    table = tables.drop_where(table, pl.col("photo_group") != pl.col("photo_id"), "duplicate")

    # The copy that stays answers the queries of all the others too.
    queries = pl.col("queries").list.explode(empty_as_null=False, keep_nulls=False).unique(maintain_order=True)
    shared = table.group_by(photo_id="photo_group").agg(queries)
    table = table.update(shared.filter(pl.col("queries").list.len() > 0), on="photo_id")
    table = table.with_columns(photo_hash=pl.col("hash").bin.encode("hex").str.head(16))
    tables.write(table.drop("key", "path", "hash", "worth"), job.folder / "photos.parquet")
    return tables.account(table, "photos")
