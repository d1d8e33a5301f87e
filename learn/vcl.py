"""Variational contrastive learning (Algorithm 1), and the `train` stage that runs it."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import polars as pl
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from curate import tables
from curate.labelled.roles import TRAIN
from curate.stage import Job, Report
from learn import losses
from learn.backbone import Backbone
from learn.classifier import Classifier
from learn.device import pick_device
from learn.faces import load_faces
from learn.fit import Trainer
from learn.heads import Gaussian, GaussianHeads
from learn.settings import TrainSettings


class Teacher(Classifier):
    """A Gaussian embedding for each attribute. The classifier's readout gives the labeler a second opinion."""

    def __init__(self, attributes: Sequence[str], backbone: Backbone, dimensions: int) -> None:
        super().__init__(attributes, backbone)
        self.gaussians = GaussianHeads(len(attributes), self.channels, dimensions)
        self.classes = nn.Parameter(0.1 * torch.randn(len(attributes), dimensions, 2))

    def arguments(self) -> dict[str, Any]:
        return {**super().arguments(), "dimensions": self.classes.shape[1]}

    def loss(self, views: Sequence[Tensor], labels: Tensor, scale: float, margin: float) -> Tensor:
        """Eq. 8 for the tokens of two views and labels [batch, attributes], plus the readout's loss."""
        pooled = self.pooling(torch.cat(list(views)))
        labels = labels.T.repeat(1, 2).to(pooled.device)
        both = self.gaussians(pooled)
        first, second = map(Gaussian, both.mean.chunk(2, dim=1), both.log_variance.chunk(2, dim=1))
        return (
            losses.large_margin_cosine(both.sample(), self.classes, labels, scale, margin).mean()
            + losses.divergence(first, second).mean()
            + losses.divergence_from_normal(both).mean()
            + losses.cross_entropy(self.readout(pooled).squeeze(-1), labels)
        )

    @torch.no_grad()
    def describe(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Unit-length means [heads, batch, dim], and the readout's logits [heads, batch]."""
        pooled = self.pooling(tokens)
        return F.normalize(self.gaussians(pooled).mean, dim=-1), self.readout(pooled).squeeze(-1)


def train(job: Job, labelled: Path, settings: TrainSettings, seed: int, device: str) -> Report:
    table = tables.read(labelled).filter(pl.col("role") == TRAIN)
    torch.manual_seed(seed)
    backbone = Backbone(settings.backbone, pretrained=True)
    teacher = Teacher(tables.unpack_labels(table)[1], backbone, settings.dimensions).to(pick_device(device))
    faces = load_faces(job, table, backbone, frozen=not settings.backbone_rate, views=2)
    teacher.start_from(faces)

    def loss(rows: Tensor) -> Tensor:
        views = [faces.tokens(rows, view) for view in (0, 1)]
        return teacher.loss(views, faces.labels[rows], settings.scale, settings.margin)

    history = Trainer(teacher, settings, seed, job.scratch / "vcl.safetensors").fit("Training", len(faces), loss)
    teacher.save(job.folder / "teacher.safetensors")
    (job.folder / "history.json").write_text(json.dumps(asdict(history)))
    note = f"{len(teacher.attributes)} Gaussian heads on {settings.backbone.name}, {history.step:,} steps."
    return Report("faces", len(faces), notes=[note])
