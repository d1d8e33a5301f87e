"""Maps a pure function over shards of work, in local processes or on a Ray cluster."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from multiprocessing import resource_tracker
from typing import Literal, Protocol, TypeVar

from curate.errors import UserError
from curate.progress import progress

SHARD_SIZE = 128
# There is a worker for each core already.
ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM", "POLARS_MAX_THREADS"], "1"
)
WORKER_DIED = (
    "A worker process died, perhaps for lack of memory. "
    "Finished work is kept: run again, with `--set workers=1` if it recurs."
)

Shard = TypeVar("Shard")
Outcome = TypeVar("Outcome")
Slice_co = TypeVar("Slice_co", covariant=True)


class Items(Protocol[Slice_co]):
    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice, /) -> Slice_co: ...


@dataclass(frozen=True)
class Executor:
    kind: Literal["local", "ray"] = "local"
    workers: int | None = None

    def size(self) -> int:
        """How many shards are worked on at a time."""
        if self.kind == "ray":
            from curate.ray_cluster import cores

            return self.workers or cores()
        from loky import cpu_count

        return self.workers or int(cpu_count())

    def map(self, function: Callable[[Shard], Outcome], shards: Iterable[Shard]) -> Iterator[Outcome]:
        """Yield the outcome of each shard in order. A single shard is not worth starting a process for."""
        first = list(islice(remaining := iter(shards), 2))
        if len(first) < 2 or (self.kind, self.size()) == ("local", 1):
            return map(function, chain(first, remaining))
        if self.kind == "ray":
            from curate.ray_cluster import map_on_ray

            return map_on_ray(function, chain(first, remaining), self.size())
        return _map_locally(function, chain(first, remaining), self.size())

    def map_items(
        self, function: Callable[[Shard], Outcome], items: Items[Shard], activity: str, unit: str
    ) -> Iterator[Outcome]:
        """The same for items that have yet to be cut into shards."""
        starts = range(0, len(items), SHARD_SIZE)
        with progress(activity, len(items), unit) as advance:
            outcomes = self.map(function, (items[start : start + SHARD_SIZE] for start in starts))
            for outcome, start in zip(outcomes, starts, strict=True):
                advance(min(SHARD_SIZE, len(items) - start))
                yield outcome


def _map_locally(function: Callable[[Shard], Outcome], shards: Iterator[Shard], workers: int) -> Iterator[Outcome]:
    from loky import get_reusable_executor

    pool = get_reusable_executor(workers, timeout=60, env=ONE_THREAD, initializer=_end_with, initargs=[os.getpid()])
    running = []
    try:
        for shard in shards:
            with _deaf_to_ctrl_c():
                running.append(pool.submit(function, shard))
            if len(running) > 2 * workers:
                yield running.pop(0).result()
        while running:
            yield running.pop(0).result()
    except BrokenExecutor as error:
        raise UserError(WORKER_DIED) from error
    except BaseException:
        pool.shutdown(kill_workers=True)
        raise


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """A worker that starts in here stays so, and leaves Ctrl-C to its parent."""
    resource_tracker.ensure_running()  # Starting it would lift the block.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _end_with(parent: int) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
