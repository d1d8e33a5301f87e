"""What fine-tuning makes of the soft labels: which of them count, how much, and which a verdict replaces."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from curate import tables
from curate.errors import UserError, did_you_mean
from curate.verdicts.decisions import UNJUDGED, Decisions
from learn.settings import TargetSettings


def soft_targets(soft: pl.DataFrame, settings: TargetSettings, decisions: Decisions) -> pl.DataFrame:
    """The faces with `labels`, null where masked, and `weights`; or with the `reason` to leave them out."""
    labels, attributes = tables.unpack_labels(soft)
    outliers = soft["outlier"].to_numpy()[:, None]
    weights = _each(settings.weights, attributes, 1) * (1 - outliers * settings.discount_outliers)
    is_sure = np.maximum(labels, 1 - labels) >= _each(settings.thresholds | decisions.thresholds, attributes, 0.5)
    counts = is_sure & (weights > 0) & (outliers <= settings.max_outlier) & list(decisions.is_on.values())
    is_judged = decisions.answers != UNJUDGED
    labels, weights = decisions.over(labels), np.where(is_judged, 1, weights)
    counts = (counts | is_judged) & ~np.isnan(labels) & ~decisions.is_rejected[:, None]
    targets = soft.with_columns(
        tables.pack_labels(np.where(counts, labels, np.nan), attributes),
        tables.pack_labels(weights * counts, attributes).alias("weights"),
        reason=pl.lit(None, pl.String),
    )
    targets = tables.drop_where(targets, pl.lit(pl.Series(decisions.is_rejected)), "rejected")
    is_unused = pl.lit(pl.Series(~counts.any(1)))
    targets = tables.drop_where(targets, is_unused & (pl.col("outlier") > settings.max_outlier), "outlier")
    return tables.drop_where(targets, is_unused, "no_label_kept")


def _each(given: Mapping[str, float], attributes: Sequence[str], default: float) -> NDArray[np.float32]:
    if unknown := [name for name in given if name not in attributes]:
        raise UserError(
            f'`targets` names "{unknown[0]}", which is no attribute. {did_you_mean(unknown[0], attributes)}'
        )
    return np.array([given.get(name, default) for name in attributes], dtype=np.float32)
