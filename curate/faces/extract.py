"""From one picture to its faces: their crops, and what is known of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from curate.faces import frame
from curate.faces.detection import Detection, load_detector
from curate.images import BadImage, Picture, Pixels, load
from curate.settings import AlignSettings
from curate.tables import BOX, Row


@dataclass(frozen=True)
class Face:
    """A face has a crop, or a reason why it is dropped."""

    detection: Detection
    crop: Pixels | None = None
    reason: str | None = None

    def outline(self, picture: Picture) -> list[float]:
        """The photo's corners in the crop. What lies outside them is padding."""
        corners = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]]) * [picture.width - 1, picture.height - 1]
        placed = frame.apply(frame.similarity(self.detection.landmarks, frame.CROP.landmarks), corners)
        return placed.round(1).flatten().tolist()

    def facts(self, picture: Picture) -> Row:
        x, y, width, height = self.detection.box
        corners = np.round([[x, y], [x + width, y + height]]).astype(int)
        low, high = np.clip(corners, 0, [picture.width, picture.height])
        sides = np.maximum(high - low, 1).tolist()
        return {
            **dict(zip(BOX, [*low.tolist(), *sides], strict=True)),
            "landmarks": self.detection.landmarks.flatten().tolist(),
            "score": self.detection.score,
            "size": max(sides),
            **self.detection.pose,
            "sharpness": None if self.crop is None else sharpness(self.crop),
            "reason": self.reason,
        }


def sharpness(crop: Pixels) -> float:
    """The variance of the Laplacian over the middle of the crop."""
    return float(cv2.Laplacian(cv2.cvtColor(crop[40:120, 24:104], cv2.COLOR_RGB2GRAY), cv2.CV_32F).var())


def usable(found: list[Face]) -> list[Face]:
    """The faces with a crop. If there is none, the error gives the reason."""
    if faces := [face for face in found if not face.reason]:
        return faces
    raise BadImage(found[0].reason if found else "no_face")


def find_faces(picture: Picture, settings: AlignSettings, aligned: bool = False) -> list[Face]:
    """An image that is `aligned`, or is a crop of ours, is taken as one face without detection."""
    pixels = picture.pixels
    if aligned or (picture.is_our_crop and picture.width == picture.height == frame.SIDE):
        whole = (0, 0, picture.width, picture.height)
        return [
            Face(Detection(whole, frame.aligned_landmarks(picture.width, picture.height), 1), frame.cut_aligned(pixels))
        ]
    faces = []
    for found in load_detector(settings.detector).detect(pixels, settings.min_face):
        # Rounded as a manifest states them, the landmarks give the same crop again.
        detection = Detection(found.box, found.landmarks.round(2), round(found.score, 4))
        if detection.size < settings.min_face:
            faces.append(Face(detection, reason="small_face"))
        elif detection.score < settings.min_score or not detection.landmarks.std(0).any():
            faces.append(Face(detection, reason="doubtful_face"))
        else:
            faces.append(Face(detection, frame.align(pixels, detection.landmarks)))
    return faces


def faces_in_files(settings: AlignSettings, aligned: bool, files: Sequence[Path]) -> list[tuple[Row, Pixels | None]]:
    """The facts and the crop of each usable face, and a `reason` for each file without any."""
    found: list[tuple[Row, Pixels | None]] = []
    for file in files:
        try:
            faces = usable(find_faces(picture := load(file), settings, aligned))
            found += [({"file": str(file), **face.facts(picture)}, face.crop) for face in faces]
        except BadImage as error:
            found.append(({"file": str(file), "reason": str(error)}, None))
    return found
