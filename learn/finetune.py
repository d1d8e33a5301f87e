"""The `finetune` stage: a fresh network learns the soft labels, then the true ones. `baseline` has only the latter."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

import polars as pl
import torch

from curate import tables
from curate.labelled.roles import TRAIN, VALIDATION
from curate.stage import Job, Report
from curate.verdicts.decisions import Reviewed
from curate.verdicts.log import Verdicts
from learn.backbone import Backbone
from learn.classifier import Classifier
from learn.device import pick_device
from learn.faces import load_faces
from learn.fit import Trainer
from learn.model import Model, load_teacher
from learn.settings import FinetuneSettings, TargetSettings
from learn.targets import soft_targets

JUDGED = "judged"


def finetune(
    job: Job,
    soft_labels: Path,
    labelled: Path,
    teacher: Path | None,
    verdicts: Verdicts,
    places: Sequence[Path],
    targets: TargetSettings,
    settings: FinetuneSettings,
    seed: int,
    device: str,
) -> Report:
    pool, reviewed = tables.read(soft_labels), Reviewed(verdicts, places)
    soft = soft_targets(pool, targets, reviewed.decisions(pool))
    tables.write(soft, job.folder / "targets.parquet")
    judged = reviewed.as_true_labels(pool, pool["labels"].struct.fields).with_columns(role=pl.lit(JUDGED))
    known = pl.concat([reviewed.corrected(tables.read(labelled)), judged], how="diagonal")
    report = _train(job, known, soft.filter(tables.IS_KEPT), teacher, settings, seed, device)
    report.dropped = tables.count_reasons(soft)
    return report


def baseline(
    job: Job, labelled: Path, teacher: Path | None, settings: FinetuneSettings, seed: int, device: str
) -> Report:
    return _train(job, tables.read(labelled), pl.DataFrame(), teacher, settings, seed, device)


def _train(
    job: Job,
    known: pl.DataFrame,
    soft: pl.DataFrame,
    teacher: Path | None,
    settings: FinetuneSettings,
    seed: int,
    device: str,
) -> Report:
    training, validation = (known.filter(pl.col("role") == role) for role in (TRAIN, VALIDATION))
    true = known.filter(pl.col("role") != VALIDATION)
    torch.manual_seed(seed)
    backbone = Backbone(settings.backbone, pretrained=True)
    student = Classifier(tables.unpack_labels(known)[1], backbone).to(pick_device(device))
    student.start_from(labelled := load_faces(job, training, backbone, frozen=True))

    histories, notes = {}, []
    steps = {"probe": (training, settings.probe), "soft": (soft, settings.soft), "true": (true, settings.true)}
    for name, (table, schedule) in steps.items():
        if table.is_empty() or not schedule.epochs:
            continue
        frozen = student.is_frozen and not schedule.backbone_rate
        mirrored = name == "true"  # Mirroring every web face would double the cost of the cached features.
        faces = load_faces(job, table, backbone, frozen, mirrored, schedule.views)
        trainer = Trainer(student, schedule, seed, job.scratch / f"{name}.safetensors")
        validate = partial(student.validation_loss, load_faces(job, validation, backbone, frozen))
        history = trainer.fit(
            f"Step `{name}`", len(faces), partial(student.loss_on, faces, views=1 + mirrored), validate
        )
        histories[name] = asdict(history)
        notes.append(
            f"Step `{name}`, {len(table):,} faces: epoch {history.best_epoch} of {len(history.training)} "
            f"was best, with a validation loss of {min(history.validation):.4f}."
        )
    members = [student, load_teacher(teacher, pick_device(device)).as_classifier()] if teacher else [student]
    for member in members:
        member.favour_rare_answers(labelled.base_rates, settings.balance)
    Model(members).save(job.folder / "model.safetensors")
    (job.folder / "history.json").write_text(json.dumps(histories))
    return Report("faces", len(soft) + len(training), notes=notes)
