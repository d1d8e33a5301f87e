"""Feeds faces to the heads as tokens: cached while the backbone is frozen, computed once it is tuned."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import polars as pl
import torch
from torch import Tensor

from curate import images, tables
from curate.images import Pixels
from curate.progress import progress
from curate.stage import Job
from curate.workspace import Workspace
from learn.augment import augment
from learn.backbone import Backbone
from learn.feature_cache import FeatureCache

BATCH = {"cpu": 32, "mps": 64, "cuda": 256}


def as_batch(crops: Sequence[Pixels], device: torch.device) -> Tensor:
    return torch.from_numpy(np.stack(crops)).to(device).permute(0, 3, 1, 2) / 255


class Tokens(Protocol):
    batch_size: int

    def __call__(self, crops: Sequence[str], view: int | None = None) -> Tensor:
        """[faces, tokens, channels] of the plain faces, or of view 0 or 1 for training."""


class LiveTokens:
    def __init__(self, workspace: Workspace, backbone: Backbone) -> None:
        self.workspace, self.backbone = workspace, backbone
        self.batch_size = BATCH[backbone.mean.device.type]

    def pixels(self, crops: Sequence[str]) -> Tensor:
        return as_batch([images.load(self.workspace.root / crop).pixels for crop in crops], self.backbone.mean.device)

    def __call__(self, crops: Sequence[str], view: int | None = None) -> Tensor:
        faces = self.pixels(crops)
        tokens: Tensor = self.backbone(faces if view is None else augment(faces))
        return tokens


class CachedTokens:
    """View 1 is the mirror image, and view 0 the face itself."""

    batch_size = 256

    def __init__(self, job: Job, backbone: Backbone) -> None:
        self.live = LiveTokens(job.workspace, backbone)
        self.cache = FeatureCache(job.store("features", backbone.settings.model_dump()))

    @torch.no_grad()
    def prepare(self, crops: Sequence[str], mirrored: bool = False) -> None:
        missing = self.cache.missing(crops, mirrored)
        with progress("Computing features", len(missing), "faces") as advance:
            for start in range(0, len(missing), self.live.batch_size):
                faces = self.live.pixels(batch := missing[start : start + self.live.batch_size])
                tokens = self.live.backbone(faces.flip(-1) if mirrored else faces)
                self.cache.put(batch, mirrored, tokens.half().cpu().numpy())
                advance(len(batch))

    def __call__(self, crops: Sequence[str], view: int | None = None) -> Tensor:
        backbone = self.live.backbone
        tokens = torch.from_numpy(self.cache.get(crops, mirrored=view == 1)).to(backbone.mean.device)
        return tokens.float().view(len(crops), 1 + backbone.settings.grid**2, -1)


@dataclass(frozen=True)
class Faces:
    """Some faces, their labels if known, and the way to their tokens."""

    crops: list[str]
    labels: Tensor  # [faces, attributes]
    source: Tokens

    def __len__(self) -> int:
        return len(self.crops)

    def tokens(self, rows: Tensor, view: int | None = None) -> Tensor:
        return self.source([self.crops[row] for row in rows.tolist()], view)

    def batches(self) -> Iterator[Tensor]:
        """The plain tokens of all faces, in order."""
        return map(self.tokens, torch.arange(len(self)).split(self.source.batch_size) if self.crops else ())


def load_faces(job: Job, table: pl.DataFrame, backbone: Backbone, frozen: bool, views: int = 1) -> Faces:
    crops = table["crop"].to_list()
    labels = torch.from_numpy(tables.unpack_labels(table)[0]) if "labels" in table else torch.empty(len(crops), 0)
    if not frozen:
        return Faces(crops, labels, LiveTokens(job.workspace, backbone))
    source = CachedTokens(job, backbone)
    for view in range(views):
        source.prepare(crops, mirrored=view == 1)
    return Faces(crops, labels, source)
