"""A pretrained network that turns a face into a few tokens, each for one region."""

from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from curate.errors import UserError, did_you_mean
from curate.model_files import ModelFile
from learn.device import has_fast_bfloat16
from learn.settings import BackboneSettings


def weights_of(name: str) -> ModelFile:
    config = timm.get_pretrained_cfg(name) if name in timm.list_pretrained() else None
    if not config or not config.hf_hub_id:
        raise UserError(f'timm has no pretrained backbone "{name}". {did_you_mean(name, timm.list_pretrained())}')
    return ModelFile(config.hf_hub_id, "model.safetensors", local_name=f"{name}.safetensors")


class Backbone(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, settings: BackboneSettings, pretrained: bool) -> None:
        super().__init__()
        self.settings = settings
        overlay = {"file": str(weights_of(settings.name).locate())} if pretrained else None
        config = timm.get_pretrained_cfg(settings.name)
        assert config
        size: dict[str, Any] = {"img_size": settings.size} if config.fixed_input_size else {}
        self.network = timm.create_model(
            settings.name, pretrained, pretrained_cfg_overlay=overlay, num_classes=0, **size
        )
        self.register_buffer("mean", torch.tensor(config.mean).view(3, 1, 1))
        self.register_buffer("std", torch.tensor(config.std).view(3, 1, 1))
        for module in self.network.modules():
            if type(module) is nn.Linear:
                module.__class__ = _PointwiseLinear
        self.eval()

    def train(self, mode: bool = True) -> "Backbone":
        """Batch statistics stay as pretrained, so that tuning starts from the features that were cached."""
        return super().train(False)

    def forward(self, faces: Tensor) -> Tensor:
        """[batch, 3, height, width] in 0..1 -> [batch, 1 + grid * grid, channels]."""
        size = self.settings.size
        if 0 <= (spare := faces.shape[-1] - size) <= 4:  # Trimming a pixel or two keeps the detail.
            faces = faces[..., spare // 2 : spare // 2 + size, spare // 2 : spare // 2 + size]
        else:
            faces = F.interpolate(faces, size, mode="bicubic", antialias=True)
        with torch.autocast(faces.device.type, torch.bfloat16, enabled=has_fast_bfloat16(faces.device)):
            features = self.network.forward_features((faces - self.mean) / self.std).float()  # type: ignore[operator]
        whole, plane = self._as_plane(features)
        # As a product of matrices, pooling works for any size on every device.
        pool = F.adaptive_avg_pool1d(torch.eye(plane.shape[1]), self.settings.grid).to(plane)
        cells = torch.einsum("bhwc,hi,wj->bijc", plane, pool, pool).flatten(1, 2)
        return torch.cat([whole.unsqueeze(1), cells], dim=1)

    def _as_plane(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The class token, or else the mean, and the features as [batch, height, width, channels]."""
        if features.ndim == 3:
            prefix: int = getattr(self.network, "num_prefix_tokens", 0)
            side = round((features.shape[1] - prefix) ** 0.5)
            whole = features[:, 0] if prefix else features.mean(1)
            return whole, features[:, prefix:].unflatten(1, (side, side))
        plane = features if getattr(self.network, "output_fmt", "") == "NHWC" else features.permute(0, 2, 3, 1)
        return plane.mean((1, 2)), plane


class _PointwiseLinear(nn.Linear):
    """On a CPU, torch's convolutions use oneDNN, which beats its float32 matrix product on AMD's."""

    def forward(self, input: Tensor) -> Tensor:
        if input.device.type != "cpu" or input.ndim != 3 or torch.is_autocast_enabled("cpu"):
            return super().forward(input)
        output = F.conv2d(input.unsqueeze(2).permute(0, 3, 1, 2), self.weight[:, :, None, None], self.bias)
        return output.permute(0, 2, 3, 1).squeeze(2)
