"""The final model, and the file that holds it or a teacher."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import polars as pl
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from curate.files import written_atomically
from curate.stage import Job
from learn.backbone import Backbone
from learn.classifier import Classifier
from learn.faces import load_faces
from learn.settings import BackboneSettings
from learn.vcl import Teacher

Kind = TypeVar("Kind", bound=Classifier)


class Model(nn.Module):
    """One or more classifiers, whose logits are averaged."""

    def __init__(self, members: Sequence[Classifier]) -> None:
        super().__init__()
        self.members, self.attributes = members, members[0].attributes
        self.registered = nn.ModuleList(members)

    @property
    def device(self) -> torch.device:
        return self.members[0].backbone.mean.device

    def forward(self, faces: Tensor) -> Tensor:
        """Aligned faces [batch, 3, 128, 128] in 0..1 -> probabilities [batch, attributes]."""
        return torch.stack([member.logits(member.backbone(faces)) for member in self.members]).mean(0).sigmoid()

    def probabilities(self, job: Job, table: pl.DataFrame, activity: str | None = None) -> Tensor:
        """The same for the faces of a workspace, with cached features wherever a backbone is frozen."""
        logits = [
            each.logits_of(load_faces(job, table, each.backbone, each.is_frozen), activity) for each in self.members
        ]
        return torch.stack(logits).mean(0).sigmoid()

    def save(self, path: Path) -> None:
        """The file is whole in itself: it holds the backbones' weights and all settings."""
        tensors = {name: tensor.cpu().contiguous() for name, tensor in self.registered.state_dict().items()}
        with written_atomically(path) as partial:
            save_file(tensors, partial, {"facewinnow": json.dumps(list(map(_blueprint, self.members)))})

    @classmethod
    def load(cls, path: Path, device: torch.device) -> "Model":
        return cls(_load_members(path, Classifier, device)).eval()


def load_teacher(path: Path, device: torch.device) -> Teacher:
    return _load_members(path, Teacher, device)[0]


def _load_members(path: Path, kind: type[Kind], device: torch.device) -> list[Kind]:
    with safe_open(path, "pt") as file:
        members = [_built(kind, blueprint) for blueprint in json.loads(file.metadata()["facewinnow"])]
    nn.ModuleList(members).load_state_dict(load_file(path))
    return [member.to(device).eval() for member in members]


def _blueprint(model: Classifier) -> dict[str, Any]:
    """All but the weights."""
    return {
        "arguments": model.arguments(),
        "backbone": model.backbone.settings.model_dump(exclude={"file"}),
        "weights": model.backbone.weights,
        "config": model.backbone.network.config,
        "frozen": model.is_frozen,
    }


def _built(kind: type[Kind], blueprint: dict[str, Any]) -> Kind:
    backbone = Backbone(BackboneSettings(**blueprint["backbone"]), pretrained=False, config=blueprint["config"])
    backbone.weights = blueprint["weights"]
    model = kind(backbone=backbone, **blueprint["arguments"])
    model.is_frozen = blueprint["frozen"]
    return model
