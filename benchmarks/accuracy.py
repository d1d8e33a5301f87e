"""The three arms, after the standard run: python -m benchmarks.accuracy WS CELEBA [--seeds N] [--set KEY=VALUE]

Soft labels are scored on the hidden labels of images 5,001 to 9,000, and models on the test faces.
"""

import argparse
from pathlib import Path

import polars as pl

from apps.pipeline import Pipeline
from benchmarks.hidden import SCORING, hidden_faces
from curate import tables
from curate.progress import console
from learn import metrics


def scores(probabilities, labels, attributes):
    return metrics.means(metrics.score(probabilities, labels, attributes)) | metrics.trust(probabilities, labels)


def soft_label_scores(results, celeba):
    faces = hidden_faces(results, celeba, SCORING)
    soft = faces.select("face_id").join(
        tables.read(results["label"].folder / "labels.parquet"), on="face_id", maintain_order="left"
    )
    return scores(tables.unpack_labels(soft)[0], *tables.unpack_labels(faces))


def test_scores(results, column):
    predictions = tables.read(results["evaluate"].folder / "predictions.parquet")
    truth = tables.read(results["split"].folder / "test.parquet")
    return scores(tables.unpack_labels(predictions, column)[0], *tables.unpack_labels(truth))


def arms(workspace, celeba, overrides):
    everything = Pipeline(workspace, overrides).run()
    yield "soft labels", soft_label_scores(everything, celeba)
    yield "labels alone", test_scores(everything, "baseline")
    yield "with web and CelebA", test_scores(everything, "labels")
    yield "with web", test_scores(Pipeline(workspace, [*overrides, "split.use_unlabelled=false"]).run(), "labels")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace")
    parser.add_argument("celeba", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--set", action="append", default=[])
    given = parser.parse_args()
    console.quiet = True
    rows = []
    for seed in range(given.seeds):
        for arm, result in arms(given.workspace, given.celeba, [*given.set, f"seed={seed}"]):
            print(
                f"seed {seed}, {arm}:", ", ".join(f"{name} {value:.4f}" for name, value in result.items()), flush=True
            )
            rows.append({"arm": arm, **result})
    by_arm = pl.DataFrame(rows).group_by("arm", maintain_order=True)
    with pl.Config(float_precision=4):
        print("mean", by_arm.mean(), "standard deviation", by_arm.agg(pl.all().std()), sep="\n")
