"""Finds the image of each labelled row, and brings it into our frame."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np
import polars as pl

from curate import images
from curate.errors import UserError
from curate.faces.align import CROP, keep_crop, with_whole_crops
from curate.faces.extract import find_faces, usable
from curate.faces.frame import CELEBA
from curate.files import content_digest, digest, fanned_out, is_image_name, stamp, walk_images
from curate.ledger import Ledger
from curate.settings import AlignSettings
from curate.stage import Job
from curate.tables import Row
from curate.workspace import Workspace

_CROP = {"face_id": pl.String, **CROP, "reason": pl.String}


def locate_images(files: Sequence[str], folder: Path) -> list[Path | None]:
    """A row may give a path from the folder, a path on another machine, or a name with or without suffix."""
    by_stem: dict[str, list[Path]] = defaultdict(list)
    for entry in walk_images(folder):
        by_stem[comparable_name(entry.name)].append(Path(entry))
    found: list[Path | None] = []
    for file in files:
        written = PurePosixPath(file.replace("\\", "/"))
        candidates = by_stem.get(comparable_name(written.name), [])
        if (folder / written).is_file():
            candidates = [folder / written]
        elif len(candidates) > 1:
            candidates = [path for path in candidates if path.name == written.name] or candidates
            shared = [_shared_ending(path.parent.parts, written.parent.parts) for path in candidates]
            candidates = [path for path, length in zip(candidates, shared, strict=True) if length == max(shared)]
        if len(candidates) > 1:
            candidates = [path for path in candidates if path.parent.name == "img_align_celeba"] or candidates
        if len(candidates) > 1:
            raise UserError(f'"{file}" could be {candidates[0]} or {candidates[1]}. Give its path in the table.')
        found.append(candidates[0] if candidates else None)
    return found


def comparable_name(name: str) -> str:
    stem = name.rpartition(".")[0] if is_image_name(name) else name
    # Spreadsheets take 000123 for a number.
    return unicodedata.normalize("NFKC", stem).casefold().lstrip("0")


def _shared_ending(first: Sequence[str], second: Sequence[str]) -> int:
    equal = [a == b for a, b in zip(reversed(first), reversed(second), strict=False)]
    return [*equal, False].index(False)


def crop_images(job: Job, paths: Sequence[Path], settings: AlignSettings) -> pl.DataFrame:
    """For each path in turn: `face_id` and its crop, or a `reason`."""
    work = pl.DataFrame(
        [(digest(str(path), stamp(path)), str(path)) for path in paths],
        schema={"key": pl.String, "path": pl.String},
        orient="row",
    )
    # Crops are named by their pixels, so those that other settings leave alike keep their cached features.
    store = job.store("labelled", essential=True)
    function = partial(_crop_all, job.workspace, store, settings)
    ledger = Ledger(store / digest(settings.model_dump()), _CROP)
    crops = ledger.complete(work, function, job.executor, "Cropping", "faces", with_whole_crops(ledger, job.workspace))
    return work.join(crops, on="key", maintain_order="left").select(list(_CROP))


def _crop_all(workspace: Workspace, store: Path, settings: AlignSettings, work: Sequence[Row]) -> list[Row]:
    return [{"key": item["key"], **_crop(workspace, store, settings, Path(item["path"]))} for item in work]


def _crop(workspace: Workspace, store: Path, settings: AlignSettings, path: Path) -> Row:
    try:
        picture = images.load(path)
        is_celeba = (picture.width, picture.height) == (CELEBA.width, CELEBA.height)
        faces = usable(find_faces(picture, settings, aligned=is_celeba))
    except images.BadImage as error:
        return {"reason": str(error)}
    if len(faces) > 1:
        return {"reason": "several_faces"}
    face_id = content_digest(np.asarray(faces[0].crop).tobytes())
    return {"face_id": face_id, **keep_crop(faces[0], picture, fanned_out(store, f"{face_id}.jpg"), workspace)}
