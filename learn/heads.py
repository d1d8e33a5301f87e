"""One head for each attribute, all computed together. Shapes begin with [heads, batch]."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Gaussian(NamedTuple):
    mean: Tensor
    log_variance: Tensor

    @property
    def deviation(self) -> Tensor:
        return (0.5 * self.log_variance).exp()

    def sample(self) -> Tensor:
        """Eq. 2, with the standard deviation where the paper prints the variance."""
        return self.mean + self.deviation * torch.randn_like(self.mean)

    def at(self, index: Tensor | slice | int) -> "Gaussian":
        return Gaussian(self.mean[index], self.log_variance[index])


class HeadwiseLinear(nn.Module):
    def __init__(self, heads: int, inputs: int, outputs: int, gain: float = 0.5) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(heads, inputs, outputs) * gain / inputs**0.5)
        self.bias = nn.Parameter(torch.zeros(heads, 1, outputs))

    def forward(self, features: Tensor) -> Tensor:
        if features.stride(0) == 0:  # All heads have the same input, so one product serves them.
            return torch.einsum("bi,hio->hbo", features[0], self.weight) + self.bias
        return torch.baddbmm(self.bias, features, self.weight)


class AttributePooling(nn.Module):
    """Attributes are local, so each learns where to look: [batch, tokens, channels] -> [heads, batch, channels]."""

    centre: Tensor
    spread: Tensor

    def __init__(self, heads: int, tokens: int, channels: int) -> None:
        super().__init__()
        self.query = nn.Parameter(torch.zeros(channels, heads))
        self.place_bias = nn.Parameter(torch.zeros(tokens, heads))
        self.dropout = nn.Dropout(0.2)
        self.register_buffer("centre", torch.zeros(tokens, channels))
        self.register_buffer("spread", torch.ones(channels))

    def standardise_to(self, tokens: Tensor) -> None:
        self.centre.copy_(tokens.mean(0))
        spread = (tokens - self.centre).std((0, 1))
        self.spread.copy_(spread.clamp(min=0.1 * float(spread.mean()) + 1e-6))

    def standardised(self, tokens: Tensor) -> Tensor:
        return (tokens - self.centre) / self.spread

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = self.standardised(tokens)
        # The factor lets the few weights for places learn faster than the many for content.
        attention = (tokens @ self.query / len(self.query) ** 0.5 + 10 * self.place_bias).softmax(1)
        if self.training:  # The heads learn apart, so they can share one mask. Drawing it is the costly part.
            tokens = tokens * self.dropout(torch.ones_like(tokens[:, :1]))
        if tokens.shape[1] == 1:
            return tokens.transpose(0, 1).expand(attention.shape[2], -1, -1)
        return torch.bmm(attention.mT, tokens).transpose(0, 1)


class GaussianHeads(nn.Module):
    """Eq. 1: a non-linear layer and a linear one give each attribute's mean and variance."""

    def __init__(self, heads: int, channels: int, dimensions: int, hidden: int = 64) -> None:
        super().__init__()
        self.hidden = HeadwiseLinear(heads, channels, hidden)
        self.output = HeadwiseLinear(heads, hidden, 2 * dimensions)

    def forward(self, features: Tensor) -> Gaussian:
        return Gaussian(*self.output(F.gelu(self.hidden(features))).chunk(2, dim=-1))


def two_layers(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))
