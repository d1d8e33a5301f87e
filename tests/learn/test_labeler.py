import math

import pytest
import torch
from torch.nn.functional import normalize

from learn import neighbours
from learn.calibration import Calibration
from learn.device import pick_device

DEVICES = sorted({"cpu", pick_device().type})


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("k", [1, 3, 50])
def test_the_vote_against_a_slow_obvious_one(monkeypatch, device, k):
    monkeypatch.setattr(neighbours, "SCORES_AT_ONCE", 100)
    torch.manual_seed(0)
    queries, references = (normalize(torch.randn(3, count, 8), dim=-1) for count in (4, 20))
    labels = torch.randint(2, (3, 20)).float()
    labels[1, ::2] = labels[2] = math.nan
    found = neighbours.nearest(queries.to(device), references.to(device), ~labels.isnan().to(device), k)
    votes = neighbours.weighted_vote(found, labels.to(device)).cpu()
    assert (votes[2] == 0).all()
    for head in range(2):
        for face, query in enumerate(queries[head]):
            known = [row for row in range(20) if not labels[head, row].isnan()]
            nearest = sorted((float((query - references[head, row]).square().sum()), row) for row in known)[:k]
            expected = sum((1 if labels[head, row] else -1) * math.exp(-d) for d, row in nearest) / len(nearest)
            assert votes[head, face] == pytest.approx(expected, abs=1e-5)
            assert found.rows[head, face, : len(nearest)].tolist() == [row for _, row in nearest]


def test_calibration_recovers_the_true_probability():
    torch.manual_seed(0)
    votes, logits = torch.rand(4, 5000) * 2 - 1, 3 * torch.randn(4, 5000)
    truth = (2 * votes + 0.3 * logits - 0.5).sigmoid()
    labels = truth.bernoulli()
    labels[0, :1000] = math.nan
    assert (Calibration(votes, logits, labels)(votes, logits) - truth).abs().max() < 0.03


def test_calibration_on_a_few_easy_faces_stays_modest():
    votes = torch.tensor([[-1.0, 1.0]])
    calibrate = Calibration(votes, votes, torch.tensor([[0.0, 1.0]]))
    assert 0.7 < calibrate(votes, votes)[0, 1] < 0.95
