"""What training reads again and again stays on the GPU."""

from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

import torch
from torch import Tensor

from learn.device import free_gpu_memory

Key = TypeVar("Key", bound=Hashable)


class Resident(Generic[Key]):
    """Remembers the rows that `load` gives, until they fill a quarter of the GPU's free memory."""

    def __init__(self, load: Callable[[Sequence[Key]], Tensor], device: torch.device) -> None:
        self.load, self.device, self.room = load, device, free_gpu_memory(device) // 4
        self.rows: dict[Key, Tensor] = {}

    def __call__(self, keys: Sequence[Key], keep: bool = True) -> Tensor:
        missing = [key for key in keys if key not in self.rows]
        if not missing:
            return torch.stack([self.rows[key] for key in keys])
        loaded = self.load(missing).to(self.device)
        fresh = dict(zip(missing, loaded, strict=True))
        if keep and loaded.nbytes <= self.room:
            self.rows.update(fresh)
            self.room -= loaded.nbytes
        if len(missing) == len(keys):
            return loaded
        return torch.stack([fresh[key] if key in fresh else self.rows[key] for key in keys])
