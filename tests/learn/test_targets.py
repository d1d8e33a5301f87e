import numpy as np
import polars as pl
import pytest

from curate import tables
from curate.errors import UserError
from learn.settings import TargetSettings
from learn.targets import soft_targets

SOFT = pl.DataFrame({"face_id": list("abcd"), "outlier": np.float32([0, 0.5, 0.95, 0])}).with_columns(
    tables.pack_labels(np.float32([[0.875, 0.25], [0.125, 0.5], [1, 1], [0.5, 0.5]]), ["Hat", "Bald"])
)


def test_outliers_count_less_or_not_at_all():
    targets = soft_targets(SOFT, TargetSettings(weights={"Bald": 2}))
    assert tables.unpack_labels(targets, "weights")[0].tolist() == [[1, 2], [0.5, 1], [0, 0], [1, 2]]
    assert targets["reason"].to_list() == [None, None, "outlier", None]


def test_a_threshold_masks_doubtful_labels_and_a_weight_of_0_all():
    targets = soft_targets(SOFT, TargetSettings(thresholds={"Hat": 0.8}, weights={"Bald": 0}))
    assert targets["labels"].struct.unnest().rows() == [(0.875, None), (0.125, None), (None, None), (None, None)]
    assert targets["reason"].to_list() == [None, None, "outlier", "no_label_kept"]


def test_a_misspelt_attribute_is_named():
    with pytest.raises(UserError, match='Did you mean "Bald"'):
        soft_targets(SOFT, TargetSettings(weights={"Bold": 0}))
