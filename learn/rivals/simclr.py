"""SimCLR (Chen et al., 2020): two views of a face should pick each other out."""

from torch import Tensor

from learn.heads import two_layers
from learn.losses import nt_xent
from learn.rivals.student import Lesson

TEMPERATURE = 0.5


def teach(lesson: Lesson) -> None:
    student, head = lesson.student, two_layers(lesson.student.backbone.channels, 512, 128)

    def loss(rows: Tensor) -> Tensor:
        return nt_xent(head(student.vector(lesson.pool.two_views(rows))), TEMPERATURE)

    lesson.fit("SimCLR", loss, head)
