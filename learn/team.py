"""The processes that `torchrun` has started. Without it, and outside `together`, the team is this one process."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch import distributed as dist

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

# The others wait while the leader builds the dataset.
LONGEST_WAIT = timedelta(days=24)
_is_together = ContextVar("is_together", default=False)


@contextmanager
def joined() -> Iterator[None]:
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    dist.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo", timeout=LONGEST_WAIT)
    try:
        yield
    finally:
        dist.destroy_process_group()


@contextmanager
def together() -> Iterator[None]:
    token = _is_together.set(True)
    try:
        yield
    finally:
        _is_together.reset(token)


def rank() -> int:
    return dist.get_rank() if _is_together.get() else 0


def size() -> int:
    return dist.get_world_size() if _is_together.get() else 1


def from_leader(value: Item) -> Item:
    """Everyone waits for the first process, and gets its value."""
    box = [value]
    if size() > 1:
        dist.broadcast_object_list(box, device=torch.device("cpu"))
    return box[0]


def map_in_turn(function: Callable[[Item], Outcome], items: Sequence[Item]) -> Iterator[Outcome]:
    """Each process works on a share of the items, and all get every outcome in order. Keep outcomes on the CPU."""
    if size() == 1:
        yield from map(function, items)
        return
    for start in range(0, len(items), size()):
        outcomes: list[Any] = [None] * size()
        dist.all_gather_object(outcomes, function(items[start + rank()]) if start + rank() < len(items) else None)
        yield from outcomes[: len(items) - start]


def average(tensors: Sequence[Tensor]) -> None:
    """Replace each tensor by its mean over the team."""
    if size() == 1:
        return
    joined = torch.cat([tensor.flatten() for tensor in tensors]) / size()
    dist.all_reduce(joined)
    for tensor, mean in zip(tensors, joined.split([tensor.numel() for tensor in tensors]), strict=True):
        tensor.copy_(mean.view_as(tensor))
