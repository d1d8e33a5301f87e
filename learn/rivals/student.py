"""The one network that every compared method trains, and what a method is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from learn.backbone import Backbone
from learn.classifier import Classifier
from learn.faces import Faces
from learn.fit import Trainer
from learn.heads import two_layers
from learn.settings import Schedule

ADAPTER_WIDTH = 128


class Student(Classifier):
    """The adapter starts as the identity. On a frozen backbone, it holds all that self-supervision learns."""

    def __init__(self, attributes: Sequence[str], backbone: Backbone) -> None:
        super().__init__(attributes, backbone)
        self.adapter = two_layers(backbone.channels, ADAPTER_WIDTH, backbone.channels)
        for weight in self.adapter[-1].parameters():
            nn.init.zeros_(weight)
        # A method's own head, which goes when its step ends.
        self.head: nn.Module = nn.Identity()

    def adapted(self, tokens: Tensor) -> Tensor:
        change: Tensor = self.adapter(self.pooling.standardised(tokens))
        return tokens + self.pooling.spread * change

    def logits(self, tokens: Tensor) -> Tensor:
        return super().logits(self.adapted(tokens))

    def vector(self, tokens: Tensor) -> Tensor:
        """[batch, channels]. A frozen backbone has only two views, so random regions stand in for crops."""
        if self.training and not any(weight.requires_grad for weight in self.backbone.parameters()):
            return F.dropout(self._regions(tokens).mean(1), 0.2)
        return self.pooling.standardised(self.adapted(tokens)).mean(1)

    def _regions(self, tokens: Tensor) -> Tensor:
        kept = F.dropout(tokens.new_ones(*tokens.shape[:2], 1), 0.5 * (tokens.shape[1] > 1))
        return kept * self.pooling.standardised(self.adapted(tokens))

    @torch.no_grad()
    def vectors_of(self, faces: Faces) -> Tensor:
        self.eval()
        return F.normalize(torch.cat(list(faces.map(lambda tokens: self.vector(tokens).cpu()))), dim=-1)


@dataclass
class Lesson:
    """`trainer` takes a name for its checkpoint. Call it after setting the student's head."""

    student: Student
    labelled: Faces
    pool: Faces
    schedule: Schedule
    trainer: Callable[[str, Schedule], Trainer]

    def fit(self, name: str, loss: Callable[[Tensor], Tensor], head: nn.Module | None = None) -> None:
        """Spend the whole budget on batches of the pool."""
        self.student.head = (head or nn.Identity()).to(self.student.pooling.spread.device)
        self.trainer(name, self.schedule).fit(name, len(self.pool), loss)


def some(faces: Faces, count: int) -> Tensor:
    return torch.randint(len(faces), (count,))
