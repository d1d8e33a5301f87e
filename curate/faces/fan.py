"""face-alignment's S3FD detector and 68 landmarks (Bulat and Tzimiropoulos, 2017)."""

import numpy as np

from curate.errors import UserError
from curate.faces import frame
from curate.faces.detection import Detection
from curate.faces.frame import Points
from curate.images import Pixels

LONGEST_SIDE = 1600


class Fan:
    def __init__(self) -> None:
        try:
            import face_alignment
        except ImportError as error:
            raise UserError(
                f'align.detector = "fan" needs face-alignment ({error}). In the clone, run: pip install ".[fan]"'
            ) from error
        import torch

        device = "cuda" if torch.cuda.is_available() else "cpu"
        try:
            self._aligner = face_alignment.FaceAlignment(
                face_alignment.LandmarksType.TWO_D, device=device, flip_input=False, compile=False
            )
        except OSError as error:
            raise UserError(
                f"face-alignment could not download its weights ({error}). Get s3fd-619a316812.pth and "
                f"2DFAN4-11f355bf06.pth.tar elsewhere and put them in {torch.hub.get_dir()}/checkpoints."
            ) from error

    def detect(self, pixels: Pixels, min_face: int) -> list[Detection]:
        height, width = pixels.shape[:2]
        step = max(max(height, width) / LONGEST_SIDE, 1)
        shrunk = frame.resize(pixels, max(round(width / step), 1), max(round(height / step), 1))
        boxes = self._aligner.face_detector.detect_from_image(shrunk.copy())
        found = self._aligner.get_landmarks_from_image(shrunk, boxes) if len(boxes) else []
        faces = []
        for box, landmarks in zip(boxes, found, strict=True):
            left, top, right, bottom = (np.asarray(box[:4]) * step).tolist()
            faces.append(Detection((left, top, right - left, bottom - top), five_of(landmarks) * step, float(box[4])))
        return faces


def five_of(landmarks: Points) -> Points:
    """Eye centres, nose tip and mouth corners, from the 68 points of the iBUG scheme."""
    return np.array([landmarks[36:42].mean(0), landmarks[42:48].mean(0), *landmarks[[30, 48, 54]]], dtype=float)
