"""OpenCV's built-in cascade, for machines without model files. It frames a face by its box alone."""

from pathlib import Path

import cv2
import numpy as np

from curate.faces.detection import Detection
from curate.faces.frame import CELEBA
from curate.images import Pixels

# The cascade's median box in CelebA's frame.
_CORNER, _SIDE = np.array([38.0, 72.0]), 103.0


class Cascade:
    def __init__(self) -> None:
        data = Path(cv2.__file__).with_name("data") / "haarcascade_frontalface_alt2.xml"
        self._classifier = cv2.CascadeClassifier(str(data))

    def detect(self, pixels: Pixels, min_face: int) -> list[Detection]:
        smallest = max(min_face // 2, min(pixels.shape[:2]) // 40)
        grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
        boxes, votes = self._classifier.detectMultiScale2(grey, 1.1, 2, minSize=(smallest, smallest))
        return [
            # It gives no probability, only the number of overlapping windows that agree.
            Detection((x, y, w, h), (CELEBA.landmarks - _CORNER) * w / _SIDE + [x, y], agreeing / (agreeing + 1))
            for (x, y, w, h), agreeing in sorted(zip(np.asarray(boxes).tolist(), map(int, votes), strict=True))
        ]
