"""Weighted pseudo-labelling (Algorithm 2), and its calibrated form."""

from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor

from learn.augment import spoil
from learn.box_vote import BoxVote
from learn.calibration import Calibration, Evidence, Stacking
from learn.faces import Faces
from learn.neighbours import Index, Neighbours, weighted_vote
from learn.outliers import OutlierScore
from learn.settings import LabelSettings
from learn.vcl import Teacher, blind_readout

NEIGHBOURS_KEPT = 5
MOST_SPOILT = 256


class Labelling(NamedTuple):
    probabilities: Tensor  # [faces, attributes]
    outliers: Tensor  # [faces]
    neighbours: Neighbours
    points: Tensor  # [attributes, faces, 2]: the embeddings on their main axes


class Labeler:
    def __init__(
        self, teacher: Teacher, training: Faces, validation: Faces, settings: LabelSettings, judged: Faces | None = None
    ) -> None:
        """The references are the teacher's `training` faces, and after them any that people have `judged`."""
        self.teacher, self.settings, self.base_rates = teacher, settings, training.base_rates
        groups, own = [training, judged] if judged else [training], len(training)
        described = [part for faces in groups for part in faces.map(self._describe_references)]
        means, by_fold, wholes = zip(*described, strict=True)
        device, logits = teacher.classes.device, torch.cat(by_fold, dim=1)
        self.labels = torch.cat([faces.labels for faces in groups]).T.to(device)
        references = torch.cat(means, dim=1).to(device)
        self.box_vote = None
        if settings.neighbourhood == "zscore":
            self.box_vote = BoxVote(references.clone(), self.labels, teacher.describe(next(validation.batches())))
        references /= references.norm(dim=-1, keepdim=True).clamp(min=1e-12)
        self.index, self.main_axes = Index(references, ~self.labels.isnan()), _main_axes(references)
        spoilt = self._spoilt(validation)
        self.outlier_score = OutlierScore(torch.cat(wholes)[:own], spoilt[:, 0])
        unseen = torch.cat([logits[:, :own][:, blind_readout(torch.arange(own))], logits[:, own:].mean(-1)], dim=1)
        self.stacking = Stacking(unseen, self.labels)
        # [training faces, attributes], each from the readout that never saw the face
        self.second_opinions = self.stacking(unseen[:, :own]).sigmoid().T
        self.calibration = self._calibrate(validation, spoilt) if settings.method == "calibrated" else None

    def __call__(self, tokens: Tensor) -> Labelling:
        evidence, neighbours, embeddings = self._examine(tokens)
        soft = self.calibration(evidence) if self.calibration else (evidence.votes.cpu() + 1) / 2
        soft, points = soft.round() if self.settings.hard else soft, (embeddings @ self.main_axes).cpu()
        return Labelling(soft.T, evidence.outliers, Neighbours(*(part.cpu() for part in neighbours)), points)

    def _describe_references(self, tokens: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        gaussians, logits = self.teacher.describe(tokens)
        return gaussians.mean.to("cpu", copy=True), logits.cpu(), tokens[:, 0].to("cpu", copy=True)

    def _examine(self, tokens: Tensor) -> tuple[Evidence, Neighbours, Tensor]:
        described = self.teacher.describe(tokens)
        found = self.index.nearest(embeddings := described.embeddings, max(self.settings.k, NEIGHBOURS_KEPT))
        votes = weighted_vote(found.first(1 if self.box_vote else self.settings.k), self.labels)
        if self.box_vote:
            votes = self.box_vote(described, otherwise=votes)
        evidence = Evidence(votes, self.stacking(described.logits.mean(-1)), self.outlier_score(tokens[:, 0]))
        return evidence, found.first(NEIGHBOURS_KEPT), embeddings

    def _spoilt(self, validation: Faces) -> Tensor:
        """The tokens of poor pictures of the first validation faces."""
        torch.manual_seed(0)
        rows = torch.arange(min(len(validation), MOST_SPOILT))
        return torch.cat([self.teacher.backbone(spoil(faces)) for faces in validation.pixels(rows)])

    def _calibrate(self, validation: Faces, spoilt: Tensor) -> Calibration:
        """The spoilt copies show how far the evidence holds on the web's poorer pictures."""
        evidence = [self._examine(tokens)[0] for tokens in chain(validation.batches(), [spoilt])]
        labels = torch.cat([validation.labels, validation.labels[: len(spoilt)]]).T
        return Calibration(Evidence.joined(evidence), labels, self.base_rates)


def _main_axes(embeddings: Tensor) -> Tensor:
    """[heads, dim, 2]: the two directions in which each attribute's embeddings vary most."""
    spreads = torch.stack([own.T.cov(correction=0) for own in embeddings])
    axes: Tensor = torch.linalg.eigh(spreads.cpu()).eigenvectors[..., [-1, -2]]
    return axes.to(embeddings.device)
