"""Where tensors live, and in what precision the backbone runs there."""

import torch

from curate.errors import UserError


def pick_device(name: str = "auto") -> torch.device:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        name = next(kind for kind, present in available.items() if present)
    if not available[name]:
        raise UserError(f'device is "{name}", which torch cannot find on this machine. Set it to "auto".')
    return torch.device(name)


def has_fast_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def free_gpu_memory(device: torch.device) -> int:
    """In bytes. MPS shares the machine's memory, so it counts as having none of its own."""
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0


def products(rows: torch.Tensor, others: torch.Tensor) -> torch.Tensor:
    """rows @ others.T, without gradients. On AMD's processors oneDNN takes half the time of the usual MKL."""
    if rows.is_cpu and torch.backends.mkldnn.is_available():
        scores: torch.Tensor = torch.ops.mkldnn._linear_pointwise(rows, others, None, "none", [], "")
        return scores
    return rows @ others.T
