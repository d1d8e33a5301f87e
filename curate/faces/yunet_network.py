"""YuNet's network on ONNX Runtime, which runs it twice as fast as OpenCV does."""

from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from curate.faces.frame import Points
from curate.images import Pixels

STRIDES = (8, 16, 32)
MOST_OVERLAP = 0.3
_OUTPUTS = [f"{kind}_{stride}" for stride in STRIDES for kind in ("cls", "obj", "bbox", "kps")]


class Network:
    def __init__(self, weights: Path) -> None:
        self.weights = weights

    @cached_property
    def session(self) -> Any:
        """Made late: it takes a second, which a process that only checks for the weights can save."""
        import onnx
        import onnxruntime

        model = onnx.load(self.weights)
        # The file states a size of 640x640, on which none of its layers depends.
        del model.graph.value_info[:]
        for tensor in (model.graph.input[0], *model.graph.output):
            tensor.type.tensor_type.ClearField("shape")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.enable_mem_pattern = 1, False
        return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])

    def __call__(self, pixels: Pixels, lowest_score: float) -> Points:
        """Rows of box, landmarks and score, best first."""
        height, width = pixels.shape[:2]
        planes = np.zeros((1, 3, height + -height % STRIDES[-1], width + -width % STRIDES[-1]), np.float32)
        planes[0, ::-1, :height, :width] = cv2.split(pixels)
        outputs, found = iter(self.session.run(_OUTPUTS, {"input": planes})), []
        for stride in STRIDES:
            is_face, is_object, boxes, landmarks = (next(outputs)[0] for _ in range(4))
            cells = np.flatnonzero((squared := is_face * is_object) >= lowest_score**2)
            if len(cells):
                corners = np.column_stack(np.divmod(cells, planes.shape[3] // stride)[::-1])
                sides = np.exp(boxes[cells, 2:])
                placed = np.hstack(
                    [corners + boxes[cells, :2] - sides / 2, sides, np.tile(corners, 5) + landmarks[cells]]
                )
                found.append(np.hstack([stride * placed, np.sqrt(squared[cells])]))
        rows = np.vstack([np.empty((0, 15)), *found])
        rows = rows[np.isfinite(rows).all(1) & (np.ptp(rows[:, 4:14:2], 1) + np.ptp(rows[:, 5:14:2], 1) > 2)]
        best = cv2.dnn.NMSBoxes(rows[:, :4].tolist(), rows[:, 14].tolist(), 0, MOST_OVERLAP)
        return np.asarray(rows[list(best)], dtype=np.float64)
