"""Variational contrastive learning (Algorithm 1), and the `train` stage that runs it."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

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
from learn.model import Model, load_members
from learn.settings import TrainSettings

FOLDS = 5


class Description(NamedTuple):
    embeddings: Tensor  # [heads, batch, dim]: the means, at unit length
    logits: Tensor  # [heads, batch, folds]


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

    @classmethod
    def load(cls, path: Path, device: torch.device) -> "Teacher":
        return load_members(path, cls, device)[0]

    def as_classifier(self) -> Classifier:
        """The mean of the readouts, without the embeddings."""
        plain = Classifier(self.attributes, self.backbone)
        plain.pooling, plain.is_frozen = self.pooling, self.is_frozen
        plain.readout.load_state_dict({name: w.mean(-1, keepdim=True) for name, w in self.readout.named_parameters()})
        return plain

    def loss(self, views: Sequence[Tensor], labels: Tensor, is_blind: Tensor, settings: TrainSettings) -> Tensor:
        """Eq. 8 for the tokens of two views and labels [batch, attributes], plus the readouts' loss."""
        pooled = self.pooling(torch.cat(list(views)))
        labels, is_blind = labels.T.repeat(1, 2).to(pooled.device), is_blind.repeat(2, 1).to(pooled.device)
        both = self.gaussians(pooled)
        first, second = map(Gaussian, both.mean.chunk(2, dim=1), both.log_variance.chunk(2, dim=1))
        seen = labels.unsqueeze(-1).where(~is_blind, torch.nan)
        return (
            losses.large_margin_cosine(both.sample(), self.classes, labels, settings.scale, settings.margin).mean()
            + losses.divergence(first, second).mean()
            + losses.divergence_from_normal(both).mean()
            + settings.readout * losses.cross_entropy(self.readout(pooled), seen)
        )

    @torch.no_grad()
    def describe(self, tokens: Tensor) -> Description:
        pooled = self.pooling(tokens)
        return Description(F.normalize(self.gaussians(pooled).mean, dim=-1), self.readout(pooled))


def blind_readout(rows: Tensor) -> Tensor:
    """[rows, folds]: which readout never sees the labels of each row of the training faces."""
    return F.one_hot(rows % FOLDS, FOLDS).bool()


def train(job: Job, labelled: Path, settings: TrainSettings, seed: int, device: str) -> Report:
    table = tables.read(labelled).filter(pl.col("role") == TRAIN)
    torch.manual_seed(seed)
    backbone = Backbone(settings.backbone, pretrained=True)
    teacher = Teacher(tables.unpack_labels(table)[1], backbone, settings.dimensions).to(pick_device(device))
    faces = load_faces(job, table, backbone, not settings.backbone_rate, mirrored=True, views=settings.views)
    teacher.start_from(faces)

    def loss(rows: Tensor) -> Tensor:
        views = [faces.tokens(rows, view) for view in (0, 1)]
        return teacher.loss(views, faces.labels[rows], blind_readout(rows), settings)

    history = Trainer(teacher, settings, seed, job.scratch / "vcl.safetensors").fit("Training", len(faces), loss)
    Model([teacher]).save(job.folder / "teacher.safetensors")
    (job.folder / "history.json").write_text(json.dumps({"vcl": asdict(history)}))
    note = f"{len(teacher.attributes)} Gaussian heads on {settings.backbone.name}, {history.step:,} steps."
    return Report("faces", len(faces), notes=[note])
