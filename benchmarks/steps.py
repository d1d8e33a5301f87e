"""Training steps with all weights learning, ours beside the authors' recipe. Untrained weights cost the same."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import torch

from benchmarks import recipe
from benchmarks.timing import median_seconds
from learn import augment
from learn.backbone import Backbone
from learn.classifier import Classifier
from learn.losses import cross_entropy
from learn.resident import Resident
from learn.step import Stepper
from learn.vcl import Teacher, blind_readout

ATTRIBUTES = [str(number) for number in range(40)]
BACKBONES = {"AlexNet": ("alexnet", 128), "DINOv2-S": ("vit_small_patch14_dinov2.lvd142m", 126)}
# The paper's settings. The classes that check them need pydantic.
PAPER = SimpleNamespace(
    optimiser="sgd",
    rate=1e-3,
    backbone_rate=1e-3,
    tuned_blocks=0,
    weight_decay=1e-5,
    warm_up=0,
    scale=64,
    margin=0.35,
    readout=0,
    variational=True,
)


def backbone_of(name, size, grid=0):
    settings = SimpleNamespace(name=name, size=size, grid=grid, depth=0, file="", int8=False, is_siglip=False)
    settings.fingerprint = lambda: name
    return Backbone(settings, pretrained=False)


def our_step(kind, backbone, crops, labels, batch_size, device):
    model = (Teacher(ATTRIBUTES, backbone, 128) if kind == "VCL" else Classifier(ATTRIBUTES, backbone)).to(device)
    stepper, decoded = Stepper(model, PAPER), Resident(lambda rows: torch.from_numpy(crops[rows]), device)
    view = partial(backbone.view, augment=augment.paper)

    def loss():
        rows = torch.randint(len(crops), (batch_size,))
        faces = decoded(rows.tolist())
        if kind == "VCL":
            return model.loss(view(torch.cat([faces, faces])), labels[rows], blind_readout(rows), PAPER)
        return cross_entropy(model.logits(view(faces)), labels[rows].to(device))

    return lambda: stepper(loss, 0)


def their_step(kind, backbone, *arguments):
    backbone.use_float32()
    backbone.train = lambda mode: backbone  # Its layers stay as timm has made them.
    return (recipe.vcl_step if kind == "VCL" else recipe.tuning_step)(backbone.requires_grad_(True), *arguments)


def measure(device, batch_sizes, repeats, backbones=BACKBONES):
    """Yield what was timed, and our seconds and theirs."""
    crops = np.random.default_rng(0).integers(0, 256, (512, 128, 128, 3), dtype=np.uint8)
    labels = torch.randint(2, (len(crops), len(ATTRIBUTES))).float()
    for title, backbone in backbones.items():
        for kind, batch_size in zip(("VCL", "fine-tuning"), batch_sizes, strict=True):
            steps = (
                make(kind, backbone_of(*backbone), crops, labels, batch_size, device) for make in (our_step, their_step)
            )
            seconds = [
                median_seconds(lambda step=step: [step() for _ in range(repeats)], 3) / repeats for step in steps
            ]
            yield f"{kind} step, {title}, {batch_size} faces", *seconds
