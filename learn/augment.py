"""Random views of a batch of aligned faces [batch, 3, height, width] in 0..1, made on the batch's device."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.transforms.v2.functional import rgb_to_grayscale


def gentle(faces: Tensor) -> Tensor:
    """A deep crop or a new hue can change an attribute, so there is neither."""
    zoom, angle = _uniform(faces, 0.88, 1.02), _uniform(faces, -0.1, 0.1)
    x, y = (_uniform(faces, -0.05, 0.05) for _ in range(2))
    return _recolour(_warp(faces, zoom, zoom, angle, x, y), *(_uniform(faces, 0.85, 1.15) for _ in range(3)))


def paper(faces: Tensor) -> Tensor:
    """A crop of 20 to 100% of the area, colour jitter four times in five, and grey one time in five."""
    area, aspect = _uniform(faces, 0.2, 1), _uniform(faces, math.log(3 / 4), math.log(4 / 3)).exp()
    width, height = (area * aspect).sqrt().clamp(max=1), (area / aspect).sqrt().clamp(max=1)
    x, y = (_uniform(faces, -1, 1) * (1 - side) for side in (width, height))
    faces = _warp(faces, width, height, torch.zeros_like(x), x, y)
    jittered = _recolour(faces, *(_uniform(faces, 0.6, 1.4) for _ in range(3)))
    faces = shift_hue(jittered, _uniform(faces, -0.1, 0.1)).where(_uniform(faces, 0, 1) < 0.8, faces)
    return torch.where(_uniform(faces, 0, 1) < 0.2, rgb_to_grayscale(faces), faces)


def spoil(faces: Tensor) -> Tensor:
    """Not a view to train on: each face is small, noisy or dark, to some degree, as the web's often are."""
    sides = (16 * 8 ** torch.rand(len(faces))).int().tolist()
    small = (F.interpolate(face[None], side, mode="area") for face, side in zip(faces, sides, strict=True))
    faces = torch.cat([F.interpolate(face, faces.shape[-2:], mode="bicubic") for face in small])
    light, noise = 1 - 0.7 * _uniform(faces, 0, 1) ** 3, 0.15 * _uniform(faces, 0, 1) ** 3
    return (light * faces + noise * torch.randn_like(faces)).clamp(0, 1)


VIEWS = {"gentle": gentle, "paper": paper}


def shift_hue(faces: Tensor, turns: Tensor) -> Tensor:
    """Turn each face's hue in HSV by its own share of the circle, which torchvision does for one angle only."""
    (value, strongest), least = faces.max(1, keepdim=True), faces.amin(1, keepdim=True)
    chroma = value - least
    lean = faces.gather(1, (strongest + 1) % 3) - faces.gather(1, (strongest + 2) % 3)
    sixths = 2 * strongest + lean / chroma.clamp(min=1e-8) + 6 * turns
    phase = (torch.arange(5, 0, -2, device=faces.device).view(3, 1, 1) + sixths) % 6
    return value - chroma * torch.minimum(phase, 4 - phase).clamp(0, 1)


def _uniform(faces: Tensor, low: float, high: float) -> Tensor:
    return faces.new_empty(len(faces), 1, 1, 1).uniform_(low, high)


def _warp(faces: Tensor, width: Tensor, height: Tensor, angle: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Show the window of this size, angle and centre, mirrored half of the time."""
    width = width * _uniform(faces, -1, 1).sign()
    cos, sin = angle.cos(), angle.sin()
    transforms = torch.cat([width * cos, -height * sin, x, width * sin, height * cos, y], dim=1)
    grid = F.affine_grid(transforms.view(-1, 2, 3), list(faces.shape), align_corners=False)
    return F.grid_sample(faces, grid, padding_mode="reflection", align_corners=False)


def _recolour(faces: Tensor, brightness: Tensor, contrast: Tensor, saturation: Tensor) -> Tensor:
    faces = rgb_to_grayscale(faces).lerp(faces, saturation)
    faces = faces.mean((1, 2, 3), keepdim=True).lerp(faces, contrast)
    return (faces * brightness).clamp(0, 1)
