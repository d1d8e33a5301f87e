"""How well clusters and neighbourhoods agree with classes that training never saw. An unknown class is -1."""

from typing import Any

import torch
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix
from torch import Tensor

from learn.alpha import alpha_for_size
from learn.clustering import neighbourhoods
from learn.heads import Gaussian

MEAN_SIZES = (10, 50, 100)
# Sizes are estimated from a sample, so the search aims past the largest.
MARGIN = 1.5


def agreement(clusters: Tensor, classes: Tensor) -> dict[str, float]:
    """The accuracy is under the best one-to-one matching of clusters and classes."""
    found, true = clusters[classes >= 0].numpy(), classes[classes >= 0].numpy()
    if not len(true):
        return {}
    counts = contingency_matrix(true, found)
    return {
        "accuracy": float(counts[linear_sum_assignment(counts, maximize=True)].sum() / len(true)),
        "nmi": float(normalized_mutual_info_score(true, found)),
        "ari": float(adjusted_rand_score(true, found)),
    }


def neighbourhoods_by_size(gaussians: Gaussian, reaches: Tensor, theta: float, classes: Tensor) -> dict[str, Any]:
    """The paper's Table 1, with a plain distance threshold beside kNN."""
    sizes = [size for size in MEAN_SIZES if size < len(classes)]
    if not sizes or torch.all(classes < 0):
        return {}
    kinds = {
        "zscore": neighbourhoods.in_boxes(gaussians, alpha_for_size(reaches, MARGIN * sizes[-1]), theta),
        "distance": neighbourhoods.within_distance(gaussians.mean, MARGIN * sizes[-1]),
        "nearest": neighbourhoods.nearest(gaussians.mean, sizes[-1]),
    }
    return {
        kind: {
            str(size): neighbourhoods.describe(neighbourhoods.closest(pairs, size * len(classes)), classes)
            for size in sizes
        }
        for kind, pairs in kinds.items()
    }
