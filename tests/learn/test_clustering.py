import math

import pytest
import torch

from learn.box_vote import BoxVote
from learn.boxes import Pairs
from learn.clustering import scores
from learn.clustering.scan import ENTROPY_WEIGHT, Partners, scan_loss, self_labelling_loss
from learn.heads import Gaussian
from learn.losses import nt_xent
from learn.rivals.propagation import diffuse
from learn.vcl import Description


def test_nt_xent_against_a_slow_obvious_one():
    torch.manual_seed(0)
    views, total = torch.randn(6, 4), 0
    for row, view in enumerate(views):
        weights = [math.exp(torch.cosine_similarity(view, other, dim=0) / 0.5) for other in views]
        total -= math.log(weights[(row + 3) % 6] / (sum(weights) - weights[row]))
    assert nt_xent(views, 0.5) == pytest.approx(total / 6, abs=1e-5)


def test_scan_wants_neighbours_together_and_all_clusters_in_use():
    split, collapsed = 20 * torch.eye(2)[None], torch.tensor([[[20.0, 0], [20, 0]]])
    assert scan_loss(split, split) == pytest.approx(-ENTROPY_WEIGHT * math.log(2), abs=1e-4)
    assert scan_loss(split, split) < scan_loss(collapsed, collapsed) < scan_loss(split, split.flip(1))


def test_self_labelling_learns_only_from_sure_images_and_weighs_clusters_alike():
    plain = torch.tensor([[9.0, 0], [9, 0], [0, 9], [1, 0]])
    altered = torch.tensor([[0.0, 0], [0, 0], [0, 30], [0, 30]])
    assert self_labelling_loss(plain, altered) == pytest.approx(math.log(2) / 2)


def test_partners_are_neighbours_and_a_lone_image_is_its_own():
    partners = Partners(Pairs(torch.tensor([2, 0, 2]), torch.tensor([0, 1, 1]), torch.zeros(3)), 3)
    drawn = partners(torch.arange(3).repeat(50)).view(50, 3)
    assert [set(column.tolist()) for column in drawn.T] == [{1}, {1}, {0, 1}]


def test_accuracy_matches_clusters_to_classes_one_to_one():
    found = scores.agreement(torch.tensor([2, 2, 0, 0, 1, 1, 1]), torch.tensor([0, 0, 0, 0, 1, 1, -1]))
    assert found["accuracy"] == pytest.approx(4 / 6)


def test_all_labelled_faces_in_a_box_vote_and_an_empty_box_falls_back():
    means, labels = torch.tensor([[[1, 0], [1, 0.01], [1, 0.02], [-1.0, 0]]]), torch.tensor([[1.0, 1, 0, 0]])
    faces = Description(Gaussian(torch.tensor([[[1, 0.01], [0, 9]]]), torch.zeros(1, 2, 2)), torch.empty(0))
    vote = BoxVote(means, labels, faces)
    vote.heads[0] = (*vote.heads[0][:2], 0.5)
    assert vote(faces, otherwise=torch.full((1, 2), 0.7))[0].tolist() == pytest.approx([1 / 3, 0.7], abs=1e-3)


def test_labels_diffuse_within_their_own_group():
    torch.manual_seed(0)
    vectors = torch.eye(2).repeat(60, 1) + 0.05 * torch.randn(120, 2)
    shares = diffuse(vectors, torch.tensor([[1, math.nan], [0, 1]]))
    assert shares[::2, 0].min() > 0.9 and shares[1::2, 0].max() < 0.1 and shares[1::2, 1].min() > 0.9
