"""Eq. 9 over AC-VAE's neighbourhoods: the labelled faces in a face's box vote, however many they are."""

import torch
from torch import Tensor
from torch.nn import functional as F

from learn.alpha import choose_alpha
from learn.boxes import all_reaches, pairs_within
from learn.vcl import Description

BOXES_FOR_ALPHA = 128


class BoxVote:
    def __init__(self, means: Tensor, labels: Tensor, sample: Description) -> None:
        """The references' means [heads, references, dim] and labels. Each head's alpha suits the `sample` of faces."""
        self.heads = {}
        for head, known in enumerate(~labels.isnan()):
            if known.any():
                points, boxes = means[head, known], sample.gaussians.at(head).at(slice(BOXES_FOR_ALPHA))
                alpha = choose_alpha(all_reaches(boxes, points, theta=1)).value
                self.heads[head] = points, 2 * labels[head, known] - 1, alpha

    def __call__(self, faces: Description, otherwise: Tensor) -> Tensor:
        """[heads, faces] in -1..1, and `otherwise` where a box is empty."""
        votes, embeddings = otherwise.clone(), faces.embeddings
        for head, (points, signs, alpha) in self.heads.items():
            boxes, members, _ = pairs_within(faces.gaussians.at(head), points, alpha)
            cosines = (embeddings[head] @ F.normalize(points, dim=-1).T)[boxes, members]
            weighted = signs[members] * torch.exp(2 * cosines - 2)
            votes[head].scatter_reduce_(0, boxes, weighted, "mean", include_self=False)
        return votes
