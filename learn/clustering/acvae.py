"""AC-VAE's network (Figure 2) and its loss (Eq. 1 and 2)."""

import torch
from torch import Tensor, nn

from learn import losses
from learn.backbone import Backbone, Learner
from learn.clustering.vectors import Vectors
from learn.heads import Gaussian, GaussianHeads, two_layers

HIDDEN, DECODED = 512, 64


class AcVae(Learner):
    def __init__(self, backbone: Backbone, dimensions: int) -> None:
        super().__init__(backbone)
        self.standardise = nn.Sequential(nn.BatchNorm1d(backbone.channels, affine=False), nn.Dropout(0.1))
        self.encoder = GaussianHeads(1, backbone.channels, dimensions, HIDDEN)
        self.decoder = two_layers(dimensions, HIDDEN, DECODED)

    def encode(self, vectors: Tensor) -> Gaussian:
        gaussians: Gaussian = self.encoder(self.standardise(vectors)[None])
        return gaussians.at(0)

    def loss(self, two_views: Tensor, temperature: float, divergence: float) -> Tensor:
        latent = self.encode(two_views)
        behaviour = losses.nt_xent(self.decoder(latent.sample() + latent.mean), temperature)
        return behaviour + divergence * losses.divergence_from_normal(latent).mean()

    @torch.no_grad()
    def encode_all(self, vectors: Vectors) -> Gaussian:
        self.eval()
        parts = [self.encode(vectors.plain(rows)) for rows in vectors.batches()]
        return Gaussian(*map(torch.cat, zip(*parts, strict=True)))
