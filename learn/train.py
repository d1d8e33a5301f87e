"""The `train` stage, which learns the teacher."""

import json
from dataclasses import asdict
from pathlib import Path

import polars as pl
import torch
from torch import Tensor

from curate import tables
from curate.labelled.roles import TRAIN
from curate.stage import Job, Report
from learn.backbone import Backbone
from learn.device import pick_device
from learn.faces import load_faces
from learn.fit import Trainer
from learn.model import Model
from learn.settings import TrainSettings
from learn.vcl import Teacher, blind_readout


def train(job: Job, labelled: Path, settings: TrainSettings, seed: int, device: str) -> Report:
    table = tables.read(labelled).filter(pl.col("role") == TRAIN)
    torch.manual_seed(seed)
    backbone = Backbone(settings.backbone, pretrained=True)
    teacher = Teacher(tables.unpack_labels(table)[1], backbone, settings.dimensions).to(pick_device(device))
    faces = load_faces(job, table, backbone, not settings.backbone_rate, mirrored=True, views=settings.views)
    teacher.start_from(faces)

    def loss(rows: Tensor) -> Tensor:
        return teacher.loss(faces.two_views(rows), faces.labels[rows], blind_readout(rows), settings)

    history = Trainer(teacher, settings, seed, job.scratch / "vcl.safetensors").fit("Training", len(faces), loss)
    Model([teacher]).save(job.folder / "teacher.safetensors")
    (job.folder / "history.json").write_text(json.dumps({"vcl": asdict(history)}))
    note = f"{len(teacher.attributes)} Gaussian heads on {settings.backbone.name}, {history.step:,} steps."
    return Report("faces", len(faces), notes=[note])
