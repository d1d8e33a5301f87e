"""AC-VAE's Eq. 3: j is a neighbour of i if |mean_i - mean_j| <= alpha * deviation_i, in a share theta of the axes.

The search is exact. Sets of 64 points are single words, so it rules out most pairs with a few bit operations, and
measures only the rest.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from learn.heads import Gaussian

BINS, FEWEST_GROUPS = 128, 16
# Measuring one pair takes about as long as testing this many words on one axis.
WORDS_PER_MEASUREMENT = 1000
# How many boxes meet how many points at once.
BLOCK = {"cpu": 2048, "mps": 8192, "cuda": 16384}
NUMBERS_AT_ONCE = {"cpu": 2**18, "mps": 2**25, "cuda": 2**27}


class Pairs(NamedTuple):
    """Each pair's `reach` is the least alpha at which the box holds the point."""

    boxes: Tensor
    points: Tensor
    reach: Tensor

    def where(self, chosen: Tensor) -> "Pairs":
        return Pairs(*(column[chosen] for column in self))


def all_reaches(boxes: Gaussian, points: Tensor, theta: float) -> Tensor:
    """[boxes, points], by comparing every pair. For a few boxes only."""
    parts, excused = points.split(_pairs_at_once(points)), excused_axes(points, theta)

    def of_box(mean: Tensor, deviation: Tensor) -> Tensor:
        return torch.cat([_reach((part - mean).abs_().div_(deviation), excused) for part in parts])

    return torch.stack(list(map(of_box, boxes.mean, boxes.deviation)))


def pairs_within(boxes: Gaussian, points: Tensor, alpha: float, theta: float = 1) -> Pairs:
    """Every point [points, dim] that lies in each of the boxes [boxes, dim]."""
    deviations, excused, at_once, found = boxes.deviation, excused_axes(points, theta), _pairs_at_once(points), []

    def measured(rows: Tensor, columns: Tensor) -> Tensor:
        gaps = points.index_select(0, columns).sub_(boxes.mean.index_select(0, rows))
        return _reach(gaps.abs_().div_(deviations.index_select(0, rows)), excused)

    for rows, columns in _candidates(boxes, points, alpha, excused):
        reaches = torch.cat(list(map(measured, rows.split(at_once), columns.split(at_once))))
        found.append(Pairs(rows, columns, reaches).where(reaches <= alpha))
    return Pairs(*map(torch.cat, zip(*found, strict=True)))


def _reach(scores: Tensor, excused: int) -> Tensor:
    """The largest z-score that is not excused: [pairs, dim] -> [pairs]. It may reorder the scores."""
    if not excused:
        return scores.amax(-1)
    if not scores.is_cpu:
        return scores.topk(excused + 1, sorted=False).values.amin(-1)
    scores.numpy().partition(-excused - 1)  # Five times as fast as `topk`.
    return scores[:, -excused - 1].clone()


def _pairs_at_once(points: Tensor) -> int:
    return max(1, NUMBERS_AT_ONCE[points.device.type] // points.shape[1])


def excused_axes(points: Tensor, theta: float) -> int:
    return min(math.floor(round((1 - theta) * points.shape[-1], 6)), points.shape[-1] - 1)


def _candidates(boxes: Gaussian, points: Tensor, alpha: float, excused: int) -> Iterator[tuple[Tensor, Tensor]]:
    """The pairs that match once every box is widened to whole bins."""
    block, bit_numbers = BLOCK[points.device.type], torch.arange(64, device=points.device)
    sample = points[:: 1 + len(points) // 4096].sort(0).values
    edges = sample[torch.arange(1, BINS) * len(sample) // BINS].T.contiguous()

    def bins(values: Tensor) -> Tensor:
        return torch.searchsorted(edges, values.T.contiguous(), out_int32=True)

    def widened(some: Gaussian) -> tuple[Tensor, Tensor]:
        half = alpha * some.deviation * (1 + 1e-5) + 1e-6 * some.mean.abs()  # Rounding must lose no pair.
        return bins(some.mean - half).byte(), (bins(some.mean + half) + 1).byte()

    spans = {first: widened(boxes.at(slice(first, first + block))) for first in range(0, len(boxes.mean), block)}
    for first_point in range(0, len(points), block):
        below = _below_each_bin(bins(points[first_point : first_point + block]))
        for first_box, (low, high) in spans.items():
            words = _matches(below, low.int(), high.int(), excused)
            rows, word = words.nonzero().T
            pair, bit = (words[rows, word].unsqueeze(1) >> bit_numbers & 1).nonzero().T
            yield first_box + rows[pair], first_point + 64 * word[pair] + bit


def _below_each_bin(bins: Tensor) -> Tensor:
    """[dim, points] -> [dim, BINS + 1, words]: the set of the points that lie below each bin."""
    dim, size = bins.shape
    places, words = torch.arange(size, device=bins.device), -(-size // 64)
    sets = places.new_zeros(dim, (BINS + 1) * words)
    sets.scatter_add_(1, (bins.long() + 1) * words + places // 64, (1 << places % 64).expand(dim, -1))
    return sets.view(dim, BINS + 1, words).cumsum_(1)


def _matches(below: Tensor, low: Tensor, high: Tensor, excused: int) -> Tensor:
    """[boxes, words]: the points that miss a box in no more groups of axes than they may miss axes.

    Each point has a binary counter, spread over `digits`, which overflows at one miss too many.
    """
    groups, places = min(len(below), max(3 * excused + 1, FEWEST_GROUPS)), excused.bit_length()
    everyone = below[0, -1].expand(low.shape[1], -1)
    start = 2**places - 1 - excused
    digits, matches = [everyone * (start >> place & 1) for place in range(places)], everyone.clone()
    upper, lower = torch.empty_like(matches), torch.empty_like(matches)
    alive = size = matches.numel()
    for group in range(groups):
        inside = everyone.clone()
        for sets, first, last in zip(below[group::groups], low[group::groups], high[group::groups], strict=True):
            torch.index_select(sets, 0, last, out=upper)
            inside &= upper.bitwise_xor_(torch.index_select(sets, 0, first, out=lower))
        carry = inside.bitwise_not_()
        for digit in digits:
            digit ^= carry
            carry &= torch.bitwise_not(digit, out=upper)
        matches &= carry.bitwise_not_()
        before, alive = alive, int(matches.count_nonzero())
        if alive < size / 2 and (before - alive) * WORDS_PER_MEASUREMENT < size * len(below) / groups:
            break  # Measuring the pairs that are left costs less than ruling out more.
    return matches
