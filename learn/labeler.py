"""Weighted pseudo-labelling (Algorithm 2), and the `label` stage that runs it."""

from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
import torch
from torch import Tensor

from curate import tables
from curate.labelled.roles import TRAIN, VALIDATION
from curate.progress import progress
from curate.stage import Job, Report
from learn.calibration import Calibration
from learn.device import pick_device
from learn.faces import Faces, load_faces
from learn.neighbours import Neighbours, nearest, weighted_vote
from learn.settings import LabelSettings
from learn.vcl import Teacher

NEIGHBOURS_KEPT = 5


class Labeler:
    def __init__(self, teacher: Teacher, references: Faces, validation: Faces, settings: LabelSettings) -> None:
        self.teacher, self.settings = teacher, settings
        self.references = torch.cat([teacher.describe(tokens)[0] for tokens in references.batches()], dim=1)
        self.labels = references.labels.T.to(self.references.device)
        self.calibration = None
        if settings.method == "calibrated":
            votes, logits, _ = zip(*map(self._evidence, validation.batches()), strict=True)
            self.calibration = Calibration(torch.cat(votes, dim=1), torch.cat(logits, dim=1), validation.labels.T)

    def __call__(self, tokens: Tensor) -> tuple[Tensor, Neighbours]:
        """Probabilities [faces, attributes], and the neighbours that explain them."""
        votes, logits, neighbours = self._evidence(tokens)
        soft = self.calibration(votes, logits) if self.calibration else (votes + 1) / 2
        return (soft.round() if self.settings.hard else soft).T, neighbours

    def _evidence(self, tokens: Tensor) -> tuple[Tensor, Tensor, Neighbours]:
        embeddings, logits = self.teacher.describe(tokens)
        neighbours = nearest(embeddings, self.references, ~self.labels.isnan(), self.settings.k)
        return weighted_vote(neighbours, self.labels), logits, neighbours


def label(job: Job, teacher: Path, labelled: Path, unlabelled: Path, settings: LabelSettings, device: str) -> Report:
    model = Teacher.load(teacher, pick_device(device))
    known, pool = tables.read(labelled), tables.read(unlabelled)
    training, held_back = (known.filter(pl.col("role") == role) for role in (TRAIN, VALIDATION))
    references, validation, faces = (
        load_faces(job, table, model.backbone, model.is_frozen) for table in (training, held_back, pool)
    )
    labeler = Labeler(model, references, validation, settings)
    soft = torch.empty(len(pool), len(model.attributes))
    done = 0
    shape = (len(model.attributes), min(settings.k, NEIGHBOURS_KEPT, len(training)))
    schema: tables.Schema = {
        "face_id": pl.String,
        "rows": pl.Array(pl.Int32, shape),
        "distances": pl.Array(pl.Float32, shape),
    }
    with (
        progress("Labelling", len(pool), "faces") as advance,
        pq.ParquetWriter(job.folder / "neighbours.parquet", pl.DataFrame(schema=schema).to_arrow().schema) as writer,
    ):
        for tokens in faces.batches():
            soft[done : done + len(tokens)], neighbours = labeler(tokens)
            rows, distances = (part[..., : shape[1]].transpose(0, 1).cpu().numpy() for part in neighbours)
            columns = {"face_id": pool["face_id"][done : done + len(tokens)], "rows": rows, "distances": distances}
            writer.write_table(pl.DataFrame(columns).cast(pl.Schema(schema)).to_arrow())
            done += len(tokens)
            advance(len(tokens))
    tables.write(training.drop("role"), job.folder / "references.parquet")
    tables.write(pool.with_columns(tables.pack_labels(soft.numpy(), model.attributes)), job.folder / "labels.parquet")
    sure = ((soft - 0.5).abs() > 0.4).float().mean().nan_to_num()
    return Report("faces", len(pool), notes=[f"{soft.numel():,} soft labels; {sure:.0%} are below 0.1 or above 0.9."])
