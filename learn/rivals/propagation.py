"""Label propagation (Iscen et al., 2019): labels diffuse along a graph of neighbours, and count by their certainty."""

import math
from dataclasses import replace

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import cg
from torch import Tensor

from learn.neighbours import nearest_others
from learn.rivals.student import Lesson, some

NEIGHBOURS, SHARPNESS, SPREAD = 50, 3, 0.99


def teach(lesson: Lesson) -> None:
    student, labelled = lesson.student, lesson.labelled
    shares = diffuse(torch.cat([student.vectors_of(labelled), student.vectors_of(lesson.pool)]), labelled.labels)
    entropy = torch.special.entr(shares) + torch.special.entr(1 - shares)
    guessed = replace(lesson.pool, labels=shares.round(), weights=1 - entropy / math.log(2))

    def loss(rows: Tensor) -> Tensor:
        return student.loss_on(guessed, rows) + student.loss_on(labelled, some(labelled, len(rows)))

    lesson.fit("Label propagation", loss)


def diffuse(vectors: Tensor, labels: Tensor) -> Tensor:
    """The first rows have the labels. For each other row and attribute: the share of yes in what reaches it."""
    rows, distances = nearest_others(vectors, NEIGHBOURS)
    size, likeness = len(vectors), (1 - distances / 2).clamp(min=0) ** SHARPNESS
    starts = np.arange(size + 1) * rows.shape[1]
    graph = sparse.csr_array((likeness.flatten().numpy(), rows.flatten().numpy(), starts), (size, size))
    graph = graph + graph.T
    scale = sparse.diags_array(graph.sum(1).clip(min=1e-12) ** -0.5)
    system = sparse.eye_array(size) - SPREAD * scale @ graph @ scale

    def reached(answer: int) -> Tensor:
        sources = np.pad((labels == answer).double().numpy(), [(0, size - len(labels)), (0, 0)])
        solved = np.stack([cg(system, source, maxiter=20)[0] for source in sources.T], axis=1)
        return torch.from_numpy(solved[len(labels) :]).float().clamp(min=1e-12)

    yes, no = reached(1), reached(0)
    return yes / (yes + no)
