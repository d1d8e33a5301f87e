"""The `label` stage: soft labels for the unlabelled faces, and what explains them."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
import torch
from torch import Tensor

from curate import tables
from curate.labelled.roles import TRAIN, VALIDATION
from curate.stage import Job, Report
from curate.verdicts.decisions import Reviewed
from curate.verdicts.log import Verdicts
from learn.device import pick_device
from learn.faces import Faces, load_faces
from learn.labeler import NEIGHBOURS_KEPT, Labeler
from learn.model import load_teacher
from learn.settings import LabelSettings

MOST_ON_THE_MAP = 2000


def label(
    job: Job,
    teacher: Path,
    labelled: Path,
    unlabelled: Path,
    verdicts: Verdicts,
    places: Sequence[Path],
    settings: LabelSettings,
    device: str,
) -> Report:
    model, reviewed = load_teacher(teacher, pick_device(device)), Reviewed(verdicts, places)
    given, pool = tables.read(labelled), tables.read(unlabelled)
    training, validation = (reviewed.corrected(given.filter(role=role)) for role in (TRAIN, VALIDATION))
    judged = reviewed.as_true_labels(pool, model.attributes)

    def loaded(table: pl.DataFrame) -> Faces:
        return load_faces(job, table, model.backbone, model.is_frozen)

    labeler = Labeler(model, loaded(training), held_back := loaded(validation), settings, loaded(judged))
    soft, outliers = _label_all(labeler, loaded(pool), pool["face_id"], job.folder)
    pool = pool.with_columns(tables.pack_labels(soft.numpy(), model.attributes), outlier=outliers.numpy())
    tables.write(pool, job.folder / "labels.parquet")
    # With a `reason`, a forgotten face keeps its row, so the neighbours' row numbers stay right.
    references = pl.concat([training.drop("role"), judged], how="diagonal").with_columns(reason=pl.lit(None, pl.String))
    tables.write(references, job.folder / "references.parquet")
    opinions = torch.cat([labeler.second_opinions, *(labeler(tokens).probabilities for tokens in held_back.batches())])
    checked = pl.concat(given.filter(role=role) for role in (TRAIN, VALIDATION))
    predicted = tables.pack_labels(opinions.numpy(), model.attributes).alias("predicted")
    tables.write(checked.with_columns(predicted), job.folder / "checked.parquet")

    sure = ((soft - 0.5).abs() > 0.4).float().mean().nan_to_num()
    notes = [
        f"{soft.numel():,} soft labels; {sure:.0%} are below 0.1 or above 0.9.",
        f"{int((outliers > 0.5).sum()):,} faces are unlike the labelled ones, with an outlier score above 0.5.",
    ]
    if len(judged):
        notes.append(f"{len(judged):,} faces with verdicts have joined the references.")
    return Report("faces", len(pool), notes=notes)


def _label_all(labeler: Labeler, faces: Faces, ids: pl.Series, folder: Path) -> tuple[Tensor, Tensor]:
    """The neighbours are ten times the size of the labels, so they go straight to their file."""
    attributes, references = labeler.labels.shape
    soft, outliers, done = torch.empty(len(faces), attributes), torch.empty(len(faces)), 0
    every, points = 1 + len(faces) // MOST_ON_THE_MAP, [torch.empty(0, attributes, 2)]
    shape = (attributes, min(NEIGHBOURS_KEPT, references))
    schema: tables.Schema = {
        "face_id": pl.String,
        "rows": pl.Array(pl.Int32, shape),
        "distances": pl.Array(pl.Float32, shape),
    }
    with pq.ParquetWriter(folder / "neighbours.parquet", pl.DataFrame(schema=schema).to_arrow().schema) as writer:
        for labelling in faces.map(labeler, "Labelling"):
            part = slice(done, done := done + len(labelling.outliers))
            soft[part], outliers[part] = labelling.probabilities, labelling.outliers
            points.append(labelling.points.transpose(0, 1)[-part.start % every :: every].clone())
            rows, distances = (column.transpose(0, 1).numpy() for column in labelling.neighbours)
            batch = pl.DataFrame({"face_id": ids[part], "rows": rows, "distances": distances})
            writer.write_table(batch.cast(pl.Schema(schema)).to_arrow())
    tables.write(pl.DataFrame({"face_id": ids[::every], "points": torch.cat(points).numpy()}), folder / "map.parquet")
    return soft, outliers
