"""Three kinds of neighbourhood in AC-VAE's space, as pairs, and how pure they are. No image is its own neighbour."""

import torch
from torch import Tensor
from torch.nn import functional as F

from learn import boxes
from learn.alpha import alpha_for_size
from learn.boxes import Pairs
from learn.heads import Gaussian
from learn.neighbours import nearest_others

MOST_SAMPLED, REACHES_SAMPLED = 512, 25_000_000


def sample_reaches(gaussians: Gaussian, theta: float) -> tuple[Tensor, Tensor]:
    """Some images, and the reach from each of their boxes to every image."""
    rows = _sample(gaussians.mean)
    return rows, boxes.all_reaches(gaussians.at(rows), gaussians.mean, theta).scatter_(1, rows[:, None], torch.inf)


def in_boxes(gaussians: Gaussian, alpha: float, theta: float) -> Pairs:
    pairs = boxes.pairs_within(gaussians, gaussians.mean, alpha, theta)
    return pairs.where(pairs.boxes != pairs.points)


def nearest(means: Tensor, k: int) -> Pairs:
    """A pair's `reach` is its rank."""
    points = nearest_others(means, k).rows
    rows, ranks = torch.meshgrid(*(torch.arange(size, device=means.device) for size in points.shape), indexing="ij")
    return Pairs(rows.flatten(), points.flatten(), ranks.flatten().float())


def within_distance(means: Tensor, mean_size: float) -> Pairs:
    """All pairs under one cosine distance, which gives about this mean size."""
    unit, found = F.normalize(means, dim=-1), []

    def distances(rows: Tensor) -> Tensor:
        return (1 - unit[rows] @ unit.T).scatter_(1, rows[:, None], torch.inf)

    limit = alpha_for_size(distances(_sample(means)), mean_size)
    for rows in torch.arange(len(unit), device=unit.device).split(1 + REACHES_SAMPLED // len(unit)):
        row, points = ((block := distances(rows)) <= limit).nonzero().T
        found.append(Pairs(rows[row], points, block[row, points]))
    return Pairs(*map(torch.cat, zip(*found, strict=True)))


def closest(pairs: Pairs, count: int) -> Pairs:
    return pairs.where(pairs.reach.topk(min(count, len(pairs.reach)), largest=False, sorted=False).indices)


def describe(pairs: Pairs, classes: Tensor) -> dict[str, float]:
    """`classes` are -1 where unknown. Purity is over the images with a neighbour, so read it with the coverage."""
    rows, points = pairs.boxes.cpu(), pairs.points.cpu()
    facts = {"mean_size": len(rows) / len(classes), "coverage": len(rows.unique()) / len(classes)}
    is_known = (classes[rows] >= 0) & (classes[points] >= 0)
    if not is_known.any():
        return facts
    rows, agrees = rows[is_known], (classes[rows] == classes[points])[is_known].double()
    per_image = (rows.bincount(agrees) / rows.bincount()).nanmean()
    return facts | {"purity": per_image.item(), "pair_purity": agrees.mean().item()}


def curves(rows: Tensor, reaches: Tensor, alphas: Tensor, classes: Tensor) -> list[dict[str, float]]:
    """Mean size, coverage and purity per image at each alpha, from a sample of the boxes."""
    bins, own = torch.bucketize(reaches.cpu(), alphas), classes[rows.cpu(), None]

    def count(chosen: Tensor) -> Tensor:
        counts = torch.zeros(len(rows), len(alphas) + 1).scatter_add_(1, bins, chosen.float().expand_as(bins))
        return counts[:, :-1].cumsum(1)

    is_known, sizes = (own >= 0) & (classes >= 0), count(torch.tensor(True))
    purity = (count(is_known & (own == classes)) / count(is_known)).nanmean(0)
    columns = {"alpha": alphas, "mean_size": sizes.mean(0), "coverage": (sizes > 0).float().mean(0), "purity": purity}
    return [{name: float(column[row]) for name, column in columns.items()} for row in range(len(alphas))]


def _sample(means: Tensor) -> Tensor:
    order = torch.randperm(len(means), generator=torch.Generator().manual_seed(0))
    return order[: max(64, min(MOST_SAMPLED, REACHES_SAMPLED // len(means)))].to(means.device)
