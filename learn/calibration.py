"""Turns the evidence about a face into a probability, with two small logistic regressions."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F


class Evidence(NamedTuple):
    votes: Tensor  # [heads, faces]
    logits: Tensor  # [heads, faces]
    outliers: Tensor  # [faces]

    @classmethod
    def joined(cls, parts: list["Evidence"]) -> "Evidence":
        return cls(*(torch.cat(column, dim=-1) for column in zip(*parts, strict=True)))


class Stacking:
    """Corrects each attribute's logit [heads, faces] by a scale, a shift and the other attributes' logits.

    Fit it on logits from readouts that did not see the faces: of their own they are too sure.
    """

    def __init__(self, logits: Tensor, labels: Tensor) -> None:
        heads, self.usual = len(logits), logits.cpu().mean(1, keepdim=True)
        self.scale, self.own, self.others = torch.zeros(()), torch.zeros(2, heads, 1), torch.zeros(heads, heads)
        _fit(lambda: self(logits), labels, [(self.scale, 10), (self.own, 30), (self.others, 400)])

    def __call__(self, logits: Tensor) -> Tensor:
        unusual = logits.cpu() - self.usual
        return logits.cpu() * self.scale.exp() + self.own[0] * unusual + self.own[1] + self.others @ unusual


class Calibration:
    """Joins the vote to the logit, and draws an outlier towards the attribute's base rate.

    All attributes share its three weights, since a small validation set has few positives of the rare ones.
    """

    def __init__(self, evidence: Evidence, labels: Tensor, base_rates: Tensor) -> None:
        self.base, self.log_weights = base_rates.logit().unsqueeze(1), torch.zeros(3)
        _fit(lambda: self._logits(evidence), labels, [(self.log_weights, 2)])

    def __call__(self, evidence: Evidence) -> Tensor:
        return self._logits(evidence).sigmoid()

    def _logits(self, evidence: Evidence) -> Tensor:
        votes, logits, outliers = (part.cpu() for part in evidence)
        vote_weight, logit_weight, tolerance = self.log_weights.exp()
        opinion = vote_weight * votes + logit_weight * logits
        return torch.lerp(opinion, self.base, outliers.clamp(min=1e-9) ** tolerance)


def _fit(logits: Callable[[], Tensor], labels: Tensor, penalties: Sequence[tuple[Tensor, float]]) -> None:
    """Each weight is held towards 0 by its penalty, so that a few labels cannot move it far."""
    known, weights = ~labels.isnan().cpu(), [weight.requires_grad_() for weight, _ in penalties]
    optimiser = torch.optim.LBFGS(weights, max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        fit = F.binary_cross_entropy_with_logits(logits()[known], labels.cpu()[known], reduction="sum")
        (value := fit + sum(penalty * weight.square().sum() for weight, penalty in penalties)).backward()
        return value.detach()

    optimiser.step(loss)
    for weight in weights:
        weight.requires_grad_(False)
