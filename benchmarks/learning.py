"""Training, labeling and prediction, each beside its peer; and the learning stages at two sizes."""

import shutil
import sys

import faiss
import torch

from benchmarks import embeddings, inputs, neighbourhoods, steps, timing
from benchmarks.commands import FACEWINNOW, PEERS, Cost, fresh_workspace, run, show
from curate.stage import Result
from learn.neighbours import Index

CPU = torch.device("cpu")
# The speed of a model does not depend on what it has learnt.
UNTRAINED = {"epochs": 1, "steps": 1}


def training(bench):
    for row in steps.measure(CPU, (32, 32), repeats=1):
        timing.show(*row)


def labeler(bench):
    for known in (1627, 16_277):
        _labeler(embeddings.unit_vectors(40, 4096, CPU, seed=2), embeddings.unit_vectors(40, known, CPU, seed=1))


def _labeler(queries, references, k=15):
    index, flats = Index(references, torch.ones(references.shape[:2], dtype=torch.bool)), []
    for own in references:
        flats.append(faiss.IndexFlatL2(own.shape[1]))
        flats[-1].add(own.numpy())
    found = {}

    def ours():
        found["ours"] = torch.cat([index.nearest(part, k).rows for part in queries.split(256, dim=1)], dim=1)

    def theirs():
        each = (flat.search(own.numpy(), k)[1] for flat, own in zip(flats, queries, strict=True))
        found["theirs"] = torch.stack(list(map(torch.from_numpy, each)))

    seconds = timing.median_seconds(ours), timing.median_seconds(theirs, 1)
    assert embeddings.excess_distance(queries[:, :500], references, *(rows[:, :500] for rows in found.values())) < 1e-5
    same = (found["ours"] == found["theirs"]).float().mean()
    timing.show(f"labeler, 4,096 x {references.shape[1]:,} x 40 heads; faiss", *seconds, f"{same:.3%} the same")


def boxes(bench):
    for count in (5000, 50_000):
        for row in neighbourhoods.measure(CPU, count, 512, compared=256):
            timing.show(*row)


def _workspace(bench, name, faces, **settings):
    """With CelebA's faces in place of the web's."""
    web = inputs.made(bench.out / f"faces-{faces}", inputs.write_sample, bench.data / "celeba", faces)
    labelled = inputs.made(bench.out / "labelled", inputs.write_labelled, bench.data / "celeba", 300)
    return fresh_workspace(
        bench.out / name, f"aligned:{web}", "split", labelled=str(labelled / "labels.csv"), **settings
    )


def predict(bench):
    """The default preset's model. The peer is timed on a tenth of the large input, and scaled up."""
    workspace = _workspace(bench, "model", 20, train=UNTRAINED, finetune={"soft": UNTRAINED, "true": UNTRAINED})
    run(FACEWINNOW, "finetune", workspace)
    model, costs = Result.newest(workspace / "stages/finetune").folder / "model.safetensors", {}
    for count in (1, 1000, 10_000):
        faces = inputs.made(bench.out / f"faces-{count}", inputs.write_sample, bench.data / "celeba", count)
        costs[count] = run(sys.executable, PEERS / "eager_predict.py", model, faces) if count <= 1000 else None
        theirs = costs[count] or Cost(costs[1].seconds + 10 * (costs[1000].seconds - costs[1].seconds), 0)
        if count != 1000:
            ours = run(FACEWINNOW, "predict", workspace, faces, "--aligned", "--out", bench.out / "predictions.csv")
            show("predict; eager float32", count, ours, theirs)


def stages(bench):
    """The `fast` preset on 1,000 and 10,000 unlabelled faces, and the commands that follow a run."""
    for count in (1000, 10_000):
        workspace = _workspace(bench, "stages", count, preset="fast")
        shutil.rmtree(workspace / "stages/split")
        for store in (*workspace.glob("store/labelled-*"), *workspace.glob("store/comparisons-*")):
            shutil.rmtree(store)
        for stage in ("split", "train", "label", "finetune", "baseline", "evaluate", "cluster"):
            show(stage, count, run(FACEWINNOW, stage, workspace))
        shutil.rmtree(bench.out / "export", ignore_errors=True)
        show("export", count, run(FACEWINNOW, "export", workspace, bench.out / "export"))
        for command in (["--help"], ["status", workspace], ["run", workspace]):
            timing.show(
                f"{command[0]}: {count:,}", timing.median_seconds(lambda command=command: run(FACEWINNOW, *command))
            )
