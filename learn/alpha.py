"""Chooses the size of AC-VAE's boxes from the data, so that nobody has to pick a k."""

from typing import NamedTuple

import torch
from torch import Tensor

from curate.errors import UserError

LARGEST_ALPHA = 2.0
# The mean size has converged if a tenth more alpha adds less than this share.
PLATEAU = 0.02
COVERAGE = 0.95
LARGEST_MEAN_SIZE = 200
MOST_PAIRS = 200_000_000


class Alpha(NamedTuple):
    value: float
    rule: str


def choose_alpha(reaches: Tensor) -> Alpha:
    """From the reaches [boxes, points] of a sample of the boxes, infinite where the point is the box's own.

    The paper's alpha is where the mean size stops growing. Most boxes grow until they hold everything; then it is
    where the share of boxes with a neighbour has all but stopped.
    """
    covering = float(reaches.amin(1).quantile(COVERAGE, interpolation="higher"))
    crowded = alpha_for_size(reaches, min(LARGEST_MEAN_SIZE, reaches.shape[1] / 4))
    alphas = min(crowded, LARGEST_ALPHA) / 1.1 ** torch.arange(30.0, -1, -1)
    sizes = mean_sizes(reaches, alphas)
    # Before the first real neighbour, copies of one image make a plateau of their own.
    is_flat = (sizes[1:] < (1 + PLATEAU) * sizes[:-1]) & (alphas[:-1] >= reaches.amin(1).median().cpu())
    if is_flat.any():
        return Alpha(float(alphas[:-1][is_flat][0]), "the mean size stops growing")
    return min(
        Alpha(covering, f"{COVERAGE:.0%} of the images have a neighbour"),
        Alpha(crowded, "the mean size reaches its limit"),
        Alpha(LARGEST_ALPHA, "alpha reaches its limit"),
    )


def given_alpha(reaches: Tensor, value: float) -> Alpha:
    if (size := float(mean_sizes(reaches, torch.tensor([value])))) * reaches.shape[1] > MOST_PAIRS:
        raise UserError(f"An alpha of {value} gives {size:,.0f} neighbours an image, which is too many. Lower it.")
    return Alpha(value, "the settings put it")


def mean_sizes(reaches: Tensor, alphas: Tensor) -> Tensor:
    bins = torch.bucketize(reaches, alphas.to(reaches.device), out_int32=True).flatten()
    return bins.bincount(minlength=len(alphas) + 1)[:-1].cumsum(0).cpu() / len(reaches)


def alpha_for_size(reaches: Tensor, mean_size: float) -> float:
    finite = reaches[reaches.isfinite()].cpu()
    return float(finite.kthvalue(max(1, min(round(mean_size * len(reaches)), len(finite)))).values)
