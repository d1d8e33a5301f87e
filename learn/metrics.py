"""Scores of predicted probabilities, for each attribute."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, roc_auc_score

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


def _ratio(part: float, whole: int) -> float:
    return part / whole if whole else math.nan


def means(scores: pl.DataFrame) -> dict[str, float]:
    return {
        name: value for name, value in scores.select(METRICS).mean().row(0, named=True).items() if value is not None
    }


def reliability(probabilities: NDArray[np.float32], labels: NDArray[np.float32], bins: int = 10) -> pl.DataFrame:
    """For each band of probability: how many labels fall in it, their mean probability, and the share that is yes."""
    cells = pl.DataFrame({"predicted": probabilities.ravel(), "observed": labels.ravel()}).drop_nans()
    band = (pl.col("predicted") * bins).cast(int).clip(upper_bound=bins - 1).alias("band")
    return cells.group_by(band).agg(pl.all().mean(), count=pl.len()).sort("band")


def trust(probabilities: NDArray[np.float32], labels: NDArray[np.float32]) -> dict[str, float]:
    """How well the confidence in each answer matches being right, and how well it ranks right above wrong."""
    known = ~np.isnan(labels)
    confidence, is_right = np.maximum(probabilities, 1 - probabilities)[known], _is_right(probabilities, labels)[known]
    bands = reliability(confidence, is_right, bins=30)  # Confidence starts at 0.5, so 15 are used.
    gaps = (bands["predicted"] - bands["observed"]).abs() * bands["count"]
    has_both = 0 < is_right.sum() < len(is_right)
    return {
        "calibration_error": _ratio(float(gaps.sum()), len(is_right)),
        "auroc": float(roc_auc_score(is_right, confidence)) if has_both else math.nan,
    }


def gain(first: NDArray[np.float32], second: NDArray[np.float32], labels: NDArray[np.float32]) -> tuple[float, float]:
    """How much more accurate the `first` probabilities are, and the margin of that at 95%, with faces as the units."""
    known = (~np.isnan(labels)).sum(0)
    lead = np.nan_to_num(_is_right(first, labels) - _is_right(second, labels))
    shares = (lead / known.clip(min=1)).sum(1) / max(int((known > 0).sum()), 1)
    return float(shares.sum()), 1.96 * float(shares.std()) * len(shares) ** 0.5


def by_subgroup(
    probabilities: NDArray[np.float32], labels: NDArray[np.float32], attributes: Sequence[str]
) -> pl.DataFrame:
    """The faces with and without each attribute, and the errors that they get in all the others."""
    wrong, rows = 1 - _is_right(probabilities, labels), []
    for column, name in enumerate(attributes):
        for has in (1, 0):
            errors, true = (np.delete(cells[labels[:, column] == has], column, axis=1) for cells in (wrong, labels))
            among = {"wrong": ~np.isnan(true), "missed": true == 1, "false_alarms": true == 0}
            rates = {kind: _ratio(float(errors[cells].sum()), int(cells.sum())) for kind, cells in among.items()}
            rows.append({"attribute": name, "has": bool(has), "faces": len(true), **rates})
    return pl.DataFrame(rows).fill_nan(None)


def _is_right(probabilities: NDArray[np.float32], labels: NDArray[np.float32]) -> NDArray[np.float32]:
    """1 or 0, and NaN where the label is unknown."""
    return np.where(probabilities > 0.5, labels, 1 - labels)
