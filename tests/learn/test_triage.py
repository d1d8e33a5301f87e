import numpy as np
import pytest
from scipy.stats import binomtest

from learn import triage


@pytest.mark.parametrize(("hits", "trials"), [(0, 5), (31, 38), (40, 40)])
def test_the_interval_is_scipys(hits, trials):
    expected = binomtest(hits, trials).proportion_ci(method="wilson")
    assert triage.wilson_interval(hits, trials) == pytest.approx(tuple(expected), abs=1e-4)


def test_a_threshold_keeps_the_surer_labels_of_both_kinds():
    soft = np.float32([0.05, 0.4, 0.6, 0.85, 0.95, np.nan])
    assert triage.kept_by(soft, 0.8) == pytest.approx((2, 1, 0.9, 2.75 / 3))
    assert triage.kept_by(soft, 0.99) == (0, 0, None, None)


def test_equal_doubt_is_worth_more_in_a_rare_attribute_and_more_for_a_possible_miss():
    rare, common = (triage.expected_help(np.float32([0.45, 0.55, *[usual] * 98])) for usual in (0.02, 0.98))
    assert rare[0] > rare[1] > common[1] > rare[2]
