"""Random views of a batch of aligned faces, made on the batch's device."""

import torch
from torch import Tensor
from torch.nn import functional as F


def augment(faces: Tensor) -> Tensor:
    """[batch, 3, height, width] in 0..1. Views are gentle: a deep crop or a new hue can change an attribute."""

    def around(centre: float, reach: float) -> Tensor:
        return centre + reach * (2 * torch.rand(len(faces), device=faces.device) - 1)

    zoom, angle, mirror = around(0.95, 0.07), around(0, 0.1), around(0, 1).sign()
    cos, sin = zoom * angle.cos(), zoom * angle.sin()
    transforms = torch.stack([mirror * cos, -sin, around(0, 0.05), mirror * sin, cos, around(0, 0.05)], dim=1)
    grid = F.affine_grid(transforms.view(-1, 2, 3), list(faces.shape), align_corners=False)
    faces = F.grid_sample(faces, grid, padding_mode="reflection", align_corners=False)

    brightness, contrast, saturation = (around(1, 0.15).view(-1, 1, 1, 1) for _ in range(3))
    faces = faces.mean(1, keepdim=True).lerp(faces, saturation)
    faces = faces.mean((1, 2, 3), keepdim=True).lerp(faces, contrast)
    return (faces * brightness).clamp(0, 1)
