"""Feeds faces to the heads as tokens: cached while the backbone is frozen, computed once it is tuned."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import polars as pl
import torch
from torch import Tensor

from curate import images, tables
from curate.files import require_space
from curate.images import Pixels
from curate.progress import progress
from curate.stage import Job
from curate.workspace import Workspace
from learn.augment import VIEWS
from learn.backbone import Backbone
from learn.feature_cache import FeatureCache


def batch_size(backbone: Backbone) -> int:
    """For inference. A CPU is fastest while the activations fit its cache."""
    fitting = 10**8 // (backbone.settings.size**2 * backbone.channels)
    on_cpu = max(4, min(16, fitting)) if backbone.network.blocks else 16
    return {"cpu": on_cpu, "mps": 64, "cuda": 256}[backbone.mean.device.type]


def as_batch(crops: Sequence[Pixels], device: torch.device) -> Tensor:
    return torch.from_numpy(np.stack(crops)).to(device).permute(0, 3, 1, 2) / 255


class Tokens(Protocol):
    batch_size: int

    def __call__(self, crops: Sequence[str], view: int | None = None) -> Tensor:
        """[faces, tokens, channels] of the plain faces, or of view 0 or 1 for training."""

    def pixels(self, crops: Sequence[str]) -> Tensor: ...


class LiveTokens:
    def __init__(self, workspace: Workspace, backbone: Backbone, views: str = "gentle") -> None:
        self.workspace, self.backbone, self.augment = workspace, backbone, VIEWS[views]
        self.batch_size = batch_size(backbone)

    def pixels(self, crops: Sequence[str]) -> Tensor:
        return as_batch([images.load(self.workspace.root / crop).pixels for crop in crops], self.backbone.mean.device)

    def __call__(self, crops: Sequence[str], view: int | None = None) -> Tensor:
        faces = self.pixels(crops)
        tokens: Tensor = self.backbone(faces if view is None else self.augment(faces))
        return tokens


class CachedTokens:
    """View 1 is the mirror image, and view 0 the face itself."""

    batch_size = 256

    def __init__(self, job: Job, backbone: Backbone) -> None:
        self.live = LiveTokens(job.workspace, backbone)
        self.folder = job.store("features", backbone.weights)
        self.cache = FeatureCache(self.folder)

    def pixels(self, crops: Sequence[str]) -> Tensor:
        return self.live.pixels(crops)

    @torch.no_grad()
    def prepare(self, crops: Sequence[str], mirrored: bool = False) -> None:
        missing = self.cache.missing(crops, mirrored)
        size = 2 * len(missing) * self.live.backbone.tokens * self.live.backbone.channels
        require_space(self.folder, size, "Keeping the backbone's features", "lower the backbone's `grid`")
        with progress("Computing features", len(missing), "faces") as advance:
            for start in range(0, len(missing), self.live.batch_size):
                faces = self.live.pixels(batch := missing[start : start + self.live.batch_size])
                tokens = self.live.backbone(faces.flip(-1) if mirrored else faces)
                self.cache.put(batch, mirrored, tokens.half().cpu().numpy())
                advance(len(batch))

    def __call__(self, crops: Sequence[str], view: int | None = None) -> Tensor:
        backbone = self.live.backbone
        tokens = torch.from_numpy(self.cache.get(crops, mirrored=view == 1)).to(backbone.mean.device)
        return tokens.float().view(len(crops), backbone.tokens, backbone.channels)


@dataclass(frozen=True)
class Faces:
    """Some faces, their labels if known, and the way to their tokens."""

    crops: list[str]
    labels: Tensor  # [faces, attributes]
    weights: Tensor  # [faces, attributes or 1]
    source: Tokens

    @property
    def base_rates(self) -> Tensor:
        """How common each attribute is; never quite 0 or 1."""
        return (self.labels.nansum(0) + 0.5) / ((~self.labels.isnan()).sum(0) + 1)

    def pixels(self, rows: Tensor) -> Iterator[Tensor]:
        for part in rows.split(16):
            yield self.source.pixels([self.crops[row] for row in part.tolist()])

    def __len__(self) -> int:
        return len(self.crops)

    def tokens(self, rows: Tensor, view: int | None = None) -> Tensor:
        return self.source([self.crops[row] for row in rows.tolist()], view)

    def batches(self) -> Iterator[Tensor]:
        """The plain tokens of all faces, in order."""
        return map(self.tokens, torch.arange(len(self)).split(self.source.batch_size) if self.crops else ())


def load_faces(
    job: Job, table: pl.DataFrame, backbone: Backbone, frozen: bool, mirrored: bool = False, views: str = "gentle"
) -> Faces:
    """The views for training are `views` of the pixels or, if `frozen`, the face and its `mirrored` self."""
    crops = table["crop"].to_list()
    labels = torch.from_numpy(tables.unpack_labels(table)[0]) if "labels" in table else torch.empty(len(crops), 0)
    weights = (
        torch.from_numpy(tables.unpack_labels(table, "weights")[0])
        if "weights" in table
        else labels.new_ones(len(crops), 1)
    )
    if not frozen:
        return Faces(crops, labels, weights, LiveTokens(job.workspace, backbone, views))
    source = CachedTokens(job, backbone)
    source.prepare(crops)
    if mirrored:
        source.prepare(crops, mirrored=True)
    return Faces(crops, labels, weights, source)
