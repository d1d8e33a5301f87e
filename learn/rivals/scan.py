"""SCAN as pretraining: after SimCLR, a face and its neighbours should share a cluster."""

import torch
from torch import Tensor, nn

from learn.clustering import neighbourhoods
from learn.clustering.scan import Partners, scan_loss
from learn.rivals.student import Lesson

NEIGHBOURS, CLUSTERS = 20, 20


def teach(lesson: Lesson) -> None:
    student, pool = lesson.student, lesson.pool
    partners = Partners(neighbourhoods.nearest(student.vectors_of(pool), NEIGHBOURS), len(pool))
    head = nn.Linear(student.backbone.channels, CLUSTERS)

    def loss(rows: Tensor) -> Tensor:
        tokens = pool.tokens(torch.cat([rows, partners(rows)]), view=int(torch.randint(2, ())))
        return scan_loss(*head(student.vector(tokens))[None].chunk(2, dim=1)).mean()

    lesson.fit("SCAN", loss, head)
