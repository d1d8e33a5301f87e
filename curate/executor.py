"""Maps a pure function over shards of work."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from typing import TypeVar

from joblib import Parallel, cpu_count, delayed

from curate.errors import UserError
from curate.progress import progress

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def map_shards(
    function: Callable[[Sequence[Item]], Outcome],
    items: Sequence[Item],
    *,
    workers: int | None,
    activity: str,
    unit: str,
    shard_size: int = 128,
) -> Iterator[Outcome]:
    """Yield the outcome of each shard in order. A single shard is not worth starting a process for."""
    shards = [items[start : start + shard_size] for start in range(0, len(items), shard_size)]
    processes = (workers or cpu_count()) if len(shards) > 1 else 1
    outcomes = Parallel(processes, return_as="generator", batch_size=1)(map(delayed(function), shards))
    with progress(activity, len(items), unit) as advance:
        try:
            for outcome, shard in zip(outcomes, shards, strict=True):
                advance(len(shard))
                yield outcome
        except BrokenExecutor as error:
            raise UserError(
                f"{activity} stopped because a worker process died, perhaps for lack of memory. "
                "Finished work is kept: run again, with `--set workers=1` if it recurs."
            ) from error
