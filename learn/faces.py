"""Feeds faces to the heads as tokens: cached while the backbone is frozen, computed once it is tuned."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np
import polars as pl
import torch
from torch import Tensor

from curate import images, tables
from curate.files import require_space
from curate.images import Pixels
from curate.progress import progress
from curate.stage import Job
from learn import team
from learn.augment import VIEWS
from learn.backbone import Backbone
from learn.device import free_gpu_memory
from learn.feature_cache import FeatureCache
from learn.resident import Resident

Outcome = TypeVar("Outcome")


def as_batch(crops: Sequence[Pixels], device: torch.device) -> Tensor:
    return torch.from_numpy(np.stack(crops)).to(device).permute(0, 3, 1, 2) / 255


class Tokens(Protocol):
    batch_size: int

    def __call__(self, crops: Sequence[str], views: Sequence[int] = ()) -> Tensor:
        """[faces, tokens, channels] of the plain faces; or, for training, of them all in each view, 0 or 1."""

    def pixels(self, crops: Sequence[str]) -> Tensor: ...


class LiveTokens:
    def __init__(self, read: Callable[[str], Pixels], backbone: Backbone, views: str = "gentle") -> None:
        self.backbone, self.augment, self.batch_size = backbone, VIEWS[views], backbone.batch_size()
        self.decoded: Resident[str] = Resident(
            lambda crops: torch.from_numpy(np.stack([read(crop) for crop in crops])), backbone.mean.device
        )

    def pixels(self, crops: Sequence[str]) -> Tensor:
        return self.decoded(crops, keep=False).permute(0, 3, 1, 2) / 255

    def __call__(self, crops: Sequence[str], views: Sequence[int] = ()) -> Tensor:
        if views:
            return self.backbone.view(torch.cat([self.decoded(crops)] * len(views)), self.augment)
        tokens: Tensor = self.backbone(self.pixels(crops))
        return tokens


class CachedTokens:
    """View 1 is the mirror image, and view 0 the face itself."""

    def __init__(self, folder: Path, live: LiveTokens) -> None:
        self.live, self.folder, self.cache = live, folder, FeatureCache(folder)
        device = live.backbone.mean.device
        self.batch_size = max(256, min(4096, free_gpu_memory(device) // 10**7))
        self.stored = [Resident(partial(self._stored, mirrored), device) for mirrored in (False, True)]

    def pixels(self, crops: Sequence[str]) -> Tensor:
        return self.live.pixels(crops)

    @torch.no_grad()
    def prepare(self, crops: Sequence[str], mirrored: bool = False) -> None:
        missing, backbone = team.from_leader(self.cache.missing(crops, mirrored)), self.live.backbone
        size = 2 * len(missing) * backbone.tokens * backbone.channels
        require_space(self.folder, size, "Keeping the backbone's features", "lower the backbone's `grid`")

        def computed(batch: list[str]) -> tuple[list[str], Tensor]:
            faces = self.live.pixels(batch)
            return batch, backbone(faces.flip(-1) if mirrored else faces).half().cpu()

        at_once = team.from_leader(self.live.batch_size)
        batches = [missing[start : start + at_once] for start in range(0, len(missing), at_once)]
        with progress("Computing features", len(missing), "images") as advance:
            for batch, tokens in team.map_in_turn(computed, batches):
                if team.rank() == 0:
                    self.cache.put(batch, mirrored, tokens.numpy())
                advance(len(batch))
        team.from_leader(None)

    def __call__(self, crops: Sequence[str], views: Sequence[int] = ()) -> Tensor:
        tokens = torch.cat([self.stored[view](crops, keep=bool(views)) for view in views or [0]])
        return tokens.float().view(len(tokens), self.live.backbone.tokens, -1)

    def _stored(self, mirrored: bool, crops: Sequence[str]) -> Tensor:
        return torch.from_numpy(self.cache.get(crops, mirrored))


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
        return self.source([self.crops[row] for row in rows.tolist()], () if view is None else [view])

    def two_views(self, rows: Tensor) -> Tensor:
        """[2 * rows, tokens, channels]: all the first views, then all the second."""
        return self.source([self.crops[row] for row in rows.tolist()], (0, 1))

    def batches(self) -> Iterator[Tensor]:
        """The plain tokens of all faces, in order."""
        return map(self.tokens, torch.arange(len(self)).split(self.source.batch_size) if self.crops else ())

    def map(self, function: Callable[[Tensor], Outcome], activity: str | None = None) -> Iterator[Outcome]:
        """Apply a function to each of those batches. Under `torchrun`, the processes share them out."""
        batches = torch.arange(len(self)).split(team.from_leader(self.source.batch_size)) if self.crops else ()
        outcomes = team.map_in_turn(lambda rows: function(self.tokens(rows)), batches)
        with progress(activity, len(self), "images") as advance:
            for rows, outcome in zip(batches, outcomes, strict=True):
                advance(len(rows))
                yield outcome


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
    live = LiveTokens(lambda crop: images.load_crop(job.workspace.root / crop), backbone, views)
    if not frozen:
        return Faces(crops, labels, weights, live)
    source = CachedTokens(job.store("features", backbone.weights), live)
    source.prepare(crops)
    if mirrored:
        source.prepare(crops, mirrored=True)
    return Faces(crops, labels, weights, source)
