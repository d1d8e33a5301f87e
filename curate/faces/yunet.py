"""YuNet (Wu, Peng and Yu, 2023), run over a pyramid and then again on each upright face."""

from collections.abc import Iterator

import numpy as np

from curate.errors import UserError
from curate.faces import frame
from curate.faces.detection import Detection
from curate.faces.frame import Points
from curate.faces.yunet_network import Network
from curate.images import Pixels
from curate.model_files import ModelFile

WEIGHTS = ModelFile(
    repository="opencv/face_detection_yunet",
    name="face_detection_yunet_2023mar.onnx",
    local_name="face_detection_yunet_2023mar.onnx",
    revision="3cc26e7f1014a5ee5d74a42acee58bafc9d0a310",
    sha256="8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
)
LOWEST_SCORE = 0.4
# The network is surest of faces of about 50 to 200 pixels, so larger photos are also seen shrunk.
SMALLEST_FACE = 48
COARSEST_SIDE = 320
MOST_PIXELS = 4_000_000
LOOK_SIDE = frame.SIDE
_LOOK_LANDMARKS = (frame.CROP.landmarks - [63.5, 75]) * 1.1 + [63.5, 70]
_MIRRORED_ORDER = [1, 0, 2, 4, 3]


class YuNet:
    def __init__(self) -> None:
        try:
            self._network = Network(WEIGHTS.locate())
        except UserError as error:
            raise UserError(f'{error} Or set align.detector = "cascade", which is weaker but built in.') from error

    def detect(self, pixels: Pixels, min_face: int) -> list[Detection]:
        found = _distinct([face for level in _pyramid(pixels, min_face) for face in self._search(level, pixels)])
        return _distinct([self._look_again(pixels, face) if face.size >= min_face else face for face in found])

    def _search(self, level: Pixels, original: Pixels) -> Iterator[Detection]:
        step = np.divide(original.shape[1::-1], level.shape[1::-1])
        for row in self._network(level, LOWEST_SCORE):
            x, y, width, height = (row[:4] * np.tile(step, 2)).tolist()
            landmarks = (row[4:14].reshape(5, 2) + 0.5) * step - 0.5
            yield Detection((x, y, width, height), landmarks, float(row[14]))

    def _look_again(self, pixels: Pixels, face: Detection) -> Detection:
        """Seen upright and mirrored, a face gives better landmarks, and what is no face scores lower."""
        upright = frame.similarity(face.landmarks, _LOOK_LANDMARKS)
        view = frame.warp(pixels, upright, LOOK_SIDE, LOOK_SIDE)
        looks = [look for mirror in (False, True) if (look := self._look(view, mirror))]
        score = face.score / 2 + sum(score for score, _ in looks) / 4
        seen = [frame.apply(frame.inverse(upright), landmarks) for _, landmarks in looks]
        return Detection(face.box, np.mean([face.landmarks, *seen], axis=0), score)

    def _look(self, view: Pixels, mirror: bool) -> tuple[float, Points] | None:
        for row in self._network(view[:, ::-1] if mirror else view, LOWEST_SCORE / 2):
            landmarks = row[4:14].reshape(5, 2)
            if mirror:
                landmarks = landmarks[_MIRRORED_ORDER] * [-1, 1] + [LOOK_SIDE - 1, 0]
            if np.linalg.norm((landmarks - _LOOK_LANDMARKS).mean(0)) < LOOK_SIDE / 6:  # Not a neighbour's.
                return float(row[14]), landmarks
        return None


def _pyramid(pixels: Pixels, min_face: int) -> Iterator[Pixels]:
    height, width = pixels.shape[:2]
    coarsest = min(COARSEST_SIDE / max(height, width), 1)
    scale = max(min(SMALLEST_FACE / min_face, (MOST_PIXELS / (height * width)) ** 0.5, 1), coarsest)
    while True:
        pixels = frame.resize(pixels, max(round(width * scale), 1), max(round(height * scale), 1))
        yield pixels
        if scale <= coarsest:
            return
        scale /= 3


def _distinct(faces: list[Detection]) -> list[Detection]:
    """Drop what mostly overlaps a surer face, or lies within it: up close, a nose can pass for a face."""
    faces = sorted(faces, key=lambda face: -face.score)
    boxes = np.array([face.box for face in faces]).reshape(-1, 4)
    low, high, areas = boxes[:, :2], boxes[:, :2] + boxes[:, 2:], boxes[:, 2:].prod(1)
    kept: list[int] = []
    for index, area in enumerate(areas):
        shared = (np.minimum(high[kept], high[index]) - np.maximum(low[kept], low[index])).clip(min=0).prod(1)
        if not ((shared > 0.3 * (areas[kept] + area - shared)) | (shared > 0.9 * area)).any():
            kept.append(index)
    return [faces[index] for index in kept]
