"""The attribute classifier, and its file."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from curate.files import written_atomically
from curate.progress import progress
from learn.backbone import Backbone
from learn.faces import Faces
from learn.heads import AttributePooling, HeadwiseLinear
from learn.settings import BackboneSettings

FACES_TO_STANDARDISE_ON = 512


class Classifier(nn.Module):
    def __init__(self, attributes: Sequence[str], backbone: Backbone) -> None:
        super().__init__()
        self.attributes, self.backbone = list(attributes), backbone
        self.is_frozen = True
        with torch.no_grad():
            _, tokens, self.channels = backbone(backbone.mean.new_zeros(1, 3, 128, 128)).shape
        self.pooling = AttributePooling(len(attributes), tokens, self.channels)
        self.readout = HeadwiseLinear(len(attributes), self.channels, 1, gain=0)

    @torch.no_grad()
    def start_from(self, faces: Faces) -> None:
        """Begin at these faces' statistics, and by predicting how common each attribute is."""
        rows = torch.arange(min(len(faces), FACES_TO_STANDARDISE_ON))
        self.pooling.standardise_to(torch.cat([faces.tokens(part) for part in rows.split(faces.source.batch_size)]))
        share = (faces.labels.nansum(0) + 0.5) / ((~faces.labels.isnan()).sum(0) + 1)
        self.readout.bias.copy_(share.logit().view(-1, 1, 1))

    def logits(self, tokens: Tensor) -> Tensor:
        """[batch, tokens, channels] -> [batch, attributes]"""
        logits: Tensor = self.readout(self.pooling(tokens))
        return logits.squeeze(-1).T

    def forward(self, faces: Tensor) -> Tensor:
        """Aligned faces [batch, 3, 128, 128] in 0..1 -> probabilities [batch, attributes]."""
        return self.logits(self.backbone(faces)).sigmoid()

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

    def save(self, path: Path) -> None:
        """The file is whole in itself: it holds the backbone's weights and all settings."""
        about = {
            "arguments": self.arguments(),
            "backbone": self.backbone.settings.model_dump(),
            "frozen": self.is_frozen,
        }
        tensors = {name: tensor.cpu().contiguous() for name, tensor in self.state_dict().items()}
        with written_atomically(path) as partial:
            save_file(tensors, partial, {"facewinnow": json.dumps(about)})

    @classmethod
    def load(cls, path: Path, device: torch.device) -> Self:
        with safe_open(path, "pt") as file:
            about = json.loads(file.metadata()["facewinnow"])
        model = cls(backbone=Backbone(BackboneSettings(**about["backbone"]), pretrained=False), **about["arguments"])
        model.load_state_dict(load_file(path))
        model.is_frozen = about["frozen"]
        return model.to(device).eval()
