"""Each face's nearest labelled faces in every attribute's space, and their weighted vote."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from learn.device import products

# A CPU is fastest while the scores fit its cache.
SCORES_AT_ONCE = {"cpu": 2**21, "mps": 2**26, "cuda": 2**28}
TILE = 128


class Neighbours(NamedTuple):
    """[heads, faces, k], nearest first. Where too few faces have a label, the distance is infinite."""

    rows: Tensor
    distances: Tensor

    def first(self, k: int) -> "Neighbours":
        return Neighbours(self.rows[..., :k], self.distances[..., :k])


class Index:
    """Searches unit vectors [heads, references, dim], leaving out those whose label is not `known`."""

    def __init__(self, references: Tensor, known: Tensor) -> None:
        self.size, self.counts = references.shape[1], known.sum(1)
        # The known ones come first, and the last of them is repeated to fill whole tiles.
        places = torch.arange(-(-self.size // TILE) * TILE, device=known.device)
        order = known.byte().argsort(dim=1, descending=True, stable=True)
        self.rows = order.gather(1, places.minimum(self.counts[:, None] - 1).clamp(min=0))
        self.axes = _span(references)
        each = zip(references, self.rows, self.axes, strict=True)
        self.vectors = torch.stack([own[rows] @ axes for own, rows, axes in each])

    def nearest(self, queries: Tensor, k: int) -> Neighbours:
        """Squared distances from the unit vectors [heads, faces, dim]."""
        each = zip(queries @ self.axes, self.vectors, self.counts.tolist(), strict=True)
        found = (_best_scores(*head, min(k, self.size)) for head in each)
        cosines, places = map(torch.stack, zip(*found, strict=True))
        return Neighbours(self.rows.gather(1, places.flatten(1)).view_as(places), (2 - 2 * cosines).clamp(min=0))


def nearest_others(vectors: Tensor, k: int) -> Neighbours:
    """[vectors, k]: the nearest of the others by cosine, for vectors [vectors, dim]."""
    unit, k = F.normalize(vectors.float(), dim=-1)[None], min(k, len(vectors) - 1)
    rows, distances = (part[0] for part in Index(unit, unit.new_ones(unit.shape[:2]).bool()).nearest(unit, k + 1))
    # Among equal vectors, a vector's own row need not come first.
    others = (rows == torch.arange(len(rows), device=rows.device)[:, None]).byte().argsort(stable=True)[:, :k]
    return Neighbours(rows.gather(1, others), distances.gather(1, others))


def _span(vectors: Tensor) -> Tensor:
    """[heads, dim, rank]. A head's embeddings come from a narrower layer, so half of their axes are empty."""
    energies, axes = torch.linalg.eigh(torch.stack([own.T @ own for own in map(Tensor.double, vectors.cpu())]))
    rank = int((energies > 1e-12 * energies[:, -1:]).sum(1).max().clamp(min=1))
    narrow: Tensor = axes[..., -rank:].to(vectors)
    return narrow


def _best_scores(queries: Tensor, references: Tensor, count: int, k: int) -> tuple[Tensor, Tensor]:
    """The k best scores lie in the k groups with the best maxima, and a maximum costs far less than a `topk`."""
    members = min(TILE, 2 ** (((len(references) // k).bit_length() - 1) // 2))
    groups = len(references) // members
    offsets = groups * torch.arange(members, device=queries.device)
    cosines, places = [], []
    for part in queries.split(max(16, SCORES_AT_ONCE[queries.device.type] // len(references))):
        scores = products(part, references)
        scores[:, count:] = -torch.inf
        leaders = _top(scores.view(-1, members, groups).amax(1), k)
        candidates = (leaders.unsqueeze(-1) + offsets).flatten(1)
        places.append(candidates.gather(1, _top(scores.gather(1, candidates), k)))
        cosines.append(scores.gather(1, places[-1]))
    return torch.cat(cosines), torch.cat(places)


def _top(cosines: Tensor, k: int) -> Tensor:
    """The places of each row's k largest, in order. On a CPU, numpy selects integers three times as fast as `topk`."""
    if not cosines.is_cpu:
        return cosines.topk(k).indices
    keys = (cosines.numpy() + 2).view(np.int32).astype(np.int64)  # Positive floats are ordered as their bits are.
    keys <<= 32
    keys |= np.arange(keys.shape[1])
    keys.partition(-k)
    return torch.from_numpy(np.sort(keys[:, -k:])[:, ::-1] & 2**32 - 1)


def weighted_vote(neighbours: Neighbours, labels: Tensor) -> Tensor:
    """Eq. 9, the mean of label * exp(-distance), for labels [heads, references] -> [heads, faces] in -1..1."""
    signs = (2 * labels - 1).nan_to_num().gather(1, neighbours.rows.flatten(1)).view_as(neighbours.rows)
    voters = neighbours.distances.isfinite().sum(-1).clamp(min=1)
    return (signs * (-neighbours.distances).exp()).sum(-1) / voters
