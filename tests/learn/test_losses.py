"""Each batched loss against a slow, obvious version."""

import math
from itertools import product

import pytest
import torch
from torch.distributions import Normal, kl_divergence

from learn import losses
from learn.heads import AttributePooling, Gaussian, GaussianHeads

HEADS, BATCH, DIMENSIONS = 3, 5, 8


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def gaussian():
    return Gaussian(torch.randn(HEADS, BATCH, DIMENSIONS), torch.randn(HEADS, BATCH, DIMENSIONS))


def normal(distribution):
    return Normal(distribution.mean, distribution.log_variance.exp().sqrt())


def test_large_margin_cosine():
    embeddings, classes = torch.randn(HEADS, BATCH, DIMENSIONS), torch.randn(HEADS, DIMENSIONS, 2)
    labels = torch.randint(2, (HEADS, BATCH)).float()
    labels[0, 0] = math.nan
    fast = losses.large_margin_cosine(embeddings, classes, labels, scale=64, margin=0.35)
    assert fast[0, 0] == 0
    for head, face in list(product(range(HEADS), range(BATCH)))[1:]:
        cosines = [float(torch.cosine_similarity(embeddings[head, face], classes[head, :, c], dim=0)) for c in (0, 1)]
        true = int(labels[head, face])
        right, wrong = math.exp(64 * (cosines[true] - 0.35)), math.exp(64 * cosines[1 - true])
        assert fast[head, face] == pytest.approx(-math.log(right / (right + wrong)), abs=1e-4)


def test_divergence_between_views():
    p, q = gaussian(), gaussian()
    torch.testing.assert_close(losses.divergence(p, q), kl_divergence(normal(p), normal(q)).mean(-1))


def test_divergence_from_the_standard_normal():
    p = gaussian()
    torch.testing.assert_close(losses.divergence_from_normal(p), kl_divergence(normal(p), Normal(0, 1)).mean(-1))


def test_cross_entropy_leaves_out_unknown_labels():
    logits = torch.tensor([0.0, 2.0, -1.0], requires_grad=True)
    loss = losses.cross_entropy(logits, torch.tensor([1, 0.75, math.nan]))
    sure = 1 / (1 + math.exp(-2))
    assert loss.item() == pytest.approx((math.log(2) - 0.75 * math.log(sure) - 0.25 * math.log(1 - sure)) / 2)
    loss.backward()
    assert logits.grad[2] == 0


def test_samples_have_the_stated_variance():
    samples = Gaussian(torch.full((100_000,), 3.0), torch.full((100_000,), math.log(4))).sample()
    assert (samples.mean(), samples.var()) == pytest.approx((3, 4), rel=0.02)


def test_batched_heads_equal_one_network_for_each_attribute():
    heads, features = GaussianHeads(HEADS, 6, DIMENSIONS), torch.randn(HEADS, BATCH, 6)
    for head in range(HEADS):
        hidden = torch.nn.functional.gelu(features[head] @ heads.hidden.weight[head] + heads.hidden.bias[head])
        expected = hidden @ heads.output.weight[head] + heads.output.bias[head]
        torch.testing.assert_close(torch.cat(heads(features), dim=-1)[head], expected)


def test_each_attribute_can_look_at_its_own_place():
    pooling, tokens = AttributePooling(heads=2, tokens=4, channels=6).eval(), torch.randn(BATCH, 4, 6)
    pooling.place_bias.data[[3, 1], [0, 1]] = 5
    torch.testing.assert_close(pooling(tokens), torch.stack([tokens[:, 3], tokens[:, 1]]))
