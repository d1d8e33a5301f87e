"""DeepCluster (Caron et al., 2018): each epoch, k-means gives the classes to learn."""

from dataclasses import replace

import torch
from sklearn.cluster import MiniBatchKMeans
from torch import Tensor, nn
from torch.nn import functional as F

from learn.rivals.student import Lesson

# ImageNet's 1.28 million images had 10,000 clusters.
FACES_PER_CLUSTER = 128


def teach(lesson: Lesson) -> None:
    for epoch in range(lesson.schedule.epochs):
        _learn_clusters(replace(lesson, schedule=lesson.schedule.model_copy(update={"epochs": 1})), epoch)


def _learn_clusters(lesson: Lesson, epoch: int) -> None:
    student, count = lesson.student, max(2, len(lesson.pool) // FACES_PER_CLUSTER)
    vectors = student.vectors_of(lesson.pool).numpy()
    clusters = torch.from_numpy(MiniBatchKMeans(count, random_state=epoch).fit_predict(vectors)).long()
    evenly = 1 / clusters.bincount(minlength=count).clamp(min=1)
    head = nn.Linear(student.backbone.channels, count)
    for weight in head.parameters():
        nn.init.zeros_(weight)

    def loss(rows: Tensor) -> Tensor:
        logits = head(student.vector(lesson.pool.tokens(rows, view=int(torch.randint(2, ())))))
        return F.cross_entropy(logits, clusters[rows].to(logits.device), evenly.to(logits.device))

    lesson.fit(f"DeepCluster {epoch + 1}", loss, head)
