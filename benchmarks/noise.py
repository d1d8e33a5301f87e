"""Soft labels of degraded faces and of non-faces: python -m benchmarks.noise WS DATA [tuning]

The degradations are Pillow's, and not those that the labeler calibrates on. A degraded face keeps its labels,
apart from Blurry. A non-face gets a random face's labels, so that only the base rates are calibrated for it.
"""

import io
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from sklearn.metrics import roc_auc_score

from apps.pipeline import Pipeline
from benchmarks.hidden import SCORING, TUNING, hidden_faces
from curate import images, tables
from curate.stage import Job
from learn import metrics
from learn.faces import as_batch, load_faces
from learn.labeler import Labeler
from learn.model import load_teacher

EACH = 100
CLEAN = 2000


def compressed(face):
    buffer = io.BytesIO()
    face.save(buffer, "JPEG", quality=7)
    return Image.open(buffer)


DEGRADATIONS = {
    "blurred": lambda face: face.filter(ImageFilter.GaussianBlur(2.5)),
    "compressed": compressed,
    "dark": lambda face: ImageEnhance.Brightness(face).enhance(0.3),
    "drawn": lambda face: ImageOps.posterize(face.filter(ImageFilter.ModeFilter(5)), 2),
}


def samples(job, teacher, faces, data):
    """For each kind, the tokens of its pictures and their labels."""

    def tokens(pictures):
        return torch.cat([teacher.backbone(part) for part in as_batch(pictures, "cpu").split(16)])

    labels, attributes = tables.unpack_labels(faces)
    clean = load_faces(job, faces.head(CLEAN), teacher.backbone, teacher.is_frozen)
    yield "clean", torch.cat(list(clean.batches())), labels[:CLEAN].copy()
    labels[:, attributes.index("Blurry")] = np.nan
    for number, (kind, degrade) in enumerate(DEGRADATIONS.items()):
        rows = slice(CLEAN + number * EACH, CLEAN + (number + 1) * EACH)
        crops = (images.load(job.workspace.root / crop).image for crop in faces["crop"][rows])
        yield kind, tokens([np.asarray(degrade(crop)) for crop in crops]), labels[rows]
    scenes = [ImageOps.fit(images.load(path).image, (128, 128)) for path in sorted(data.glob("photos/no_face/*"))]
    yield "non-faces", tokens(list(map(np.asarray, scenes))), labels[-len(scenes) :]


if __name__ == "__main__":
    pipeline, data = Pipeline(sys.argv[1]), Path(sys.argv[2])
    results = pipeline.require("label")
    job = Job(pipeline.workspace, results["label"].folder, results["label"].folder)
    teacher = load_teacher(results["train"].folder / "teacher.safetensors", torch.device("cpu"))
    known = tables.read(results["split"].folder / "labelled.parquet")
    references, validation = (
        load_faces(job, known.filter(role=role), teacher.backbone, teacher.is_frozen)
        for role in ("train", "validation")
    )
    labeler = Labeler(teacher, references, validation, pipeline.settings.label)
    faces = hidden_faces(results, data / "celeba", TUNING if "tuning" in sys.argv[3:] else SCORING)
    kinds = {}
    for kind, tokens, labels in samples(job, teacher, faces, data):
        labelling = labeler(tokens)
        kinds[kind] = labelling.probabilities.numpy(), labelling.outliers.numpy(), labels
    kinds["all together"] = tuple(map(np.concatenate, zip(*kinds.values(), strict=True)))
    for kind, (soft, outliers, labels) in kinds.items():
        accuracy = metrics.means(metrics.score(soft, labels, teacher.attributes))["accuracy"]
        clean = kinds["clean"][1]
        apart = roc_auc_score([0] * len(clean) + [1] * len(outliers), np.concatenate([clean, outliers]))
        print(
            f"{kind:<13}{len(soft):>5}: {accuracy:.2%} right, calibration error "
            f"{metrics.trust(soft, labels)['calibration_error']:.3f}, mean outlier score {outliers.mean():.2f}, "
            f"{(outliers > pipeline.settings.targets.max_outlier).mean():.1%} dropped, AUROC against clean {apart:.3f}"
        )
