"""The `fetch` stage: every photo on the web becomes a file, or gets a reason."""

import time
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice
from pathlib import Path

import polars as pl

from curate import tables
from curate.errors import UserError
from curate.fetch.client import RETRYABLE, Client
from curate.fetch.outage import OutageWatch
from curate.files import readable_size, require_space, write_bytes
from curate.ledger import Ledger
from curate.progress import console, progress
from curate.settings import FetchSettings
from curate.stage import Job, Report, Result
from curate.tables import Row
from curate.workspace import Workspace
from curate.yfcc.urls import mirrors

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
    known = ledger.read()
    on_disk = [path.stem for path in workspace.downloads.glob("*/*.jpg")]
    is_done = pl.col("key").is_in(on_disk) & tables.IS_KEPT
    retry = retry or not Result.every(job.folder.parent)  # Until the stage has finished once, nothing is given up.
    is_given_up = ~pl.col("reason").is_in(RETRYABLE) if retry else ~tables.IS_KEPT
    settled = known.filter(is_done | is_given_up.fill_null(False))
    pending = wanted.filter(~is_local).join(settled, on="key", how="anti", maintain_order="left")
    if len(pending):
        _check_disk(workspace, len(pending), known.filter(is_done)["bytes"])
        _download_all(workspace, pending, settings, ledger, settled.tail(1000).to_dicts())

    outcomes = ledger.read().select("key", "reason")
    table = wanted.drop("reason").join(outcomes, on="key", how="left", maintain_order="left").drop("key")
    files = [workspace.relative(workspace.download_of(photo_id)) for photo_id in table["photo_id"]]
    table = table.with_columns(
        file=pl.when(is_local).then("source").when(tables.IS_KEPT).then(pl.Series(files, dtype=pl.String))
    )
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


def _download_all(
    workspace: Workspace, pending: pl.DataFrame, settings: FetchSettings, ledger: Ledger, earlier: list[Row]
) -> None:
    client = Client(settings)
    watch = OutageWatch(client, earlier)
    unrecorded: list[Row] = []
    recorded_at = time.monotonic()
    pool = ThreadPoolExecutor(settings.connections)
    try:
        with progress("Downloading", len(pending), "photos") as advance:
            for row in _outcomes(pool, client, workspace, pending):
                advance(1)
                unrecorded += watch.admit(row)
                if time.monotonic() - recorded_at > SECONDS_BETWEEN_RECORDS:
                    ledger.append(unrecorded)
                    unrecorded, recorded_at = [], time.monotonic()
        unrecorded += watch.finish()
    finally:
        client.close()
        pool.shutdown(cancel_futures=True)
        ledger.append(unrecorded)


def _outcomes(pool: ThreadPoolExecutor, client: Client, workspace: Workspace, photos: pl.DataFrame) -> Iterator[Row]:
    """Outcomes as they come, with only a few downloads queued at a time."""
    waiting = photos.select("photo_id", "kind", "source").iter_rows()
    running: set[Future[Row]] = set()
    while True:
        more = islice(waiting, 2 * client.settings.connections - len(running))
        running.update(pool.submit(_download, client, workspace, *photo) for photo in more)
        if not running:
            return
        done, running = wait(running, return_when=FIRST_COMPLETED)
        yield from (future.result() for future in done)


def _download(client: Client, workspace: Workspace, photo_id: str, kind: str, source: str) -> Row:
    path = workspace.download_of(photo_id)
    row = {"key": photo_id, "photo_id": photo_id}
    if path.exists():  # It was finished, but the run was killed before that was recorded.
        return {**row, "url": None, "reason": None, "bytes": path.stat().st_size}
    settings = client.settings
    reply = client.get(mirrors(source, settings.commons_url, settings.flickr_url) if kind == "yfcc" else [source])
    if not reply.reason:
        write_bytes(path, reply.content)
    return {**row, "url": reply.url, "reason": reply.reason, "bytes": len(reply.content)}
