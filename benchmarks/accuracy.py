"""What each part adds, after the standard run: python -m benchmarks.accuracy WS CELEBA

Soft labels are scored on the hidden labels of images 5,001 to 9,000, and models on the test faces.
"""

import sys
from pathlib import Path

import polars as pl

from apps.pipeline import Pipeline
from curate import tables
from curate.labelled.layout import LabelledSet
from curate.labelled.table import read_label_table
from curate.progress import console
from learn import metrics

ARMS = {
    "as it is": [],
    "the paper's rule, k = 1": ["label.method=paper", "label.k=1"],
    "without soft labels": ["finetune.soft.epochs=0", "finetune.true.epochs=20", "finetune.true.rate=2e-3"],
}


def soft_label_scores(results, truth):
    names = tables.read(results["split"].folder / "faces.parquet").select("face_id", "file")
    labelled = tables.read(results["label"].folder / "labels.parquet").join(names, on="face_id")
    scored = labelled.filter(pl.col("file").str.head(6).cast(int).is_between(5001, 9000))
    soft, attributes = tables.unpack_labels(scored)
    rows = {file: row for row, file in enumerate(truth.files)}
    return metrics.means(metrics.score(soft, truth.labels[[rows[file] for file in scored["file"]]], attributes))


def line(scores):
    return ", ".join(f"{name} {value:.4f}" for name, value in scores.items())


if __name__ == "__main__":
    console.quiet = True
    truth = read_label_table(LabelledSet(Path(sys.argv[2])).table)
    for arm, overrides in ARMS.items():
        results = Pipeline(sys.argv[1], overrides).run()
        print(f"{arm}\n  soft labels: {line(soft_label_scores(results, truth))}")
        print(f"  model: {line(results['evaluate'].report.metrics)}", flush=True)
