"""Replays a function's CUDA kernels, forwards and backwards. Launching each from Python takes longer than it runs."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn


class Replayed:
    """For a function of tensors that is called once in each training step, and has the weights of `module`.

    Its result is overwritten by the next call. Elsewhere than in training on CUDA, it is simply called.
    """

    def __init__(self, function: Callable[..., Tensor], module: nn.Module) -> None:
        self.function, self.module, self.weights = function, module, list(module.parameters())
        self.graphs: dict[object, Any] = {}

    def __call__(self, *tensors: Tensor) -> Tensor:
        learning = [weight for weight in self.weights if weight.requires_grad]
        if not (tensors[0].is_cuda and torch.is_grad_enabled() and learning):
            return self.function(*tensors)
        key = self.module.training, len(learning), *((tensor.shape, tensor.requires_grad) for tensor in tensors)
        if key not in self.graphs:
            self.graphs[key] = self._recorded(tensors, learning)
        result: Tensor = self.graphs[key](*tensors, *learning)
        return result

    def _recorded(self, tensors: Iterable[Tensor], learning: list[nn.Parameter]) -> Any:
        samples = [tensor.detach().clone().requires_grad_(tensor.requires_grad) for tensor in tensors]
        buffers = [(buffer, buffer.clone()) for buffer in self.module.buffers()]
        with torch.random.fork_rng([samples[0].device]):  # The trial runs must leave no trace.
            graph = torch.cuda.make_graphed_callables(
                lambda *given: self.function(*given[: len(samples)]), (*samples, *learning), allow_unused_input=True
            )
        for buffer, before in buffers:
            buffer.data.copy_(before)
        return graph
