"""SCAN (Van Gansbeke et al., 2020): neighbours should share a cluster, and then the surest images teach the rest."""

import torch
from sklearn.cluster import MiniBatchKMeans
from torch import Tensor, nn
from torch.nn import functional as F

from learn.backbone import Backbone, Learner
from learn.boxes import Pairs
from learn.clustering.vectors import Vectors

# Most heads settle on a poor split, so many try, and the one with the least loss is kept.
HEADS, HEADS_FROM_KMEANS = 50, 25
MOST_SAMPLED, JUDGING_BATCHES, JUDGING_BATCH = 10_000, 20, 4096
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
        self.heads = nn.Linear(backbone.channels, HEADS * clusters)

    def forward(self, vectors: Tensor) -> Tensor:
        """[batch, channels] -> [heads, batch, clusters]"""
        logits: Tensor = self.heads(self.standardise(vectors))
        return logits.view(len(vectors), HEADS, -1).transpose(0, 1)

    @torch.no_grad()
    def start_from(self, vectors: Vectors, means: Tensor) -> None:
        """Each of some heads begins with the clusters that one try of k-means finds among AC-VAE's means."""
        rows, weights = torch.randperm(len(vectors))[:MOST_SAMPLED], self.heads.weight.unflatten(0, (HEADS, -1))
        self.eval()
        plain = torch.cat([vectors.plain(part) for part in rows.split(vectors.images.source.batch_size)])
        standard, unit = F.batch_norm(plain, None, None, training=True), F.normalize(means[rows].cpu(), dim=-1)
        points = (unit @ torch.pca_lowrank(unit, min(32, *unit.shape))[2]).numpy()
        for own in weights[:HEADS_FROM_KMEANS]:
            found = MiniBatchKMeans(len(own), random_state=int(torch.randint(2**31, ()))).fit_predict(points)
            members = F.one_hot(torch.from_numpy(found).long(), len(own)).T.to(standard)
            centres = members @ standard / members.sum(1, keepdim=True).clamp(min=1)
            own.copy_(4 * centres / centres.square().sum(1).mean().clamp(min=1e-6))

    @torch.no_grad()
    def logits_of(self, vectors: Vectors, head: int) -> Tensor:
        self.eval()
        return torch.cat([self(vectors.plain(rows))[head].to("cpu", copy=True) for rows in vectors.batches()])

    @torch.no_grad()
    def best_head(self, vectors: Vectors, partners: Partners) -> int:
        self.eval()
        torch.manual_seed(0)

        def logits(rows: Tensor) -> Tensor:
            return torch.cat(
                [self(vectors.plain(part)) for part in rows.split(vectors.images.source.batch_size)], dim=1
            )

        batches = torch.randint(len(vectors), (JUDGING_BATCHES, min(JUDGING_BATCH, len(vectors))))
        return int(torch.stack([scan_loss(logits(rows), logits(partners(rows))) for rows in batches]).sum(0).argmin())
