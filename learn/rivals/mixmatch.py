"""MixMatch (Berthelot et al., 2019): guess, sharpen and mix. It mixes tokens, so that cached ones will do."""

import torch
from torch import Tensor
from torch.distributions import Beta

from learn.losses import cross_entropy
from learn.rivals.student import Lesson, some

TEMPERATURE, MIXING, UNLABELLED_WEIGHT = 0.5, 0.75, 10


def teach(lesson: Lesson) -> None:
    student, labelled, trainer = lesson.student, lesson.labelled, lesson.trainer("MixMatch", lesson.schedule)

    def loss(rows: Tensor) -> Tensor:
        known, count = some(labelled, len(rows)), len(rows)
        tokens = torch.cat([labelled.tokens(known, view=int(torch.randint(2, ()))), lesson.pool.two_views(rows)])
        with torch.no_grad():
            guesses = student.logits(tokens[count:]).sigmoid().view(2, count, -1).mean(0)
        sharpened = (guesses.logit(1e-6) / TEMPERATURE).sigmoid()
        targets = torch.cat([labelled.labels[known].to(tokens.device), sharpened, sharpened])
        share, others = float(Beta(MIXING, MIXING).sample()), torch.randperm(len(tokens))
        tokens, targets = (each.lerp(each[others], min(share, 1 - share)) for each in (tokens, targets))
        logits = student.logits(tokens)
        gaps = (logits[count:].sigmoid() - targets[count:].nan_to_num()).square() * ~targets[count:].isnan()
        return cross_entropy(logits[:count], targets[:count]) + trainer.done * UNLABELLED_WEIGHT * gaps.mean()

    trainer.fit("MixMatch", len(lesson.pool), loss)
