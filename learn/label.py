"""The `label` stage: soft labels for the unlabelled faces, and what explains them."""

from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
import torch

from curate import tables
from curate.labelled.roles import TRAIN, VALIDATION
from curate.progress import progress
from curate.stage import Job, Report
from learn.device import pick_device
from learn.faces import Faces, load_faces
from learn.labeler import NEIGHBOURS_KEPT, Labeler
from learn.settings import LabelSettings
from learn.vcl import Teacher


def label(job: Job, teacher: Path, labelled: Path, unlabelled: Path, settings: LabelSettings, device: str) -> Report:
    model = Teacher.load(teacher, pick_device(device))
    known, pool = tables.read(labelled), tables.read(unlabelled)
    training, held_back = (known.filter(pl.col("role") == role) for role in (TRAIN, VALIDATION))
    references, validation, faces = (
        load_faces(job, table, model.backbone, model.is_frozen) for table in (training, held_back, pool)
    )
    labeler = Labeler(model, references, validation, settings)
    soft, outliers = _label_all(labeler, faces, pool["face_id"], job.folder / "neighbours.parquet")
    tables.write(training.drop("role"), job.folder / "references.parquet")
    pool = pool.with_columns(tables.pack_labels(soft.numpy(), model.attributes), outlier=outliers.numpy())
    tables.write(pool, job.folder / "labels.parquet")

    sure = ((soft - 0.5).abs() > 0.4).float().mean().nan_to_num()
    notes = [
        f"{soft.numel():,} soft labels; {sure:.0%} are below 0.1 or above 0.9.",
        f"{int((outliers > 0.5).sum()):,} faces are unlike the labelled ones, with an outlier score above 0.5.",
    ]
    return Report("faces", len(pool), notes=notes)


def _label_all(labeler: Labeler, faces: Faces, ids: pl.Series, explanations: Path) -> tuple[torch.Tensor, torch.Tensor]:
    """The neighbours are ten times the size of the labels, so they go straight to their file."""
    attributes, references = labeler.labels.shape
    soft, outliers, done = torch.empty(len(faces), attributes), torch.empty(len(faces)), 0
    shape = (attributes, min(NEIGHBOURS_KEPT, references))
    schema: tables.Schema = {
        "face_id": pl.String,
        "rows": pl.Array(pl.Int32, shape),
        "distances": pl.Array(pl.Float32, shape),
    }
    with (
        progress("Labelling", len(faces), "faces") as advance,
        pq.ParquetWriter(explanations, pl.DataFrame(schema=schema).to_arrow().schema) as writer,
    ):
        for tokens in faces.batches():
            part = slice(done, done := done + len(tokens))
            soft[part], outliers[part], neighbours, _ = labeler(tokens)
            rows, distances = (column.transpose(0, 1).cpu().numpy() for column in neighbours)
            batch = pl.DataFrame({"face_id": ids[part], "rows": rows, "distances": distances})
            writer.write_table(batch.cast(pl.Schema(schema)).to_arrow())
            advance(len(tokens))
    return soft, outliers
