import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from learn import alpha, boxes
from learn.clustering import neighbourhoods
from learn.heads import Gaussian
from learn.neighbours import Index, nearest_others


@given(st.integers(1, 200), st.integers(1, 40), st.floats(0.1, 4), st.sampled_from([1, 0.95, 0.8, 0.5]), st.booleans())
def test_the_search_finds_exactly_what_comparing_all_pairs_does(count, dimensions, size, theta, has_ties):
    torch.manual_seed(count)
    means = torch.randn(count, dimensions) * torch.rand(count, 1)
    gaussians = Gaussian(means.round() if has_ties else means, torch.randn(count, dimensions) / 2)
    inside = (gaussians.mean[:, None] - gaussians.mean).abs() / gaussians.deviation[:, None] <= size
    expected = (inside.sum(-1) >= max(1, theta * dimensions - 1e-6)).nonzero().tolist()
    with pytest.MonkeyPatch.context() as patched:
        patched.setitem(boxes.BLOCK, "cpu", 70)
        found = boxes.pairs_within(gaussians, gaussians.mean, size, theta)
    assert sorted(torch.stack(found[:2], dim=1).tolist()) == expected


def test_a_wide_box_holds_a_narrow_ones_mean_and_not_the_reverse():
    gaussians = Gaussian(torch.tensor([[0.0], [1.0]]), torch.tensor([[2.0], [-2.0]]))
    assert [part.tolist() for part in neighbourhoods.in_boxes(gaussians, 1, 1)[:2]] == [[0], [1]]


def test_alpha_is_on_the_plateau_or_else_where_nearly_all_have_a_neighbour():
    torch.manual_seed(0)
    apart = torch.cat([0.3 + 0.2 * torch.rand(50, 10), 1.5 + torch.rand(50, 990)], dim=1)
    assert alpha.choose_alpha(apart) == (pytest.approx(0.53, abs=0.04), "the mean size stops growing")
    chosen = alpha.choose_alpha(smooth := 2 * torch.rand(200, 1000) ** 0.25)
    assert "95%" in chosen.rule and (smooth.amin(1) <= chosen.value).float().mean() == pytest.approx(0.95, abs=0.01)


def test_purity_per_image_and_per_pair_and_coverage():
    pairs = boxes.Pairs(torch.tensor([0, 0, 0, 3]), torch.tensor([1, 2, 3, 4]), torch.zeros(4))
    facts = neighbourhoods.describe(pairs, torch.tensor([0, 0, 1, 1, 1]))
    assert facts == pytest.approx({"mean_size": 0.8, "coverage": 0.4, "purity": (1 / 3 + 1) / 2, "pair_purity": 0.5})


@given(st.integers(1, 700), st.integers(2, 20), st.integers(1, 30), st.floats(0, 1))
def test_the_index_finds_the_nearest_known_references(count, dimensions, k, share_known):
    torch.manual_seed(count)
    queries, references = (torch.nn.functional.normalize(torch.randn(2, n, dimensions), dim=-1) for n in (9, count))
    known = torch.rand(2, count) < share_known
    distances = torch.cdist(queries, references).square().where(known[:, None], torch.inf)
    found, expected = Index(references, known).nearest(queries, k), distances.sort().values[..., :k]
    torch.testing.assert_close(found.distances, expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(
        distances.gather(2, found.rows).where(expected.isfinite(), torch.inf), expected, atol=1e-4, rtol=0
    )


def test_equal_vectors_are_each_others_neighbours_but_not_their_own():
    rows = nearest_others(torch.ones(5, 3), 4).rows
    assert [sorted({*own.tolist(), row}) for row, own in enumerate(rows)] == [list(range(5))] * 5
