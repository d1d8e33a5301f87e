"""Attributes of the faces in any photos."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import polars as pl
import torch

from curate.executor import Executor
from curate.faces.extract import faces_in_files
from curate.settings import AlignSettings
from curate.tables import BOX, Row, pack_labels
from learn.faces import as_batch
from learn.model import Model

_SCHEMA = {"file": pl.String, **dict.fromkeys(BOX, pl.Int32), "reason": pl.String}


@torch.no_grad()
def predict(
    model: Model, files: Sequence[Path], settings: AlignSettings, aligned: bool, workers: int | None
) -> pl.DataFrame:
    """`file`, box and `labels` of each face. A file without any face has one row, with the `reason`."""
    device, at_once = model.device, min(member.backbone.batch_size() for member in model.members)
    rows: list[Row] = []
    probabilities = [torch.empty(0, len(model.attributes))]
    function = partial(faces_in_files, settings, aligned)
    for found in Executor(workers=workers).map_items(function, files, "Predicting", "photos"):
        rows += [row for row, _ in found]
        crops = [crop for _, crop in found if crop is not None]
        for start in range(0, len(crops), at_once):
            probabilities.append(model(as_batch(crops[start : start + at_once], device)).cpu())
    labels = torch.full((len(rows), len(model.attributes)), torch.nan)
    labels[torch.tensor([not row["reason"] for row in rows], dtype=torch.bool)] = torch.cat(probabilities)
    return pl.DataFrame(rows, schema=_SCHEMA).with_columns(pack_labels(labels.numpy(), model.attributes))
