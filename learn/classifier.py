"""The attribute classifier: a backbone, a place to look for each attribute, and a linear readout."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from curate.progress import progress
from learn.backbone import Backbone
from learn.faces import Faces
from learn.heads import AttributePooling, HeadwiseLinear
from learn.settings import BackboneSettings

FACES_TO_STANDARDISE_ON = 512


class Classifier(nn.Module):
    def __init__(self, attributes: Sequence[str], backbone: Backbone, readouts: int = 1) -> None:
        super().__init__()
        self.attributes, self.backbone = list(attributes), backbone
        self.is_frozen = True
        self.pooling = AttributePooling(len(attributes), backbone.tokens, backbone.channels)
        self.readout = HeadwiseLinear(len(attributes), backbone.channels, readouts, gain=0)

    @torch.no_grad()
    def start_from(self, faces: Faces) -> None:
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
    def logits_of(self, faces: Faces, activity: str | None = None) -> Tensor:
        self.eval()
        parts = []
        with progress(activity, len(faces), "faces") as advance:
            for tokens in faces.batches():
                parts.append(self.logits(tokens).cpu())
                advance(len(tokens))
        return torch.cat(parts)

    def arguments(self) -> dict[str, Any]:
        """What the constructor needs besides the backbone."""
        return {"attributes": self.attributes}

    def blueprint(self) -> dict[str, Any]:
        """All but the weights."""
        return {
            "arguments": self.arguments(),
            "backbone": self.backbone.settings.model_dump(exclude={"file"}),
            "weights": self.backbone.weights,
            "config": self.backbone.network.config,
            "frozen": self.is_frozen,
        }

    @classmethod
    def from_blueprint(cls, blueprint: dict[str, Any]) -> Self:
        backbone = Backbone(BackboneSettings(**blueprint["backbone"]), pretrained=False, config=blueprint["config"])
        backbone.weights = blueprint["weights"]
        model = cls(backbone=backbone, **blueprint["arguments"])
        model.is_frozen = blueprint["frozen"]
        return model
