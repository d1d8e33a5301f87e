"""The attribute classifier: a backbone, a place to look for each attribute, and a linear readout."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from learn.backbone import Backbone, Learner
from learn.heads import AttributePooling, HeadwiseLinear
from learn.losses import cross_entropy

if TYPE_CHECKING:
    from learn.faces import Faces

FACES_TO_STANDARDISE_ON = 512


class Classifier(Learner):
    def __init__(self, attributes: Sequence[str], backbone: Backbone, readouts: int = 1) -> None:
        super().__init__(backbone)
        self.attributes = list(attributes)
        self.pooling = AttributePooling(len(attributes), backbone.tokens, backbone.channels)
        self.readout = HeadwiseLinear(len(attributes), backbone.channels, readouts, gain=0)

    @torch.no_grad()
    def start_from(self, faces: "Faces") -> None:
        """Begin at these faces' statistics, and by predicting how common each attribute is."""
        rows = torch.arange(min(len(faces), FACES_TO_STANDARDISE_ON))
        self.pooling.standardise_to(torch.cat([faces.tokens(part) for part in rows.split(faces.source.batch_size)]))
        self.readout.bias.copy_(faces.base_rates.logit().view(-1, 1, 1))

    @torch.no_grad()
    def favour_rare_answers(self, base_rates: Tensor, balance: float) -> None:
        """At 1 it is as if yes and no were equally common. A little raises F1 at a small cost in accuracy."""
        self.readout.bias.sub_(balance * base_rates.logit().view(-1, 1, 1).to(self.readout.bias))

    def logits(self, tokens: Tensor) -> Tensor:
        """[batch, tokens, channels] -> [batch, attributes]"""
        logits: Tensor = self.readout(self.pooling(tokens))
        return logits.mean(-1).T

    @torch.no_grad()
    def logits_of(self, faces: "Faces", activity: str | None = None) -> Tensor:
        self.eval()
        return torch.cat(list(faces.map(lambda tokens: self.logits(tokens).cpu(), activity)))

    def loss_on(self, faces: "Faces", rows: Tensor, views: int = 2) -> Tensor:
        logits = self.logits(faces.tokens(rows, view=int(torch.randint(views, ()))))
        return cross_entropy(logits, faces.labels[rows].to(logits.device), faces.weights[rows].to(logits.device))

    def validation_loss(self, faces: "Faces") -> float:
        return cross_entropy(self.logits_of(faces), faces.labels).item()

    def arguments(self) -> dict[str, Any]:
        """What the constructor needs besides the backbone."""
        return {"attributes": self.attributes}
