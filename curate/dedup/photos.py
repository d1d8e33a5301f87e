"""The `dedup` stage: drops what is unreadable or too small, and all but the best copy of each photo."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from curate import images, tables
from curate.dedup import likeness
from curate.dedup.copies import CopyFinder
from curate.files import content_digest
from curate.forgetting import Forgotten
from curate.ledger import Ledger
from curate.settings import DedupSettings
from curate.stage import Job, Report
from curate.tables import Row

_FACTS = {
    "photo_id": pl.String,
    "content": pl.String,
    "photo_width": pl.Int32,
    "photo_height": pl.Int32,
    "hash": pl.Binary,
    "worth": pl.Float32,
    "bytes": pl.Int64,
    "reason": pl.String,
}


def dedup(job: Job, photos: Path, settings: DedupSettings, forgotten: Forgotten) -> Report:
    table = tables.read_kept(photos).with_columns(key=pl.col("photo_id") + pl.col("stamp").fill_null(""))
    table = table.with_columns(path=tables.located(job.workspace, pl.col("file")))
    facts = Ledger(job.store("photo-facts"), _FACTS).complete(
        table.select("key", "photo_id", "path"), inspect, job.executor, "Hashing", "photos"
    )
    table = table.drop("reason").join(facts.drop("photo_id"), on="key", maintain_order="left")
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


def inspect(photos: Sequence[Row]) -> list[Row]:
    return [{"key": photo["key"], "photo_id": photo["photo_id"], **_facts(Path(photo["path"]))} for photo in photos]


def _facts(path: Path) -> Row:
    try:
        file = images.read_bytes(path)
        picture = images.decode(file, at_least=2 * likeness.THUMBNAIL)
    except images.BadImage as error:
        return {"reason": str(error)}
    content = likeness.photo_content(picture)
    has_colour = np.ptp(picture.pixels[::8, ::8], axis=2).mean() > 2
    # A copy is worth its pixels, and less if it has lost its colour or gained a border.
    pixels = content.size * (picture.width / picture.image.width) ** 2
    return {
        "content": content_digest(file),
        "photo_width": picture.width,
        "photo_height": picture.height,
        "hash": likeness.photo_hash(content),
        "worth": pixels * (1 if has_colour else 0.5) * (1 if content.size == picture.pixels.size // 3 else 0.9),
        "bytes": len(file),
    }
