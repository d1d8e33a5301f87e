"""Each face's nearest labelled faces in every attribute's space, and their weighted vote."""

from typing import NamedTuple

import torch
from torch import Tensor

SCORES_AT_ONCE = 2**25


class Neighbours(NamedTuple):
    """[heads, faces, k], nearest first. Where too few faces have a label, the distance is infinite."""

    rows: Tensor
    distances: Tensor

    def first(self, k: int) -> "Neighbours":
        return Neighbours(self.rows[..., :k], self.distances[..., :k])


def nearest(queries: Tensor, references: Tensor, known: Tensor, k: int) -> Neighbours:
    """Squared distances between unit vectors [heads, faces, dim], to the references whose label is `known`."""
    heads, faces, _ = queries.shape
    chunk = max(SCORES_AT_ONCE // (heads * faces), k)
    barred = torch.where(known, 0, -torch.inf).unsqueeze(1)
    cosines, rows = [], []
    for start in range(0, references.shape[1], chunk):
        part = slice(start, start + chunk)
        scores = torch.baddbmm(barred[..., part], queries, references[:, part].mT)
        best = scores.topk(min(k, scores.shape[-1]))
        cosines.append(best.values)
        rows.append(best.indices + start)
    best = torch.cat(cosines, dim=-1).topk(min(k, references.shape[1]))
    return Neighbours(torch.cat(rows, dim=-1).gather(-1, best.indices), (2 - 2 * best.values).clamp(min=0))


def weighted_vote(neighbours: Neighbours, labels: Tensor) -> Tensor:
    """Eq. 9, the mean of label * exp(-distance), for labels [heads, references] -> [heads, faces] in -1..1."""
    signs = (2 * labels - 1).nan_to_num().gather(1, neighbours.rows.flatten(1)).view_as(neighbours.rows)
    voters = neighbours.distances.isfinite().sum(-1).clamp(min=1)
    return (signs * (-neighbours.distances).exp()).sum(-1) / voters
