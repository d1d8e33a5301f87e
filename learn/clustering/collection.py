"""The images to cluster: a folder, a Parquet file, or one of the paper's data sets."""

import io
import os
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from PIL import ImageOps

from curate import images, tables
from curate.errors import UserError
from curate.executor import Executor
from curate.files import content_digest, walk_images
from curate.images import Pixels

# The paper's data sets, and how many classes each has.
NAMED = {"cifar10": 10, "cifar100-20": 20, "stl10": 10}
MOST_IMAGES = 1_000_000

Stored = Path | bytes


@dataclass
class Collection:
    """`table` has each image's `file`, its `label` for scoring, a `key` that equal images share, and a `reason`."""

    table: pl.DataFrame
    stored: dict[str, Stored]

    def square(self, side: int, key: str) -> Pixels:
        """The middle of an image."""
        return np.asarray(ImageOps.fit(images.decode(_content(self.stored[key]), side).image, (side, side)))


def open_collection(name: str, downloads: Path, workers: int | None, skip: Path) -> Collection:
    """`skip` is where the results go, whose pictures must not join a later run."""
    path = Path(name).expanduser()
    if path.is_dir():
        files, labels, stored = _from_folder(path, skip)
    elif path.is_file():
        files, labels, stored = _from_parquet(path)
    elif name in NAMED:
        files, labels, stored = _from_torchvision(name, downloads)
    else:
        raise UserError(f"{name} does not exist. Give a folder, a Parquet file, or one of {', '.join(NAMED)}.")
    if len(stored) > MOST_IMAGES:
        raise UserError(f"{name} has {len(stored):,} images, and `cluster` takes {MOST_IMAGES:,}. Give it a sample.")
    shards = Executor(workers=workers).map_items(_examine, stored, "Reading", "images")
    facts = [row for shard in shards for row in shard]
    table = pl.DataFrame(facts, {"key": pl.String, "reason": pl.String}, orient="row").with_columns(
        file=pl.Series(files, dtype=pl.String), label=pl.Series(labels, dtype=pl.String)
    )
    return Collection(table, {key: image for (key, _), image in zip(facts, stored, strict=True) if key})


def _content(image: Stored) -> bytes:
    return image if isinstance(image, bytes) else images.read_bytes(image)


def _examine(shard: Sequence[Stored]) -> list[tuple[str | None, str | None]]:
    rows: list[tuple[str | None, str | None]] = []
    for image in shard:
        try:
            images.decode(content := _content(image), at_least=32)
            rows.append((content_digest(content), None))
        except images.BadImage as error:
            rows.append((None, str(error)))
    return rows


Listing = tuple[list[str], list[str | None], list[Stored]]


def _from_folder(folder: Path, skip: Path) -> Listing:
    """An image's class is the name of the subfolder that it lies in."""
    skipped = folder / os.path.relpath(skip.resolve(), folder.resolve())
    paths = sorted(path for path in map(Path, walk_images(folder)) if path.parent != skipped)
    files = [path.relative_to(folder).as_posix().encode(errors="replace").decode() for path in paths]
    return files, [Path(file).parent.name or None for file in files], list(paths)


def _from_parquet(path: Path) -> Listing:
    try:
        table = tables.read(path)
    except pl.exceptions.PolarsError as error:
        raise UserError(f"{path} is no Parquet file, or is cut off. For loose images, name their folder.") from error
    if not (name := next((name for name in ("image", "img") if name in table), None)):
        raise UserError(f"{path} has no `image` column, only {', '.join(table.columns)}.")
    # Hugging Face's data sets hold an image as a struct of its bytes and its path.
    parts = table[name].struct.unnest() if table[name].dtype == pl.Struct else pl.DataFrame({"bytes": table[name]})
    if parts.schema.get("bytes") != pl.Binary:
        raise UserError(f"The `{name}` column of {path} must hold the bytes of image files, not {table[name].dtype}.")
    about = {**parts.to_dict(), **table.to_dict()}
    names = [about[name].cast(pl.String) for name in ("file", "filename", "path") if name in about]
    files = table.select(pl.coalesce(*names, pl.row_index().cast(pl.String))).to_series()
    labels = about["label"].cast(pl.String).replace("-1", None).to_list() if "label" in about else [None] * len(table)
    return files.to_list(), labels, parts["bytes"].fill_null(b"").to_list()


def _from_torchvision(name: str, downloads: Path) -> Listing:
    from torchvision import datasets

    class CoarseCifar100(datasets.CIFAR100):  # type: ignore[misc]
        """torchvision gives only the fine labels. The file has just passed its checksum."""

        def __init__(self, root: Path, download: bool) -> None:
            super().__init__(root, download=download)
            content = Path(root, self.base_folder, self.train_list[0][0]).read_bytes()
            self.targets = pickle.loads(content, encoding="latin1")["coarse_labels"]

    kinds: dict[str, Any] = {"cifar10": datasets.CIFAR10, "cifar100-20": CoarseCifar100, "stl10": datasets.STL10}
    try:
        dataset = kinds[name](downloads, download=True)
    except (OSError, RuntimeError) as error:
        raise UserError(f"{name} could not be downloaded ({error}). Put its archive into {downloads}.") from error
    labels: list[str | None] = []
    stored: list[Stored] = []
    for image, label in dataset:
        image.save(buffer := io.BytesIO(), "BMP")
        labels.append(str(label))
        stored.append(buffer.getvalue())
    return [str(row) for row in range(len(stored))], labels, stored
