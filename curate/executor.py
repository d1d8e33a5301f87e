"""Maps a pure function over shards of work."""

from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from typing import Any, TypeVar

import polars as pl
from joblib import Parallel, cpu_count, delayed

from curate.errors import UserError
from curate.progress import progress

SHARD_SIZE = 128

Items = TypeVar("Items", list[Any], pl.DataFrame)
Outcome = TypeVar("Outcome")


def map_shards(
    function: Callable[[Items], Outcome],
    items: Items,
    *,
    workers: int | None,
    activity: str,
    unit: str,
) -> Iterator[Outcome]:
    """Yield the outcome of each shard in order. A single shard is not worth starting a process for."""
    starts = range(0, len(items), SHARD_SIZE)
    processes = (workers or cpu_count()) if len(starts) > 1 else 1
    calls = (delayed(function)(items[start : start + SHARD_SIZE]) for start in starts)
    with progress(activity, len(items), unit) as advance:
        try:
            outcomes = Parallel(processes, return_as="generator", batch_size=1)(calls)
            for outcome, start in zip(outcomes, starts, strict=True):
                advance(min(SHARD_SIZE, len(items) - start))
                yield outcome
        except BrokenExecutor as error:
            raise UserError(
                f"{activity} stopped because a worker process died, perhaps for lack of memory. "
                "Finished work is kept: run again, with `--set workers=1` if it recurs."
            ) from error
