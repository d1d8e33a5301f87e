"""The `evaluate` stage, the only one that reads the test faces' labels."""

from pathlib import Path

import polars as pl

from curate import tables
from curate.spreadsheet import write_csv
from curate.stage import Job, Report
from learn import metrics
from learn.classifier import Classifier
from learn.device import pick_device
from learn.faces import load_faces


def evaluate(job: Job, model: Path, test: Path, device: str) -> Report:
    classifier = Classifier.load(model, pick_device(device))
    table = tables.read(test)
    faces = load_faces(job, table, classifier.backbone, classifier.is_frozen)
    probabilities = classifier.logits_of(faces, "Testing").sigmoid().numpy()
    scores = metrics.score(probabilities, faces.labels.numpy(), classifier.attributes)
    write_csv(
        job.folder / "scores.csv", scores.columns, scores.with_columns(pl.col(metrics.METRICS).round(4)).iter_rows()
    )
    predicted = tables.pack_labels(probabilities, classifier.attributes)
    tables.write(table.select("face_id", "file", predicted), job.folder / "predictions.parquet")

    share = pl.col("positives") / pl.col("faces")
    majority = scores.select(pl.max_horizontal(share, 1 - share).fill_nan(None).mean()).item()
    notes = [f"Always giving the commoner answer would be {majority:.2%} accurate."] if majority else []
    notes.append(f"Scores for each attribute: {job.workspace.relative(job.folder / 'scores.csv')}")
    return Report("faces", len(table), notes=notes, metrics=metrics.means(scores))
