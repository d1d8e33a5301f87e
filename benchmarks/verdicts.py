"""What 2,000 verdicts do, after the standard run: python -m benchmarks.verdicts WS CELEBA [--seeds N] [--tuning]

Each verdict is the hidden label of one attribute of one unlabelled CelebA face. With --tuning, verdicts come from
images 5,001 to 9,000 and the model is scored on 1,628 to 5,000; otherwise from all, and on the test faces.
The workspace must have no verdicts, and has none afterwards.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl
import torch

from apps.pipeline import Pipeline
from apps.review.session import open_desk
from benchmarks.hidden import ALL, SCORING, TUNING, hidden_faces
from curate import tables
from curate.progress import console
from curate.stage import Job
from learn import metrics
from learn.model import Model

VERDICTS = 2000


def worth_of_cells(desk, order, seed):
    """[faces, attributes]: the higher, the sooner a cell is asked about."""
    soft = np.stack([desk.soft(name) for name in desk.attributes], axis=1)
    if order == "random":
        return np.random.default_rng(seed).random(soft.shape)
    if order == "least certain":
        return -abs(soft - 0.5)
    worth = np.zeros_like(soft)
    for column, name in enumerate(desk.attributes):
        rows, worth[rows, column] = desk.queue(name, desk.pool_size)
    return worth


def give_verdicts(desk, known, order, seed):
    """Returns how many wrong labels they correct."""
    known = known.join(desk.faces.head(desk.pool_size).select("face_id").with_row_index("row"), on="face_id").sort(
        "row"
    )
    rows, (truth, _) = known["row"].cast(pl.Int64).to_numpy(), tables.unpack_labels(known)
    worth = worth_of_cells(desk, order, seed)[rows]
    faces, columns = np.unravel_index(np.argsort(-worth, axis=None, kind="stable")[:VERDICTS], worth.shape)
    corrected = 0
    for column, name in enumerate(desk.attributes):
        for value in (False, True):
            chosen = rows[faces[(columns == column) & (truth[faces, columns] == value)]]
            corrected += int(((desk.soft(name)[chosen] > 0.5) != value).sum())
            desk.label(chosen, name, value)
    return corrected


def model_scores(pipeline, faces):
    folder = pipeline.run("finetune")["finetune"].folder
    model = Model.load(folder / "model.safetensors", torch.device("cpu"))
    predicted = model.probabilities(Job(pipeline.workspace, folder, folder), faces).numpy()
    return metrics.means(metrics.score(predicted, *tables.unpack_labels(faces)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace")
    parser.add_argument("celeba", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--orders", nargs="+", default=["none", "random", "least certain", "queue"])
    parser.add_argument("--set", action="append", default=[])
    given = parser.parse_args()
    console.quiet = True
    rows = []
    for seed in range(given.seeds):
        pipeline = Pipeline(given.workspace, [*given.set, f"seed={seed}"])
        if pipeline.workspace.verdicts_file.exists():
            parser.error("this workspace has verdicts")
        results = pipeline.run("label")
        known = hidden_faces(results, given.celeba, SCORING if given.tuning else ALL)
        scored = hidden_faces(results, given.celeba, TUNING)
        if not given.tuning:
            scored = tables.read(results["split"].folder / "test.parquet")
        for order in given.orders:
            try:
                with open_desk(pipeline) as desk:
                    corrected = 0 if order == "none" else give_verdicts(desk, known, order, seed)
                rows.append({"order": order, "corrected": corrected, **model_scores(pipeline, scored)})
            finally:
                pipeline.workspace.verdicts_file.unlink(missing_ok=True)
            print(f"seed {seed}:", rows[-1], flush=True)
    by_order = pl.DataFrame(rows).group_by("order", maintain_order=True)
    with pl.Config(float_precision=4):
        print("mean", by_order.mean(), "standard deviation", by_order.agg(pl.all().std()), sep="\n")
