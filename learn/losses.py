"""The three terms of VCL's loss (Eq. 5 to 8), NT-Xent, and the loss for soft labels. NaN marks an unknown label."""

import torch
from torch import Tensor
from torch.nn import functional as F

from learn.heads import Gaussian


def large_margin_cosine(embeddings: Tensor, classes: Tensor, labels: Tensor, scale: float, margin: float) -> Tensor:
    """Eq. 5 for two classes: [heads, batch, dim], [heads, dim, 2], [heads, batch] -> [heads, batch]."""
    no, yes = (F.normalize(embeddings, dim=-1) @ F.normalize(classes, dim=1)).unbind(-1)
    lead_of_true_class = (2 * labels.nan_to_num() - 1) * (yes - no)
    return F.softplus(scale * (margin - lead_of_true_class)) * ~labels.isnan()


def divergence(p: Gaussian, q: Gaussian) -> Tensor:
    """Eq. 6: KL(p || q), averaged over dimensions: [heads, batch, dim] -> [heads, batch]."""
    log_ratio = p.log_variance - q.log_variance
    distance = (p.mean - q.mean).square() * (-q.log_variance).exp()
    return (log_ratio.expm1() - log_ratio + distance).mean(-1) / 2


def divergence_from_normal(p: Gaussian) -> Tensor:
    """Eq. 7: KL(p || N(0, I))."""
    zero = p.mean.new_zeros(())
    return divergence(p, Gaussian(zero, zero))


def nt_xent(views: Tensor, temperature: float) -> Tensor:
    """Each of [2 * batch, dim] must pick out its other view, which lies half of the rows away."""
    unit, rows = F.normalize(views, dim=-1), torch.arange(len(views), device=views.device)
    likeness = (unit @ unit.T / temperature).masked_fill(rows[:, None] == rows, -torch.inf)
    return F.cross_entropy(likeness, rows.roll(len(views) // 2))


def cross_entropy(logits: Tensor, targets: Tensor, weights: Tensor | float = 1) -> Tensor:
    """Binary cross-entropy against true or soft labels, averaged over the known ones."""
    known = ~targets.isnan()
    losses = F.binary_cross_entropy_with_logits(logits, targets.nan_to_num(), reduction="none")
    return (losses * known * weights).sum() / known.sum().clamp(min=1)
