"""SCAN (Van Gansbeke et al., 2020): neighbours should share a cluster, and then the surest images teach the rest."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from learn.backbone import Backbone, Learner
from learn.boxes import Pairs
from learn.clustering.vectors import Vectors
from learn.heads import HeadwiseLinear

# A head can settle on a poor split, so several try.
HEADS = 10
ENTROPY_WEIGHT = 5
SURE = 0.99


def scan_loss(anchors: Tensor, neighbours: Tensor) -> Tensor:
    """Of logits [heads, batch, clusters] -> [heads]. The entropy keeps all clusters in use."""
    anchors, neighbours = anchors.softmax(-1), neighbours.softmax(-1)
    consistency = -(anchors * neighbours).sum(-1).clamp(min=1e-8).log().mean(-1)
    shares = anchors.mean(1).clamp(min=1e-8)
    return consistency + ENTROPY_WEIGHT * (shares * shares.log()).sum(-1)


def self_labelling_loss(plain: Tensor, altered: Tensor) -> Tensor:
    """Of logits [batch, clusters]. Each cluster that has sure images counts alike."""
    confidence, clusters = plain.detach().softmax(-1).max(-1)
    is_sure = F.one_hot(clusters, plain.shape[-1]) * (confidence > SURE).unsqueeze(1)
    weights = is_sure / is_sure.sum(0).clamp(min=1)
    return -(weights * altered.log_softmax(-1)).sum() / weights.sum().clamp(min=1)


class Partners:
    """Draws one of each image's neighbours. An image without any is its own."""

    def __init__(self, pairs: Pairs, images: int) -> None:
        self.counts = pairs.boxes.cpu().bincount(minlength=images)
        self.starts = self.counts.cumsum(0) - self.counts
        self.points = F.pad(pairs.points[pairs.boxes.argsort(stable=True)].cpu(), (0, 1))

    def __call__(self, rows: Tensor) -> Tensor:
        places = self.starts[rows] + (torch.rand(len(rows)) * self.counts[rows]).long()
        return self.points[places].where(self.counts[rows] > 0, rows)


class Scan(Learner):
    def __init__(self, backbone: Backbone, clusters: int) -> None:
        super().__init__(backbone)
        self.standardise = nn.Sequential(nn.BatchNorm1d(backbone.channels, affine=False), nn.Dropout(0.1))
        self.heads = HeadwiseLinear(HEADS, backbone.channels, clusters)

    def forward(self, vectors: Tensor) -> Tensor:
        logits: Tensor = self.heads(self.standardise(vectors).expand(HEADS, -1, -1))
        return logits

    @torch.no_grad()
    def logits_of(self, vectors: Vectors) -> Tensor:
        """[heads, images, clusters]"""
        self.eval()
        return torch.cat([self(vectors.plain(rows)).cpu() for rows in vectors.batches()], dim=1)

    def best_head(self, vectors: Vectors, partners: Partners) -> int:
        torch.manual_seed(0)
        logits = self.logits_of(vectors)
        return int(scan_loss(logits, logits[:, partners(torch.arange(len(vectors)))]).argmin())
