"""Detection and landmark accuracy with the default settings: python -m benchmarks.faces DATA"""

import csv
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from curate import images
from curate.faces.extract import find_faces
from curate.settings import AlignSettings


def faces_in(path):
    return find_faces(images.load(path), AlignSettings())


def rows_of(path):
    with path.open(newline="") as file:
        return [(name, np.array(numbers, dtype=float)) for name, *numbers in list(csv.reader(file))[1:]]


def matches(boxes, faces):
    """Each face is given to one box at most: the one whose centre is nearest, and that holds its centre."""
    pairs = []
    for row, box in enumerate(boxes):
        for column, face in enumerate(faces):
            x, y, width, height = face.detection.box
            offset = abs(np.array([x + width / 2, y + height / 2]) - box[:2] - box[2:] / 2) / box[2:]
            if offset.max() < 0.5:
                pairs.append((np.hypot(*offset), row, column))
    matched = {}
    for _, row, column in sorted(pairs):
        if row not in matched and column not in matched.values():
            matched[row] = column
    return set(matched)


def recall(data, collection):
    annotated = defaultdict(list)
    for name, box in rows_of(data / "photo_faces.csv"):
        if name.startswith(collection) and box[2:].min() >= 64:
            annotated[name].append(box)
    detected = kept = 0
    for name, boxes in annotated.items():
        faces = faces_in(data / "photos" / name)
        detected += len(matches(boxes, faces))
        kept += len(matches(boxes, [face for face in faces if not face.reason]))
    total = sum(map(len, annotated.values()))
    return f"{total:,} faces of 64 px and more: {detected / total:.2%} detected, {kept / total:.2%} kept"


def false_faces(data):
    fooled = [any(not face.reason for face in faces_in(path)) for path in (data / "photos/no_face").iterdir()]
    return f"{sum(fooled)} of {len(fooled)} yield a kept face ({np.mean(fooled):.2%})"


def landmark_error(data):
    """A face that is missed counts as an infinite error."""
    errors = []
    for name, numbers in rows_of(data / "landmarks.csv"):
        truth = numbers.reshape(5, 2)
        found = [face.detection.landmarks for face in faces_in(data / "landmarks" / name) if not face.reason]
        error = min((np.linalg.norm(points - truth, axis=1).mean() for points in found), default=np.inf)
        errors.append(error / np.linalg.norm(truth[0] - truth[1]))
    return f"median error {np.median(errors):.4f} eye distances over {len(errors):,} faces"


if __name__ == "__main__":
    data = Path(sys.argv[1])
    print("FDDB:", recall(data, "fddb"))
    print("WIDER:", recall(data, "wider"))
    print("Photos without people:", false_faces(data))
    print("MTFL:", landmark_error(data))
