"""The z-score search beside comparing all pairs, which is timed on a share of the boxes and scaled up."""

import torch

from benchmarks import embeddings
from benchmarks.timing import seconds_of
from learn import boxes
from learn.alpha import alpha_for_size


def measure(device, count, dimensions, compared):
    gaussians = embeddings.gaussians(count, dimensions, device)
    for theta in (1, 0.95):
        yield _measure(gaussians, theta, compared)


def _measure(gaussians, theta, compared):
    points, found = gaussians.mean, {}
    alpha = alpha_for_size(boxes.all_reaches(gaussians.at(slice(32)), points, theta), 100)

    def ours():
        pairs = boxes.pairs_within(gaussians, points, alpha, theta)
        found["ours"] = (pairs.boxes * len(points) + pairs.points)[pairs.boxes < compared].cpu()

    def theirs():
        found["theirs"] = embeddings.pairs_by_comparing_all(gaussians.at(slice(compared)), points, alpha, theta).cpu()

    seconds = seconds_of(ours), seconds_of(theirs) * len(points) / compared
    # Dividing by the deviation or multiplying by it can round a pair on the very edge either way.
    differing = int((torch.cat(list(found.values())).unique(return_counts=True)[1] == 1).sum())
    assert differing <= 1 + len(found["theirs"]) // 50_000, differing
    return f"z-score search, {len(points):,} x {points.shape[1]}, theta {theta}", *seconds
