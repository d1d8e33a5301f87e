"""Generated embeddings, and the slow, obvious searches that ours are checked and timed against."""

import torch
from torch.nn import functional as F

from learn import boxes
from learn.heads import Gaussian


def unit_vectors(heads, count, device, seed):
    """[heads, count, 128]. Like a Gaussian head's means, they come from a layer of 64 and a bias."""
    layer = torch.randn(heads, 65, 128, generator=torch.Generator().manual_seed(0)).to(device)
    random = torch.Generator(device).manual_seed(seed)
    each = (torch.randn(count, 65, generator=random, device=device) @ own for own in layer)
    return torch.stack([F.normalize(vectors, dim=-1) for vectors in each])


def nearest_by_cdist(queries, references, k, at_once=8192):
    def of_head(own, others):
        return torch.cat([torch.cdist(part, others).topk(k, largest=False).indices for part in own.split(at_once)])

    return torch.stack(list(map(of_head, queries, references)))


def excess_distance(queries, references, ours, theirs):
    """How much further, at worst and in float64, our neighbour of each rank is than theirs."""

    def distances(rows):
        heads = torch.arange(len(rows), device=rows.device)[:, None, None]
        return (references[heads, rows].double() - queries[:, :, None].double()).square().sum(-1).sort().values

    return float((distances(ours) - distances(theirs)).max())


def gaussians(count, dimensions, device):
    """Groups of about fifty, each spread over a few directions as images are."""
    torch.manual_seed(0)
    hidden = torch.randn(count // 50, 32)[torch.randint(count // 50, (count,))] + 0.6 * torch.randn(count, 32)
    means = hidden @ torch.randn(32, dimensions) / 32**0.5
    return Gaussian(means.to(device), 0.3 * torch.randn(count, dimensions).to(device))


def pairs_by_comparing_all(some, points, alpha, theta):
    """In blocks that fit the cache, or keep a GPU busy."""
    side, found = (1024 if points.is_cuda else 32), []
    needed = points.shape[1] - boxes.excused_axes(points, theta)
    for start in range(0, len(some.mean), side):
        block = some.at(slice(start, start + side))
        means, halves = block.mean[:, None], alpha * block.deviation[:, None]
        if needed == points.shape[1]:
            parts = [((part - means).abs_().sub_(halves)).amax(-1) <= 0 for part in points.split(side)]
        else:
            parts = [((part - means).abs_() <= halves).sum(-1) >= needed for part in points.split(side)]
        rows, columns = torch.cat(parts, dim=1).nonzero().T
        found.append((start + rows) * len(points) + columns)
    return torch.cat(found)
