"""The `finetune` stage: a fresh network learns the soft labels, then the true ones."""

import json
from dataclasses import asdict
from pathlib import Path

import polars as pl
import torch
from torch import Tensor

from curate import tables
from curate.labelled.roles import TRAIN, VALIDATION
from curate.stage import Job, Report
from learn.backbone import Backbone
from learn.classifier import Classifier
from learn.device import pick_device
from learn.faces import Faces, load_faces
from learn.fit import History, Trainer
from learn.losses import cross_entropy
from learn.settings import FinetuneSettings


def finetune(job: Job, soft_labels: Path, labelled: Path, settings: FinetuneSettings, seed: int, device: str) -> Report:
    known, soft = tables.read(labelled), tables.read(soft_labels)
    training, validation = (known.filter(pl.col("role") == role) for role in (TRAIN, VALIDATION))
    torch.manual_seed(seed)
    backbone = Backbone(settings.backbone, pretrained=True)
    model = Classifier(tables.unpack_labels(known)[1], backbone).to(pick_device(device))
    model.start_from(load_faces(job, training, backbone, frozen=True))

    histories, notes = {}, []
    # Mirroring every web face would double the cost of the cached features.
    for name, table, schedule, views in (("soft", soft, settings.soft, 1), ("true", training, settings.true, 2)):
        if table.is_empty() or not schedule.epochs:
            continue
        frozen = model.is_frozen and not schedule.backbone_rate
        faces, held_back = (
            load_faces(job, table, backbone, frozen, views),
            load_faces(job, validation, backbone, frozen),
        )
        trainer = Trainer(model, schedule, seed, job.scratch / f"{name}.safetensors")
        history = _adapt(trainer, f"Learning the {name} labels", faces, held_back, views)
        histories[name] = asdict(history)
        notes.append(
            f"{len(table):,} faces with {name} labels: epoch {history.best_epoch} of {len(history.training)} "
            f"was best, with a validation loss of {min(history.validation):.4f}."
        )
    model.save(job.folder / "model.safetensors")
    (job.folder / "history.json").write_text(json.dumps(histories))
    return Report("faces", len(soft) + len(training), notes=notes)


def _adapt(trainer: Trainer, activity: str, faces: Faces, validation: Faces, views: int) -> History:
    model = trainer.model

    def loss(rows: Tensor) -> Tensor:
        logits = model.logits(faces.tokens(rows, view=int(torch.randint(views, ()))))
        return cross_entropy(logits, faces.labels[rows].to(logits.device))

    return trainer.fit(
        activity, len(faces), loss, lambda: cross_entropy(model.logits_of(validation), validation.labels).item()
    )
