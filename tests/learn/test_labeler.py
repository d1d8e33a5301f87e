import math
from random import Random

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from apps.demo.drawing import draw_scene
from curate import tables
from curate.stage import Job
from learn import neighbours
from learn.calibration import Calibration, Evidence, Stacking
from learn.device import pick_device
from learn.faces import as_batch, load_faces
from learn.labeler import Labeler
from learn.model import load_teacher

DEVICES = sorted({"cpu", pick_device().type})


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("k", [1, 3, 50])
def test_the_vote_against_a_slow_obvious_one(monkeypatch, device, k):
    monkeypatch.setattr(neighbours, "SCORES_AT_ONCE", {device: 100})
    torch.manual_seed(0)
    queries, references = (normalize(torch.randn(3, count, 8), dim=-1) for count in (4, 20))
    labels = torch.randint(2, (3, 20)).float()
    labels[1, ::2] = labels[2] = math.nan
    found = neighbours.Index(references.to(device), ~labels.isnan().to(device)).nearest(queries.to(device), k)
    votes = neighbours.weighted_vote(found, labels.to(device)).cpu()
    assert (votes[2] == 0).all()
    for head in range(2):
        for face, query in enumerate(queries[head]):
            known = [row for row in range(20) if not labels[head, row].isnan()]
            nearest = sorted((float((query - references[head, row]).square().sum()), row) for row in known)[:k]
            expected = sum((1 if labels[head, row] else -1) * math.exp(-d) for d, row in nearest) / len(nearest)
            assert votes[head, face] == pytest.approx(expected, abs=1e-5)
            assert found.rows[head, face, : len(nearest)].tolist() == [row for _, row in nearest]


def test_calibration_recovers_the_true_probability_of_outliers_too():
    torch.manual_seed(0)
    evidence = Evidence(torch.rand(4, 9000) * 2 - 1, 3 * torch.randn(4, 9000), torch.rand(9000))
    base_rates = torch.tensor([0.05, 0.2, 0.5, 0.8])
    opinion = 2 * evidence.votes + 0.3 * evidence.logits
    truth = opinion.lerp(base_rates.logit()[:, None], evidence.outliers**2).sigmoid()
    labels = truth.bernoulli()
    labels[0, :1000] = math.nan
    assert (Calibration(evidence, labels, base_rates)(evidence) - truth).abs().max() < 0.03


def test_stacking_mends_one_attributes_scale_and_borrows_from_another():
    torch.manual_seed(0)
    logits = 2 * torch.randn(2, 20_000)
    truth = torch.stack([0.5 * logits[0] - 1, logits[1] + 0.5 * logits[0]]).sigmoid()
    assert (Stacking(logits, truth.bernoulli())(logits).sigmoid() - truth).abs().mean() < 0.015


def test_calibration_on_a_few_easy_faces_stays_modest():
    votes = torch.tensor([[-1.0, 1.0]])
    evidence = Evidence(votes, votes, torch.zeros(2))
    assert 0.7 < Calibration(evidence, torch.tensor([[0.0, 1.0]]), torch.tensor([0.5]))(evidence)[0, 1] < 0.97


def test_things_that_are_no_faces_are_outliers_with_little_confidence(demo, tmp_path):
    results = demo.current()
    job = Job(demo.workspace, tmp_path, tmp_path)
    known = tables.read(results["split"].folder / "labelled.parquet")
    teacher = load_teacher(results["train"].folder / "teacher.safetensors", torch.device("cpu"))
    faces = [load_faces(job, known.filter(role=role), teacher.backbone, True) for role in ("train", "validation")]
    labeler = Labeler(teacher, *faces, demo.settings.label)
    scenes = as_batch([np.asarray(draw_scene(Random(seed), 128, 128)) for seed in range(10)], "cpu")
    usual, strange = labeler(next(faces[1].batches())), labeler(teacher.backbone(scenes))
    assert usual.outliers.mean() < 0.1 and strange.outliers.min() > 0.5
    assert (strange.probabilities - 0.5).abs().mean() < 0.6 * (usual.probabilities - 0.5).abs().mean()
