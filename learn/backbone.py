"""A pretrained network that turns a face into a few tokens, each for one region."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from curate.errors import UserError
from curate.files import digest
from learn.device import free_gpu_memory, has_fast_bfloat16
from learn.int8 import has_int8, set_int8
from learn.networks import Config, load_network

if TYPE_CHECKING:
    from learn.settings import BackboneSettings


class Backbone(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, settings: "BackboneSettings", pretrained: bool, config: Config | None = None) -> None:
        super().__init__()
        self.settings, self.may_round, self.learns_statistics = settings, True, False
        # Names the pretrained weights and their use, also after the file that held them has gone.
        self.weights = digest(settings.fingerprint())
        self.network = load_network(settings, pretrained, config)
        self._attentions: list[Any] = [part for part in self.network.modules() if getattr(part, "fused_attn", False)]
        self.register_buffer("mean", torch.tensor(self.network.mean).view(3, 1, 1))
        self.register_buffer("std", torch.tensor(self.network.std).view(3, 1, 1))
        self.eval().requires_grad_(False)
        try:
            _, self.tokens, self.channels = self(torch.zeros(1, 3, 128, 128)).shape
        except (RuntimeError, AssertionError) as error:
            raise UserError(f"{settings.name} cannot take faces of `size` {settings.size}: {error}") from error
        set_int8(self.network.blocks, settings.int8 and has_int8())

    def use_float32(self) -> None:
        self.may_round = False
        set_int8(self.network.blocks, False)

    def unfreeze(self, last_blocks: int) -> None:
        """With 0, or in a network that is no transformer, all weights may learn."""
        for part in (self.network.blocks[-last_blocks:] if last_blocks else []) or [self]:
            part.requires_grad_(True)

    def train(self, mode: bool = True) -> "Backbone":
        """Batch statistics stay as pretrained, so that tuning starts from the features that were cached."""
        for module in self._attentions:  # On a CPU, the fused kernel's gradient takes five times as long.
            module.fused_attn = not (mode and self.mean.is_cpu)
        return super().train(mode and self.learns_statistics)

    def batch_size(self) -> int:
        """For inference. A CPU is fastest while the activations fit its cache."""
        device, numbers = self.mean.device, self.settings.size**2 * self.channels
        if device.type == "cuda":
            return max(16, min(1024, free_gpu_memory(device) // (2 * numbers)))
        return 64 if device.type == "mps" else max(4, min(16, 10**8 // numbers)) if self.network.blocks else 16

    def view(self, crops: Tensor, augment: Callable[[Tensor], Tensor]) -> Tensor:
        """For training: from crops [batch, height, width, 3] in bytes to the tokens of a random view of each."""
        tokens: Tensor = self(augment(crops.permute(0, 3, 1, 2) / 255))
        return tokens

    def forward(self, faces: Tensor) -> Tensor:
        """[batch, 3, height, width] in 0..1 -> [batch, 1 + grid * grid, channels]."""
        size = self.settings.size
        if 0 <= (spare := faces.shape[-1] - size) <= 4:  # Trimming a pixel or two keeps the detail.
            faces = faces[..., spare // 2 : spare // 2 + size, spare // 2 : spare // 2 + size]
        else:
            faces = F.interpolate(faces, size, mode="bicubic", antialias=spare > 0)
        is_half = self.may_round and has_fast_bfloat16(faces.device)
        with torch.autocast(faces.device.type, torch.bfloat16, enabled=is_half):
            whole, plane = self.network((faces - self.mean) / self.std)
        first: Tensor = whole.float().unsqueeze(1)
        if not self.settings.grid:
            return first
        # As a product of matrices, pooling works for any size on every device.
        pool = _pooling(plane.shape[1], self.settings.grid, first.device)
        return torch.cat([first, torch.einsum("bhwc,hi,wj->bijc", plane.float(), pool, pool).flatten(1, 2)], dim=1)


class Learner(nn.Module):
    """Anything that is trained on a backbone's tokens."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone, self.is_frozen = backbone, True


def _pooling(side: int, grid: int, device: torch.device) -> Tensor:
    """[side, grid]: each cell is the mean of the rows that it overlaps."""
    rows, cells = torch.arange(side, device=device).unsqueeze(1), torch.arange(grid, device=device)
    overlaps = ((rows + 1) * grid > cells * side) & (rows * grid < (cells + 1) * side)
    return overlaps / overlaps.sum(0)
