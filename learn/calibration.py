"""Turns the neighbours' vote and the readout's opinion into a probability."""

import torch
from torch import Tensor

# Where few labels say otherwise, both kinds of evidence count about equally.
_PRIOR = (1.0, 0.7, 0.0)
_PRIOR_STRENGTH = 4


def _design(votes: Tensor, logits: Tensor) -> Tensor:
    return torch.stack([votes, logits, torch.ones_like(votes)], dim=-1)


class Calibration:
    """A logistic regression shared by all attributes, since the rare ones have too few positives of their own.

    Fit it on faces that the teacher did not train on: of its own it is too sure.
    """

    def __init__(self, votes: Tensor, logits: Tensor, labels: Tensor) -> None:
        known = ~labels.isnan().cpu()
        design, targets = _design(votes, logits).cpu()[known].double(), labels.cpu()[known].double()
        prior = torch.tensor(_PRIOR, dtype=torch.float64)
        weights = prior.clone().requires_grad_()
        optimiser = torch.optim.LBFGS([weights], max_iter=100, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimiser.zero_grad()
            fit = torch.nn.functional.binary_cross_entropy_with_logits(design @ weights, targets, reduction="sum")
            (value := fit + _PRIOR_STRENGTH * (weights - prior).square().sum() / 2).backward()
            return value.detach()

        optimiser.step(loss)
        self.weights = weights.detach().float().to(votes.device)

    def __call__(self, votes: Tensor, logits: Tensor) -> Tensor:
        return (_design(votes, logits) @ self.weights).sigmoid()
