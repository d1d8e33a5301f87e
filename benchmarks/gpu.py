"""Checks a GPU against the CPU, and times it: python -m benchmarks.gpu

It generates its inputs, and needs only torch, torchvision, timm and numpy. `--small` runs the same code on any device.
"""

import copy
import sys

import torch

from benchmarks import embeddings, neighbourhoods, steps
from benchmarks.timing import median_seconds, seconds_of, show
from learn.device import pick_device
from learn.neighbours import Index
from learn.vcl import Teacher

FACES_AT_ONCE = 4096


def check_embeddings(device, backbone):
    torch.manual_seed(0)
    exact = Teacher(steps.ATTRIBUTES, steps.backbone_of(*backbone, grid=2), 128).eval()
    mixed, faces = copy.deepcopy(exact).to(device), torch.rand(16, 3, 128, 128)
    exact.backbone.use_float32()
    wanted = exact.describe(exact.backbone(faces)).embeddings
    error = float((mixed.describe(mixed.backbone(faces.to(device))).embeddings.cpu() - wanted).norm(dim=-1).max())
    print(f"Unit embeddings are within {error:.4f} of the CPU's in float32.")
    assert error < 0.05


def time_labeling(device, heads, faces, known, k):
    """The faces come in batches, as `label` has them. The peer is timed on two heads and scaled up."""
    references = embeddings.unit_vectors(heads, known, device, seed=1)
    queries = embeddings.unit_vectors(heads, faces, device, seed=2)
    index = Index(references, torch.ones(heads, known, dtype=torch.bool, device=device))

    def ours():
        return [index.nearest(part, k).rows for part in queries.split(FACES_AT_ONCE, dim=1)][-1].cpu()

    def theirs():
        return embeddings.nearest_by_cdist(queries[:2], references[:2], k).cpu()

    some = queries[:, :500]
    rows = index.nearest(some, k).rows, embeddings.nearest_by_cdist(some, references, k)
    excess = embeddings.excess_distance(some, references, *rows)
    assert excess < 1e-5
    note = f"{(rows[0] == rows[1]).float().mean():.2%} the same; no squared distance is {excess:.0e} further"
    work = f"labeling, {faces:,} x {known:,} x {heads} heads, k = {k}"
    show(work, median_seconds(ours), seconds_of(theirs) * heads / 2, note)


def main(small):
    device = pick_device()
    if device.type != "cuda" and not small:
        sys.exit("There is no CUDA device. `--small` checks the code on this one.")
    print(torch.cuda.get_device_name() if device.type == "cuda" else device, f"with torch {torch.__version__}")
    backbones = {"a tiny ViT": ("test_vit", 32)} if small else steps.BACKBONES
    check_embeddings(device, list(backbones.values())[-1])
    for row in steps.measure(device, (4, 4) if small else (128, 64), 1 if small else 32, backbones):
        show(*row)
    for sizes in [(3, 300, 700)] if small else [(40, 392_000, 1627), (40, 392_000, 162_770)]:
        for k in (1, 15):
            time_labeling(device, *sizes, k)
    for row in neighbourhoods.measure(device, *((1000, 64, 100) if small else (50_000, 512, 5120))):
        show(*row)


if __name__ == "__main__":
    main(small="--small" in sys.argv)
