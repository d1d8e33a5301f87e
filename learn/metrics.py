"""Scores of predicted probabilities, for each attribute."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score

METRICS = ("accuracy", "balanced_accuracy", "f1", "average_precision")


def score(probabilities: NDArray[np.float32], labels: NDArray[np.float32], attributes: Sequence[str]) -> pl.DataFrame:
    """Unknown labels are left out, and a score that the labels cannot define is null."""
    rows = [
        {"attribute": name, **_scores(predicted[~np.isnan(true)], true[~np.isnan(true)] == 1)}
        for name, predicted, true in zip(attributes, probabilities.T, labels.T, strict=True)
    ]
    return pl.DataFrame(rows, infer_schema_length=None).fill_nan(None)


def _scores(probabilities: NDArray[np.float32], is_positive: NDArray[np.bool_]) -> dict[str, float]:
    says_yes = probabilities > 0.5
    positives, hits = int(is_positive.sum()), int((says_yes & is_positive).sum())
    negatives, rejections = len(is_positive) - positives, int((~says_yes & ~is_positive).sum())
    return {
        "faces": len(is_positive),
        "positives": positives,
        "accuracy": _ratio(hits + rejections, len(is_positive)),
        "balanced_accuracy": (_ratio(hits, positives) + _ratio(rejections, negatives)) / 2,
        "f1": _ratio(2 * hits, positives + int(says_yes.sum())),
        "average_precision": float(average_precision_score(is_positive, probabilities)) if positives else math.nan,
    }


def _ratio(part: int, whole: int) -> float:
    return part / whole if whole else math.nan


def means(scores: pl.DataFrame) -> dict[str, float]:
    return {
        name: value for name, value in scores.select(METRICS).mean().row(0, named=True).items() if value is not None
    }
