"""CL-PL and VCL-PL: the pool comes with its teacher's labels."""

from functools import partial

from learn.rivals.student import Lesson


def teach(lesson: Lesson) -> None:
    lesson.fit("Soft labels", partial(lesson.student.loss_on, lesson.pool))
