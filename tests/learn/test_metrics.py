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
