"""From images to clusters: AC-VAE, its neighbourhoods, and SCAN on those. Nothing here sees a label."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from curate.images import Pixels
from learn.alpha import Alpha, choose_alpha, given_alpha
from learn.backbone import Backbone
from learn.boxes import Pairs
from learn.clustering import neighbourhoods
from learn.clustering.acvae import AcVae
from learn.clustering.scan import Partners, Scan, scan_loss, self_labelling_loss
from learn.clustering.vectors import Vectors
from learn.faces import CachedTokens, Faces, LiveTokens
from learn.fit import Trainer
from learn.heads import Gaussian
from learn.settings import ClusterSettings, Schedule


@dataclass
class Clustering:
    gaussians: Gaussian
    alpha: Alpha
    pairs: Pairs
    # [images, clusters], before and after self-labelling
    scanned: Tensor
    probabilities: Tensor


def find_clusters(
    keys: list[str],
    read: Callable[[str], Pixels],
    clusters: int,
    settings: ClusterSettings,
    seed: int,
    device: torch.device,
    features: Callable[[str], Path],
    scratch: Path,
) -> Clustering:
    """`features` gives the folder in which to keep what some weights make of the images."""
    torch.manual_seed(seed)
    backbone = Backbone(settings.backbone, settings.pretrained).to(device)
    backbone.learns_statistics = not settings.pretrained
    acvae, scan = AcVae(backbone, settings.dimensions).to(device), Scan(backbone, clusters).to(device)
    frozen = settings.pretrained and not any(
        schedule.backbone_rate for schedule in (settings.encoder, settings.scan, settings.self_labelling)
    )
    live = LiveTokens(read, backbone, settings.encoder.views)
    cached = CachedTokens(features(backbone.weights), live) if frozen else None
    if cached:
        cached.prepare(keys)
    vectors = Vectors(Faces(keys, torch.empty(len(keys), 0), torch.ones(len(keys), 1), cached or live), frozen)

    def fit(activity: str, model: AcVae | Scan, schedule: Schedule, loss: Callable[[Tensor], Tensor]) -> None:
        Trainer(model, schedule, seed, scratch / f"{activity}.safetensors").fit(activity, len(keys), loss)

    def behaviour(rows: Tensor) -> Tensor:
        return acvae.loss(vectors.two_views(rows), settings.temperature, settings.divergence)

    fit("AC-VAE", acvae, settings.encoder, behaviour)
    gaussians = acvae.encode_all(vectors)
    alpha, pairs = _neighbours(gaussians, settings)
    partners = Partners(pairs, len(keys))

    def consistency(rows: Tensor) -> Tensor:
        return scan_loss(*scan(vectors.views(torch.cat([rows, partners(rows)]))).chunk(2, dim=1)).mean()

    torch.manual_seed(seed)
    scan.start_from(vectors, gaussians.mean)
    fit("SCAN", scan, settings.scan, consistency)
    head = scan.best_head(vectors, partners)
    scanned = scan.logits_of(vectors, head)

    def self_labelling(rows: Tensor) -> Tensor:
        with torch.no_grad():
            plain = scan.eval()(vectors.plain(rows))[head]
        return self_labelling_loss(plain, scan.train()(vectors.other_views(rows))[head])

    fit("Self-labelling", scan, settings.self_labelling, self_labelling)
    return Clustering(gaussians, alpha, pairs, scanned.softmax(-1), scan.logits_of(vectors, head).softmax(-1))


def _neighbours(gaussians: Gaussian, settings: ClusterSettings) -> tuple[Alpha, Pairs]:
    reaches = neighbourhoods.sample_reaches(gaussians, settings.theta)[1]
    alpha = given_alpha(reaches, settings.alpha) if settings.alpha else choose_alpha(reaches)
    if settings.neighbourhood == "nearest":
        return alpha, neighbourhoods.nearest(gaussians.mean, settings.k)
    return alpha, neighbourhoods.in_boxes(gaussians, alpha.value, settings.theta)
