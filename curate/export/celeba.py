"""The files of CelebA, so that code written for it reads this dataset too."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO

import numpy as np

from curate import images
from curate.errors import UserError
from curate.export.dataset import Dataset
from curate.faces import frame
from curate.spreadsheet import write_csv
from curate.tables import BOX

_LANDMARKS = [
    f"{point}_{axis}" for point in ("lefteye", "righteye", "nose", "leftmouth", "rightmouth") for axis in "xy"
]


def write_celeba(dataset: Dataset, out: Path) -> None:
    """All faces are for training, and each counts as its own person: nobody is identified."""
    folder = out / "celeba"
    (folder / "img_align_celeba").mkdir(parents=True)
    with ExitStack() as stack:

        def start(name: str, header: Sequence[str] | None = None) -> TextIO:
            file = stack.enter_context((folder / name).open("w", encoding="utf-8", newline="\r\n"))
            if header is not None:
                print(len(dataset.faces), " ".join(header), sep="\n", file=file)
            return file

        attributes = start("list_attr_celeba.txt", [re.sub(r'[\s"]+', "_", name) for name in dataset.attributes])
        boxes = start("list_bbox_celeba.txt", ["image_id", "x_1", "y_1", "width", "height"])
        points = start("list_landmarks_align_celeba.txt", _LANDMARKS)
        partition, identities = start("list_eval_partition.txt"), start("identity_CelebA.txt")

        def written() -> Iterator[list[object]]:
            for number, face in enumerate(dataset.each(), 1):
                name = f"{number:06}.jpg"
                landmarks = np.reshape(face["landmarks"], (5, 2))
                transform = frame.similarity(landmarks, frame.CELEBA.landmarks)
                photo = _photo(dataset.workspace.root / face["file"])
                pixels = frame.warp(photo, transform, frame.CELEBA.width, frame.CELEBA.height)
                (folder / "img_align_celeba" / name).write_bytes(images.encode(pixels))
                labels = face["labels"].values() if dataset.attributes else ()
                print(name, *(" 1" if value > 0.5 else "-1" for value in labels), file=attributes)
                print(name, *(face[side] for side in BOX), file=boxes)
                print(name, *frame.apply(transform, landmarks).round().astype(int).flat, file=points)
                print(name, 0, file=partition)
                print(name, number, file=identities)
                yield dataset.metadata(face, f"celeba/img_align_celeba/{name}")

        write_csv(out / "metadata.csv", dataset.metadata_columns(), written())


def _photo(path: Path) -> images.Pixels:
    try:
        return images.load(path).pixels
    except images.BadImage:
        raise UserError(f"{path} can no longer be read. Use `facewinnow fetch` and `run` first.") from None
