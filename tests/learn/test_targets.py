import numpy as np
import polars as pl
import pytest

from curate import tables
from curate.errors import UserError
from curate.verdicts.decisions import Decisions
from curate.verdicts.log import Action
from learn.settings import TargetSettings
from learn.targets import soft_targets

SOFT = pl.DataFrame({"face_id": list("abcd"), "outlier": np.float32([0, 0.5, 0.95, 0])}).with_columns(
    tables.pack_labels(np.float32([[0.875, 0.25], [0.125, 0.5], [1, 1], [0.5, 0.5]]), ["Hat", "Bald"])
)


def targets_of(settings, *verdicts):
    """Each verdict is a kind, an attribute, a value and some rows."""
    actions = [Action(number, 0, *verdict[:3], len(verdict[3])) for number, verdict in enumerate(verdicts)]
    rows = {number: np.int64(verdict[3]) for number, verdict in enumerate(verdicts)}
    return soft_targets(SOFT, settings, Decisions(len(SOFT), ["Hat", "Bald"], actions, rows))


def test_verdicts_override_soft_labels_outlier_scores_thresholds_and_switches():
    targets = targets_of(
        TargetSettings(thresholds={"Hat": 1}),
        ("threshold", "Hat", 0.8, []),
        ("switch", "Bald", 0, []),
        ("label", "Bald", 1, [1, 2, 3]),
        ("label", "Bald", 0, [2]),
        ("label", "Hat", None, [1]),
        ("label", "Gone", 1, [0]),
        ("reject", None, None, [0, 3]),
        ("keep", None, None, [0]),
    )
    assert targets["labels"].struct.unnest().rows() == [(0.875, None), (None, 1), (None, 0), (None, None)]
    assert tables.unpack_labels(targets, "weights")[0].tolist() == [[1, 0], [0, 1], [0, 1], [0, 0]]
    assert targets["reason"].to_list() == [None, None, None, "rejected"]


def test_outliers_count_less_or_not_at_all():
    targets = targets_of(TargetSettings(weights={"Bald": 2}))
    assert tables.unpack_labels(targets, "weights")[0].tolist() == [[1, 2], [0.5, 1], [0, 0], [1, 2]]
    assert targets["reason"].to_list() == [None, None, "outlier", None]


def test_a_threshold_masks_doubtful_labels_and_a_weight_of_0_all():
    targets = targets_of(TargetSettings(thresholds={"Hat": 0.8}, weights={"Bald": 0}))
    assert targets["labels"].struct.unnest().rows() == [(0.875, None), (0.125, None), (None, None), (None, None)]
    assert targets["reason"].to_list() == [None, None, "outlier", "no_label_kept"]


def test_a_misspelt_attribute_is_named():
    with pytest.raises(UserError, match='Did you mean "Bald"'):
        targets_of(TargetSettings(weights={"Bold": 0}))
