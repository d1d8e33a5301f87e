"""The `fetch` stage: every photo on the web becomes a file, or gets a reason."""

import time
from pathlib import Path

import polars as pl

from curate import tables
from curate.errors import UserError
from curate.fetch.client import RETRYABLE, Client
from curate.fetch.outage import OutageWatch
from curate.fetch.transfer import outcomes
from curate.files import readable_size, require_space
from curate.ledger import Ledger
from curate.progress import console, progress
from curate.settings import FetchSettings
from curate.stage import Job, Report, Result
from curate.tables import Row
from curate.workspace import Workspace

# A 500-pixel photo and the crops of its faces.
USUAL_BYTES_PER_PHOTO = 140_000
SECONDS_BETWEEN_RECORDS = 10
_OUTCOME = {"photo_id": pl.String, "url": pl.String, "reason": pl.String, "bytes": pl.Int64}


def fetch(job: Job, photos: Path, settings: FetchSettings, retry: bool) -> Report:
    """With `retry`, passing failures are tried again. Permanent ones never are."""
    workspace = job.workspace
    wanted = tables.read_kept(photos).with_columns(key="photo_id")
    is_local = pl.col("stamp").is_not_null()
    ledger = Ledger(job.store("fetch"), _OUTCOME)
    known = _without_lost_files(ledger.read(), workspace)
    retry = retry or not Result.every(job.folder.parent)  # Until the stage has finished once, nothing is given up.
    is_given_up = ~pl.col("reason").is_in(RETRYABLE) if retry else ~tables.IS_KEPT
    settled = known.filter(tables.IS_KEPT | is_given_up.fill_null(False))
    pending = wanted.filter(~is_local).join(settled, on="key", how="anti", maintain_order="left")
    if len(pending):
        _check_disk(workspace, len(pending), known.filter(tables.IS_KEPT)["bytes"])
        _download_all(job, pending, settings, ledger, settled.tail(1000).to_dicts())

    ends = ledger.read().select("key", "reason", "bytes")
    table = wanted.drop("reason").join(ends, on="key", how="left", maintain_order="left").drop("key")
    download = pl.format(f"{workspace.downloads.name}/{{}}/{{}}.jpg", pl.col("photo_id").str.head(2), "photo_id")
    table = table.with_columns(file=pl.when(is_local).then("source").when(tables.IS_KEPT).then(download))
    report = tables.account(table, "photos")
    if "private_address" in report.dropped:
        report.notes.append("To download from a private address, name its host in fetch.allow_hosts.")
    if retryable := sum(count for reason, count in report.dropped.items() if reason in RETRYABLE):
        report.notes.append(f"`facewinnow fetch` tries {retryable:,} of the failures again.")
    if not report.kept:
        raise UserError(" ".join([f"No photo could be downloaded ({report.reasons}).", *report.notes]))
    tables.write(table, job.folder / "photos.parquet")
    return report


def _check_disk(workspace: Workspace, photos: int, sizes_so_far: pl.Series) -> None:
    each = 1.2 * float(sizes_so_far.sum()) / len(sizes_so_far) if len(sizes_so_far) >= 100 else USUAL_BYTES_PER_PHOTO
    needed = int(photos * each)
    console.print(f"  {photos:,} photos to download, about {readable_size(needed)}.")
    require_space(workspace.root, needed, f"Downloading {photos:,} photos", "set a lower `limit`")


def _without_lost_files(known: pl.DataFrame, workspace: Workspace) -> pl.DataFrame:
    """A download that has gone, or has been cut off, is forgotten so that it is fetched again."""
    files = [(path.stem, path.stat().st_size) for path in workspace.downloads.glob("*/*.jpg")]
    sizes = pl.DataFrame(files, {"key": pl.String, "on_disk": pl.Int64}, orient="row")
    lost = (
        known.filter(tables.IS_KEPT)
        .join(sizes, on="key", how="left")
        .filter(pl.col("on_disk").ne_missing(pl.col("bytes")))
    )
    for photo_id in lost["key"]:
        workspace.download_of(photo_id).unlink(missing_ok=True)
    return known.join(lost, on="key", how="anti", maintain_order="left")


def _download_all(job: Job, pending: pl.DataFrame, settings: FetchSettings, ledger: Ledger, earlier: list[Row]) -> None:
    client = Client(settings)
    watch = OutageWatch(client, earlier)
    unrecorded: list[Row] = []
    recorded_at = time.monotonic()
    try:
        with progress("Downloading", len(pending), "photos") as advance:
            for row in outcomes(client, job.workspace, pending, job.executor):
                advance(1)
                unrecorded += watch.admit(row)
                if time.monotonic() - recorded_at > SECONDS_BETWEEN_RECORDS:
                    ledger.append(unrecorded)
                    unrecorded, recorded_at = [], time.monotonic()
        unrecorded += watch.finish()
    finally:
        client.close()
        ledger.append(unrecorded)
