"""Checks that this machine can do each part of the work, by trying it."""

import subprocess
from collections.abc import Callable, Iterator
from importlib.metadata import PackageNotFoundError, version
from typing import NamedTuple

from curate.errors import UserError


class Finding(NamedTuple):
    part: str
    works: bool
    detail: str


def examine() -> Iterator[Finding]:
    checks: dict[str, Callable[[], str]] = {
        "OpenCV": _opencv,
        "face detector": _detector,
        "torch": _torch,
        "backbone": _backbone,
        "MongoDB": _mongodb,
        "FiftyOne": lambda: version("fiftyone"),
    }
    for part, check in checks.items():
        try:
            yield Finding(part, True, check())
        except (UserError, ImportError, OSError, RuntimeError, subprocess.SubprocessError) as error:
            yield Finding(part, False, str(error))


def _opencv() -> str:
    import cv2

    try:
        desktop = version("opencv-python")
    except PackageNotFoundError:
        return f"{cv2.__version__}, headless"
    if desktop != (headless := version("opencv-python-headless")):
        raise UserError(f"opencv-python {desktop} has overwritten part of {headless}. Install {headless} of both.")
    return cv2.__version__


def _detector() -> str:
    import numpy as np

    from curate.faces.detection import load_detector

    load_detector("yunet").detect(np.zeros((64, 64, 3), np.uint8), 48)
    return "YuNet runs"


def _torch() -> str:
    import torch
    import torchvision

    from learn.device import has_fast_bfloat16, pick_device

    device = pick_device()
    torch.ones(1, device=device).sum().item()
    precision = "bfloat16" if has_fast_bfloat16(device) else "float32"
    return f"{torch.__version__} with torchvision {torchvision.__version__}, on {device} in {precision}"


def _backbone() -> str:
    from apps.settings import resolve
    from learn.networks import siglip_file, timm_weights
    from learn.settings import BackboneSettings

    timm_weights(BackboneSettings().name)
    siglip_file(resolve({"sources": ["yfcc"]}).train.backbone, "config.json")
    return "DINOv2's weights are here, and SigLIP's can be had"


def _mongodb() -> str:
    from apps.review.database import find_mongod, given_uri

    if given_uri():
        return "FIFTYONE_DATABASE_URI is set; it was not contacted"
    mongod = find_mongod()
    reply = subprocess.run([mongod, "--version"], capture_output=True, text=True, check=True, timeout=30)
    return f"{mongod}, {reply.stdout.splitlines()[0]}"
