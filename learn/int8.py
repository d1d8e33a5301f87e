"""Frozen linear layers in 8 bits, which a CPU without bfloat16 runs about twice as fast as float32."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

# AVX2 adds pairs of products in 16 bits, so weights get 7 bits, or the sums could saturate.
_WEIGHT_LEVELS, _INPUT_LEVELS, _INPUT_ZERO = 63, 127, 128


def has_int8() -> bool:
    return torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


def set_int8(blocks: Iterable[nn.Module], on: bool) -> None:
    """The weights stay as they are, so the blocks can still be saved, tuned or moved to a GPU."""
    for block in blocks:
        for module in block.modules():
            if type(module) in (nn.Linear, _Int8Linear):
                module.__class__ = _Int8Linear if on else nn.Linear


class _Int8Linear(nn.Linear):
    _packed: tuple[int, Tensor, Tensor] | None = None

    def forward(self, input: Tensor) -> Tensor:
        if self.weight.requires_grad or input.requires_grad or not input.is_cpu or torch.is_autocast_enabled("cpu"):
            self._packed = None
            return super().forward(input)
        if not self._packed or self._packed[0] != self.weight._version:
            steps = _step(self.weight, _WEIGHT_LEVELS)
            packed = torch.ops.onednn.qlinear_prepack((self.weight / steps).round().to(torch.int8), None)
            self._packed = self.weight._version, packed, steps.flatten()
        _, packed, steps = self._packed
        # A few tokens have huge values, so each token gets its own scale.
        step = _step(input, _INPUT_LEVELS)
        levels = torch.addcdiv(torch.tensor(_INPUT_ZERO + 0.5), input, step).to(torch.uint8)
        zeros = torch.zeros(len(steps), dtype=torch.long)
        output: Tensor = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, _INPUT_ZERO, packed, steps, zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return output.mul_(step) if self.bias is None else torch.addcmul(self.bias, output, step, out=output)


def _step(values: Tensor, levels: int) -> Tensor:
    return torch.maximum(values.amax(-1, keepdim=True), -values.amin(-1, keepdim=True)).clamp(min=1e-12) / levels
