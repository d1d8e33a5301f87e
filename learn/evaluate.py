"""Scores the models on the test faces. Nothing else reads their labels."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from curate import tables
from curate.spreadsheet import write_csv
from curate.stage import Job
from learn import metrics
from learn.device import pick_device
from learn.model import Model


@dataclass(frozen=True)
class Evaluation:
    """Each array is [faces, attributes]."""

    attributes: list[str]
    labels: NDArray[np.float32]
    predicted: NDArray[np.float32]
    baseline: NDArray[np.float32]

    @cached_property
    def scores(self) -> pl.DataFrame:
        return metrics.score(self.predicted, self.labels, self.attributes)

    @cached_property
    def baseline_scores(self) -> pl.DataFrame:
        return metrics.score(self.baseline, self.labels, self.attributes)


def evaluate(job: Job, model: Path, baseline: Path, test: Path, device: str) -> Evaluation:
    table = tables.read(test)
    labels, attributes = tables.unpack_labels(table)
    predicted, plain = (
        Model.load(path, pick_device(device)).probabilities(job, table, "Testing").numpy() for path in (model, baseline)
    )
    tested = Evaluation(attributes, labels, predicted, plain)
    scores = tested.scores.with_columns(tested.baseline_scores.select(pl.col(metrics.METRICS).name.prefix("baseline_")))
    write_csv(job.folder / "scores.csv", scores.columns, scores.with_columns(pl.col(pl.Float64).round(4)).iter_rows())
    columns = tables.pack_labels(predicted, attributes), tables.pack_labels(plain, attributes).alias("baseline")
    tables.write(table.select("face_id", "file", *columns), job.folder / "predictions.parquet")
    return tested
