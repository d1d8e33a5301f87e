"""Downloads many photos at once, in this process or spread over a cluster."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache, partial
from itertools import chain
from queue import SimpleQueue

import polars as pl

from curate.executor import Executor
from curate.fetch.client import Client
from curate.files import write_bytes
from curate.settings import FetchSettings
from curate.tables import Row
from curate.workspace import Workspace
from curate.yfcc.urls import mirrors

# A shard ends with its slowest download, which a large one makes up for.
PHOTOS_PER_SHARD = 2048

Photo = tuple[str, ...]  # Its id, kind and source.


def outcomes(client: Client, workspace: Workspace, photos: pl.DataFrame, executor: Executor) -> Iterator[Row]:
    photos, settings = photos.select("photo_id", "kind", "source"), client.settings
    if executor.kind == "local":
        return _in_threads(client, workspace, photos.iter_rows())
    # Each worker has a fixed share of a host's connections, so the limit holds even if one is killed.
    workers = min(executor.size(), settings.per_host, settings.connections)
    shares = {"per_host": settings.per_host // workers, "connections": settings.connections // workers}
    function = partial(_download_shard, settings.model_copy(update=shares), workspace)
    shards = (shard.rows() for shard in photos.iter_slices(PHOTOS_PER_SHARD))
    return chain.from_iterable(Executor(executor.kind, workers).map(function, shards))


# A worker keeps its connections, and what it has learnt of each host, from shard to shard.
_client_for = lru_cache(1)(Client)


def _download_shard(settings: FetchSettings, workspace: Workspace, photos: list[Photo]) -> list[Row]:
    return list(_in_threads(_client_for(settings), workspace, photos))


def _in_threads(client: Client, workspace: Workspace, photos: Iterable[Photo]) -> Iterator[Row]:
    """Outcomes as they come."""
    waiting, is_wanted = deque(photos), True
    done: SimpleQueue[Row | Future[None]] = SimpleQueue()

    def work() -> None:
        while is_wanted and not client.stop.is_set():
            try:
                photo = waiting.popleft()
            except IndexError:
                return
            done.put(_download(client, workspace, *photo))

    pool = ThreadPoolExecutor(working := client.settings.connections)
    try:
        for _ in range(working):
            pool.submit(work).add_done_callback(done.put)
        while working:
            if isinstance(outcome := done.get(), Future):
                outcome.result()
                working -= 1
            else:
                yield outcome
    finally:
        is_wanted = False
        pool.shutdown(wait=False)


def _download(client: Client, workspace: Workspace, photo_id: str, kind: str, source: str) -> Row:
    path = workspace.download_of(photo_id)
    row = {"key": photo_id, "photo_id": photo_id}
    if path.exists() and (size := path.stat().st_size):  # It was finished, but the run was killed before recording it.
        return {**row, "url": None, "reason": None, "bytes": size}
    settings = client.settings
    reply = client.get(mirrors(source, settings.commons_url, settings.flickr_url) if kind == "yfcc" else [source])
    if not reply.reason:
        write_bytes(path, reply.content)
    return {**row, "url": reply.url, "reason": reply.reason, "bytes": len(reply.content)}
