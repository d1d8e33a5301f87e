"""Runs shards on a Ray cluster whose nodes all see the workspace and the sources under the same paths."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from curate.errors import UserError
from curate.executor import ONE_THREAD, WORKER_DIED, Outcome, Shard
from curate.model_files import MODELS_VARIABLE

try:
    import ray
except ImportError as error:
    raise UserError('executor = "ray" needs Ray. In the clone, run: pip install ".[ray]"') from error

# Finished shards wait behind a slow one, so that they are recorded in order. This bounds them.
MOST_WAITING_PER_WORKER = 8


def cores() -> int:
    _connect()
    return max(1, int(ray.cluster_resources().get("CPU", 1)))


def _connect() -> None:
    if ray.is_initialized():
        return
    models = {MODELS_VARIABLE: os.path.realpath(os.environ[MODELS_VARIABLE])} if MODELS_VARIABLE in os.environ else {}
    try:
        address = os.environ.get("RAY_ADDRESS") or "auto"  # Without one, Ray would start a cluster of its own.
        ray.init(address, runtime_env={"env_vars": ONE_THREAD | models}, logging_level="error", log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        raise UserError("No Ray cluster was found. Start one with `ray start`, or name it in RAY_ADDRESS.") from error


def _call(function: Callable[[Shard], Outcome], shard: Shard) -> Outcome:
    return function(shard)


def map_on_ray(function: Callable[[Shard], Outcome], shards: Iterator[Shard], at_once: int) -> Iterator[Outcome]:
    """Ray runs a shard again if its worker dies."""
    _connect()
    task, shared = ray.remote(scheduling_strategy="SPREAD")(_call), ray.put(function)
    started: deque[Any] = deque()
    running: list[Any] = []
    try:
        for shard in shards:
            if len(running) >= at_once:
                running = ray.wait(running, fetch_local=False)[1]
            started.append(task.remote(shared, shard))
            running.append(started[-1])
            while started and (started[0] not in running or len(started) > MOST_WAITING_PER_WORKER * at_once):
                yield ray.get(started.popleft())
        while started:
            yield ray.get(started.popleft())
    except ray.exceptions.RayTaskError as error:
        raise error.cause from error
    except ray.exceptions.RayError as error:
        raise UserError(WORKER_DIED) from error
    finally:
        for unwanted in started:
            ray.cancel(unwanted, force=True)
