"""The pretrained networks: any of timm's, any SigLIP, and the paper's AlexNet."""

import json
from pathlib import Path
from pickle import UnpicklingError
from typing import TYPE_CHECKING, Any

import timm
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from curate.errors import UserError, did_you_mean
from curate.model_files import ModelFile

if TYPE_CHECKING:
    from learn.settings import BackboneSettings

Config = dict[str, Any]


class Network(nn.Module):
    """Takes standardised faces to one vector [batch, channels] and a plane [batch, height, width, channels]."""

    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    # What it takes, besides the settings, to build this network again without the hub.
    config: Config | None = None
    # A transformer's blocks, in order.
    blocks: list[nn.Module]


def load_network(settings: "BackboneSettings", pretrained: bool, config: Config | None = None) -> Network:
    kind = Siglip if settings.is_siglip else AlexNet if settings.name == "alexnet" else Timm
    if pretrained and settings.file and not Path(settings.file).exists():
        raise UserError(f"{settings.file} does not exist. It is the `file` of the backbone {settings.name}.")
    try:
        return kind(settings, pretrained, config)
    except (RuntimeError, SafetensorError, UnpicklingError, LookupError, ValueError, EOFError) as error:
        cause = str(error).strip()[:200]
        raise UserError(f"{settings.file or 'The download'} holds no weights of {settings.name}: {cause}") from error


def _keep_first(blocks: nn.ModuleList | nn.Sequential | None, settings: "BackboneSettings") -> list[nn.Module]:
    if settings.depth:
        if blocks is None or settings.depth > len(blocks):
            raise UserError(f"{settings.name} does not have {settings.depth} transformer blocks. Set `depth` to 0.")
        del blocks[settings.depth :]
    return list(blocks or [])


def _square(tokens: Tensor) -> Tensor:
    return torch.unflatten(tokens, 1, (round(int(tokens.shape[1]) ** 0.5), -1))


def timm_weights(name: str) -> Path:
    hub_id = _timm_config(name).hf_hub_id or f"timm/{name}"
    return ModelFile(hub_id, "model.safetensors", local_name=f"{name}.safetensors").locate()


def _timm_config(name: str) -> timm.models.PretrainedCfg:
    known = timm.list_pretrained()
    if not (config := timm.get_pretrained_cfg(name) if name in known or name in timm.list_models() else None):
        raise UserError(f'timm has no backbone "{name}". {did_you_mean(name, known)}')
    return config


class Timm(Network):
    def __init__(self, settings: "BackboneSettings", pretrained: bool, config: Config | None) -> None:
        super().__init__()
        name = settings.name.removeprefix("timm/")
        about = _timm_config(name)
        self.mean, self.std = about.mean, about.std
        overlay = {"file": settings.file or str(timm_weights(name)), "custom_load": False} if pretrained else None
        size: Config = {"img_size": settings.size} if about.fixed_input_size else {}
        self.model: Any = timm.create_model(name, pretrained, pretrained_cfg_overlay=overlay, num_classes=0, **size)
        is_transformer = hasattr(self.model, "num_prefix_tokens")
        self.blocks = _keep_first(getattr(self.model, "blocks", None) if is_transformer else None, settings)

    def forward(self, faces: Tensor) -> tuple[Tensor, Tensor]:
        features = self.model.forward_features(faces)
        if features.ndim == 3:
            prefix = getattr(self.model, "num_prefix_tokens", 0)
            has_class_token = getattr(self.model, "cls_token", None) is not None  # A prefix may be registers alone.
            return features[:, 0] if has_class_token else features[:, prefix:].mean(1), _square(features[:, prefix:])
        plane = features if getattr(self.model, "output_fmt", "") == "NHWC" else features.permute(0, 2, 3, 1)
        return plane.mean((1, 2)), plane


def siglip_file(settings: "BackboneSettings", name: str) -> Path:
    if settings.file:
        return Path(settings.file, name)
    return ModelFile(settings.name, name, local_name=f"{settings.name.rpartition('/')[2]}/{name}").locate()


class Siglip(Network):
    mean = std = (0.5, 0.5, 0.5)

    def __init__(self, settings: "BackboneSettings", pretrained: bool, config: Config | None) -> None:
        from transformers import SiglipVisionConfig, SiglipVisionModel

        super().__init__()
        self.config = config or json.loads(siglip_file(settings, "config.json").read_bytes())["vision_config"]
        self.model: Any = SiglipVisionModel(SiglipVisionConfig(**self.config | {"vision_use_head": False}))
        self.blocks = _keep_first(self.model.encoder.layers, settings)
        if pretrained:  # The file holds the text tower too, which stays on the disk.
            with safe_open(siglip_file(settings, "model.safetensors"), "pt") as file:
                self.model.load_state_dict(
                    {key: file.get_tensor(f"vision_model.{key}") for key in self.model.state_dict()}
                )

    def forward(self, faces: Tensor) -> tuple[Tensor, Tensor]:
        tokens = self.model(faces, interpolate_pos_encoding=True).last_hidden_state
        return tokens.mean(1), _square(tokens)


class AlexNet(Network):
    """Its features are the 4,096 of the second dense layer, which know no places."""

    def __init__(self, settings: "BackboneSettings", pretrained: bool, config: Config | None) -> None:
        from torchvision.models import AlexNet_Weights, alexnet

        super().__init__()
        self.model, self.blocks = alexnet(), _keep_first(None, settings)
        published = AlexNet_Weights.IMAGENET1K_V1
        if pretrained and settings.file:
            self.model.load_state_dict(torch.load(settings.file, "cpu", weights_only=True))
        elif pretrained:
            try:
                self.model.load_state_dict(published.get_state_dict(progress=False, check_hash=True))
            except OSError as error:
                raise UserError(
                    f"AlexNet's weights could not be downloaded ({error}). Get {published.url} elsewhere, "
                    "and name the file in train.backbone.file and finetune.backbone.file."
                ) from error
        del self.model.classifier[-1]

    def forward(self, faces: Tensor) -> tuple[Tensor, Tensor]:
        features = self.model(faces)
        return features, features[:, None, None]
