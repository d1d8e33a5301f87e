"""The stages of a compared run: a method's own step, tuning on the true labels, and the score."""

from importlib import import_module
from pathlib import Path

import polars as pl
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from curate import tables
from curate.errors import UserError
from curate.labelled.roles import TRAIN, VALIDATION
from curate.stage import Job, Report
from learn import metrics
from learn.backbone import Backbone
from learn.device import pick_device
from learn.faces import Faces, load_faces
from learn.fit import Trainer
from learn.rivals.student import Lesson, Student, some
from learn.settings import BackboneSettings, Schedule, StoppingSchedule

WEIGHTS = "student.safetensors"
FEWEST_UNLABELLED = 10


def pretrain(
    job: Job,
    method: str,
    start: Path | None,
    labelled: Path,
    pool: Path,
    backbone: BackboneSettings,
    schedule: Schedule,
    seed: int,
    device: str,
) -> Report:
    """`method` names a module of this package."""
    training, unlabelled = tables.read(labelled).filter(role=TRAIN), tables.read(pool)
    if len(unlabelled) < FEWEST_UNLABELLED:
        raise UserError(f"{len(unlabelled)} unlabelled faces are too few to compare methods on. Add a source.")
    student = _student(job, training, backbone, start, seed, device)

    def trainer(name: str, own: Schedule) -> Trainer:
        return Trainer(student, own, seed, job.scratch / f"{name}.safetensors")

    faces = [_faces(job, table, student, schedule) for table in (training, unlabelled)]
    import_module(f"{__package__}.{method}").teach(Lesson(student, faces[0], faces[1], schedule, trainer))
    _save(student, job)
    return Report("faces", len(unlabelled))


def tune(
    job: Job,
    start: Path | None,
    labelled: Path,
    mixed_with: Path | None,
    backbone: BackboneSettings,
    schedule: StoppingSchedule,
    seed: int,
    device: str,
) -> Report:
    """With `mixed_with`, each batch of true labels comes with one of those soft labels."""
    table = tables.read(labelled)
    student = _student(job, table.filter(role=TRAIN), backbone, start, seed, device)
    training, validation = (_faces(job, table.filter(role=role), student, schedule) for role in (TRAIN, VALIDATION))
    soft = _faces(job, tables.read(mixed_with), student, schedule) if mixed_with else None

    def loss(rows: Tensor) -> Tensor:
        return student.loss_on(training, rows) + (student.loss_on(soft, some(soft, len(rows))) if soft else 0)

    trainer = Trainer(student, schedule, seed, job.scratch / WEIGHTS)
    trainer.fit("Tuning", len(training), loss, lambda: student.validation_loss(validation))
    _save(student, job)
    return Report("faces", len(training))


def score(job: Job, weights: Path, test: Path, backbone: BackboneSettings, device: str) -> Report:
    table = tables.read(test)
    labels, attributes = tables.unpack_labels(table)
    student = _student(job, table, backbone, weights, 0, device)
    faces = load_faces(job, table, student.backbone, student.is_frozen)
    scores = metrics.score(student.logits_of(faces).sigmoid().numpy(), labels, attributes)
    tables.write(scores, job.folder / "scores.parquet")
    return Report("faces", len(table), metrics=metrics.means(scores))


def _student(
    job: Job, table: pl.DataFrame, backbone: BackboneSettings, start: Path | None, seed: int, device: str
) -> Student:
    torch.manual_seed(seed)
    student = Student(table["labels"].struct.fields, Backbone(backbone, pretrained=True)).to(pick_device(device))
    if start:
        student.load_state_dict(weights := load_file(start), strict=False)
        student.is_frozen = not any(name.startswith("backbone.") for name in weights)
    else:
        student.start_from(load_faces(job, table, student.backbone, frozen=True))
    return student


def _faces(job: Job, table: pl.DataFrame, student: Student, schedule: Schedule) -> Faces:
    frozen = student.is_frozen and not schedule.backbone_rate
    return load_faces(job, table, student.backbone, frozen, mirrored=True, views=schedule.views)


def _save(student: Student, job: Job) -> None:
    """A comparison has a hundred of these, so a frozen backbone is left out."""
    skipped = ("head.", "backbone.") if student.is_frozen else "head."
    weights = {name: t.cpu().contiguous() for name, t in student.state_dict().items() if not name.startswith(skipped)}
    save_file(weights, job.folder / WEIGHTS)
