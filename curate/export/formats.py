"""Image folders, WebDataset shards and manifests."""

import io
import json
import shutil
import tarfile
from collections.abc import Iterator
from itertools import chain, count, islice
from pathlib import Path

from curate.export.dataset import Dataset
from curate.files import fanned_out
from curate.sources import manifest
from curate.spreadsheet import write_csv

FACES_PER_SHARD = 10_000


def write_folder(dataset: Dataset, out: Path) -> None:
    """Hugging Face's imagefolder."""

    def copied() -> Iterator[list[object]]:
        for face in dataset.each():
            target = fanned_out(out / "faces", f"{face['face_id']}.jpg")
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(dataset.workspace.root / face["crop"], target)
            yield dataset.metadata(face, target.relative_to(out).as_posix())

    write_csv(out / "metadata.csv", dataset.metadata_columns(), copied())


def write_webdataset(dataset: Dataset, out: Path) -> None:
    faces, columns, numbers = dataset.each(), dataset.metadata_columns(), count()
    for first in faces:
        with tarfile.open(out / f"faces-{next(numbers):06}.tar", "w") as shard:
            for face in chain([first], islice(faces, FACES_PER_SHARD - 1)):
                name = face["face_id"]
                about = dict(zip(columns, dataset.metadata(face, f"{name}.jpg"), strict=True))
                _add(shard, f"{name}.jpg", (dataset.workspace.root / face["crop"]).read_bytes())
                _add(shard, f"{name}.json", json.dumps(about).encode())


def _add(shard: tarfile.TarFile, name: str, content: bytes) -> None:
    member = tarfile.TarInfo(name)
    member.size = len(content)
    shard.addfile(member, io.BytesIO(content))


def write_manifest(dataset: Dataset, path: Path) -> None:
    def rows() -> Iterator[list[object]]:
        for face in dataset.each():
            face |= dict(zip(manifest.LANDMARKS, face["landmarks"], strict=True))
            face["queries"] = json.dumps(face["queries"]) if face["queries"] else None
            yield [*(face[name] for name in manifest.COLUMNS), *dataset.label_cells(face)]

    write_csv(path, [*manifest.COLUMNS, *dataset.label_columns(manifest.COLUMNS)], rows())
