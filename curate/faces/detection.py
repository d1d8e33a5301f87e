"""What a detector finds, and the detectors by name."""

from dataclasses import dataclass
from functools import cache
from typing import Protocol

import numpy as np

from curate.faces.frame import CELEBA, Points, apply, similarity
from curate.images import Pixels

Box = tuple[float, float, float, float]  # x, y, width, height


@dataclass(frozen=True)
class Detection:
    box: Box
    landmarks: Points
    score: float

    @property
    def size(self) -> float:
        return max(self.box[2:])

    @property
    def pose(self) -> dict[str, float]:
        """Roll, and rough yaw and pitch from how far the nose is off its place, in degrees."""
        upright = similarity(self.landmarks, CELEBA.landmarks)
        offsets = apply(upright, self.landmarks) - CELEBA.landmarks
        across, down = offsets[2] - offsets[[0, 1, 3, 4]].mean(0)
        nose_length = 20  # Half the distance between the eyes.
        angles = np.arctan2([upright[0, 1], across, -down], [upright[0, 0], nose_length, nose_length])
        return dict(zip(("roll", "yaw", "pitch"), np.degrees(angles).tolist(), strict=True))


class Detector(Protocol):
    def detect(self, pixels: Pixels, min_face: int) -> list[Detection]:
        """The faces in an RGB image. Those smaller than `min_face` may be missed, or placed roughly."""


@cache
def load_detector(name: str) -> Detector:
    if name == "fan":
        from curate.faces.fan import Fan

        return Fan()
    if name == "cascade":
        from curate.faces.cascade import Cascade

        return Cascade()
    from curate.faces.yunet import YuNet

    return YuNet()
