"""One vector for each image, and the views of it that training compares."""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from learn.faces import Faces
from learn.neighbours import nearest_others

PARTNERS = 10


class Vectors:
    """A backbone that learns sees augmented pixels.

    A frozen one would need a pass for each view, and has learnt to ignore augmentation. So each image passes
    once, and its other views are the images nearest to it.
    """

    def __init__(self, images: Faces, frozen: bool) -> None:
        self.images = images
        self.table = torch.cat(list(images.map(lambda tokens: tokens[:, 0].clone()))) if frozen else None

    def __len__(self) -> int:
        return len(self.images)

    def plain(self, rows: Tensor) -> Tensor:
        return self.images.tokens(rows)[:, 0] if self.table is None else self.table[rows]

    def views(self, rows: Tensor) -> Tensor:
        return self.images.tokens(rows, view=0)[:, 0] if self.table is None else self.table[rows]

    def other_views(self, rows: Tensor) -> Tensor:
        return self.views(self._others(rows))

    def two_views(self, rows: Tensor) -> Tensor:
        return self.views(torch.cat([rows, self._others(rows)]))

    def batches(self) -> tuple[Tensor, ...]:
        return tuple(torch.arange(len(self)).split(self.images.source.batch_size))

    def _others(self, rows: Tensor) -> Tensor:
        return rows if self.table is None else self._partners[rows, torch.randint(self._partners.shape[1], rows.shape)]

    @cached_property
    def _partners(self) -> Tensor:
        assert self.table is not None
        standard = F.batch_norm(self.table, None, None, training=True)
        return nearest_others(standard, PARTNERS).rows.cpu()
