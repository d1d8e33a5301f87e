"""Variational contrastive learning (Algorithm 1)."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from learn import losses
from learn.backbone import Backbone
from learn.classifier import Classifier
from learn.heads import Gaussian, GaussianHeads

if TYPE_CHECKING:
    from learn.settings import TrainSettings

FOLDS = 5


class Description(NamedTuple):
    gaussians: Gaussian  # [heads, batch, dim]
    logits: Tensor  # [heads, batch, folds]

    @property
    def embeddings(self) -> Tensor:
        return F.normalize(self.gaussians.mean, dim=-1)


class Teacher(Classifier):
    """A Gaussian embedding for each attribute, and linear readouts that give the labeler a second opinion.

    Each readout is blind to one fold of the training faces, so every face has one that can judge its label.
    """

    def __init__(self, attributes: Sequence[str], backbone: Backbone, dimensions: int) -> None:
        super().__init__(attributes, backbone, readouts=FOLDS)
        self.gaussians = GaussianHeads(len(attributes), backbone.channels, dimensions)
        self.classes = nn.Parameter(0.1 * torch.randn(len(attributes), dimensions, 2))

    def arguments(self) -> dict[str, Any]:
        return {**super().arguments(), "dimensions": self.classes.shape[1]}

    def as_classifier(self) -> Classifier:
        """The mean of the readouts, without the embeddings."""
        plain = Classifier(self.attributes, self.backbone)
        plain.pooling, plain.is_frozen = self.pooling, self.is_frozen
        plain.readout.load_state_dict({name: w.mean(-1, keepdim=True) for name, w in self.readout.named_parameters()})
        return plain

    def loss(self, views: Tensor, labels: Tensor, is_blind: Tensor, settings: "TrainSettings") -> Tensor:
        """Eq. 8 and the readouts' loss, for two views' tokens [2 * batch, ...] and labels [batch, attributes]."""
        labels, is_blind = labels.to(views.device).T.repeat(1, 2), is_blind.to(views.device).repeat(2, 1)
        both = self.gaussians(pooled := self.pooling(views))
        if not settings.variational:  # CL-PL
            both = Gaussian(both.mean, torch.zeros_like(both.mean))
        first, second = map(Gaussian, both.mean.chunk(2, dim=1), both.log_variance.chunk(2, dim=1))
        points = both.sample() if settings.variational else both.mean
        seen = labels.unsqueeze(-1).where(~is_blind, torch.nan)
        return (
            losses.large_margin_cosine(points, self.classes, labels, settings.scale, settings.margin).mean()
            + losses.divergence(first, second).mean()
            + (losses.divergence_from_normal(both).mean() if settings.variational else 0)
            + settings.readout * losses.cross_entropy(self.readout(pooled), seen)
        )

    @torch.no_grad()
    def describe(self, tokens: Tensor) -> Description:
        pooled = self.pooling(tokens)
        return Description(self.gaussians(pooled), self.readout(pooled))


def blind_readout(rows: Tensor) -> Tensor:
    """[rows, folds]: which readout never sees the labels of each row of the training faces."""
    return F.one_hot(rows % FOLDS, FOLDS).bool()
