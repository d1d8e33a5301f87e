import numpy as np
import pytest
from sklearn import metrics as reference

from learn import metrics


def test_scores_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    probabilities = random.random((300, 2))
    labels = (random.random((300, 2)) < probabilities * [1, 0.2]).astype(float)
    labels[:50] = np.nan
    for index, row in enumerate(metrics.score(probabilities, labels, ["a", "b"]).iter_rows(named=True)):
        true, predicted = labels[50:, index], probabilities[50:, index]
        assert [row[name] for name in metrics.METRICS] == pytest.approx(
            [
                reference.accuracy_score(true, predicted > 0.5),
                reference.balanced_accuracy_score(true, predicted > 0.5),
                reference.f1_score(true, predicted > 0.5),
                reference.average_precision_score(true, predicted),
            ]
        )


def test_undefined_scores_are_left_out_of_the_mean():
    labels = np.array([[1, 0, np.nan], [0, 0, np.nan]])
    scores = metrics.score(np.array([[0.9, 0.1, 0.5], [0.8, 0.1, 0.5]]), labels, ["a", "never", "unknown"])
    assert scores["f1"].to_list() == [pytest.approx(2 / 3), None, None]
    assert metrics.means(scores) == pytest.approx(
        {"accuracy": 0.75, "balanced_accuracy": 0.5, "f1": 2 / 3, "average_precision": 1}
    )


def test_trust_tells_calibrated_from_overconfident():
    random = np.random.default_rng(0)
    truth = random.random((20_000, 2), dtype=np.float32)
    labels = np.float32(random.random(truth.shape) < truth)
    labels[:100] = np.nan
    honest, boastful = (metrics.trust(given, labels) for given in (truth, truth.round()))
    assert honest["calibration_error"] < 0.01 and honest["auroc"] == pytest.approx(13 / 18, abs=0.01)
    assert boastful == pytest.approx({"calibration_error": 0.25, "auroc": 0.5}, abs=0.01)


def test_a_subgroup_is_scored_on_the_other_attributes():
    labels = np.float32([[1, 1], [1, 0], [0, 1], [0, np.nan]])
    given = np.float32([[0, 0], [0, 0], [1, 1], [1, 1]])
    groups = metrics.by_subgroup(given, labels, ["Male", "Hat"]).filter(attribute="Male").drop("attribute")
    assert groups.rows() == [(True, 2, 0.5, 1, 0), (False, 2, 0, 0, None)]
