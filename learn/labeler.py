"""Weighted pseudo-labelling (Algorithm 2), and its calibrated form."""

from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor

from learn.augment import spoil
from learn.calibration import Calibration, Evidence, Stacking
from learn.faces import Faces
from learn.neighbours import Neighbours, nearest, weighted_vote
from learn.outliers import OutlierScore
from learn.settings import LabelSettings
from learn.vcl import Teacher, blind_readout

NEIGHBOURS_KEPT = 5
MOST_SPOILT = 256


class Labelling(NamedTuple):
    probabilities: Tensor  # [faces, attributes]
    outliers: Tensor  # [faces]
    neighbours: Neighbours
    embeddings: Tensor  # [attributes, faces, dim]


class Labeler:
    def __init__(
        self, teacher: Teacher, training: Faces, validation: Faces, settings: LabelSettings, judged: Faces | None = None
    ) -> None:
        """The references are the teacher's `training` faces, and after them any that people have `judged`."""
        self.teacher, self.settings, self.base_rates = teacher, settings, training.base_rates
        groups, own = [training, judged] if judged else [training], len(training)
        described = [
            (*teacher.describe(tokens), tokens[:, 0].clone()) for faces in groups for tokens in faces.batches()
        ]
        embeddings, by_fold, wholes = zip(*described, strict=True)
        self.references, logits = torch.cat(embeddings, dim=1), torch.cat(by_fold, dim=1).cpu()
        self.labels = torch.cat([faces.labels for faces in groups]).T.to(self.references.device)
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
        return Labelling((soft.round() if self.settings.hard else soft).T, evidence.outliers, neighbours, embeddings)

    def _examine(self, tokens: Tensor) -> tuple[Evidence, Neighbours, Tensor]:
        embeddings, logits = self.teacher.describe(tokens)
        found = nearest(embeddings, self.references, ~self.labels.isnan(), max(self.settings.k, NEIGHBOURS_KEPT))
        votes = weighted_vote(found.first(self.settings.k), self.labels)
        evidence = Evidence(votes, self.stacking(logits.mean(-1)), self.outlier_score(tokens[:, 0]))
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
