"""CelebA's framing of a face, and how any face is brought into it."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from curate.images import Pixels

Points = NDArray[np.float64]  # [5, 2]: eyes, nose and mouth corners, each pair from the image's left.
Transform = NDArray[np.float64]  # [2, 3]

SIDE = 128


@dataclass(frozen=True)
class Frame:
    width: int
    height: int
    landmarks: Points


# Within 2 pixels, the median landmarks that YuNet finds in CelebA's aligned images.
CELEBA = Frame(178, 218, np.array([[68.3, 113.3], [108.7, 113.4], [87.7, 136.1], [71.7, 153.1], [105.5, 153.5]]))
# Ours is the middle square of CelebA's, shrunk.
CROP = Frame(SIDE, SIDE, (CELEBA.landmarks - [0, 20] + 0.5) * SIDE / CELEBA.width - 0.5)


def similarity(source: Points, target: Points) -> Transform:
    """The rotation, scale and shift that bring `source` nearest to `target`, by least squares."""
    start, end = source @ [1, 1j], target @ [1, 1j]
    centred = start - (centre := start.sum() / len(start))
    turn = np.vdot(centred, end) / np.vdot(centred, centred)
    shift = end.sum() / len(end) - turn * centre
    return np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])


def apply(transform: Transform, points: Points) -> Points:
    return points @ transform[:, :2].T + transform[:, 2]


def inverse(transform: Transform) -> Transform:
    return np.asarray(cv2.invertAffineTransform(transform), dtype=np.float64)


def warp(pixels: Pixels, transform: Transform, width: int, height: int) -> Pixels:
    """Resample without aliasing. What lies outside the photo repeats its edge, as in CelebA."""
    scale = float(np.hypot(*transform[0, :2]))
    # warpAffine cannot average, nor take a side of 32,767 pixels, so the region is cut out and shrunk first.
    if scale < 0.8 or max(pixels.shape) >= 2**15 - 1:
        corners = apply(inverse(transform), np.array([[0.0, 0], [width, 0], [0, height], [width, height]]))
        size = np.array(pixels.shape[1::-1])
        low = np.clip(np.floor(corners.min(0)).astype(int), 0, size - 1)
        high = np.clip(np.ceil(corners.max(0)).astype(int) + 1, low + 1, size)
        shrunk = np.maximum(np.round((high - low) * min(scale, 1)).astype(int), 1)
        pixels = resize(pixels[low[1] : high[1], low[0] : high[0]], *shrunk)
        step = (high - low) / shrunk
        transform = np.column_stack([transform[:, :2] * step, apply(transform, low + (step - 1) / 2)])
    warped = cv2.warpAffine(pixels, transform, (width, height), flags=cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(warped, dtype=np.uint8)


def resize(pixels: Pixels, width: int, height: int) -> Pixels:
    method = cv2.INTER_AREA if width < pixels.shape[1] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(pixels, (int(width), int(height)), interpolation=method), dtype=np.uint8)


def align(pixels: Pixels, landmarks: Points, frame: Frame = CROP) -> Pixels:
    return warp(pixels, similarity(landmarks, frame.landmarks), frame.width, frame.height)


def cut_aligned(pixels: Pixels) -> Pixels:
    """Our crop of an image that has CelebA's framing already."""
    height, width = pixels.shape[:2]
    side = min(height, width)
    top, left = (height - side) // 2, (width - side) // 2
    return resize(pixels[top : top + side, left : left + side], SIDE, SIDE)


def aligned_landmarks(width: int, height: int) -> Points:
    """Where the landmarks of such an image are."""
    side = min(width, height)
    return (CROP.landmarks + 0.5) * side / SIDE - 0.5 + [(width - side) // 2, (height - side) // 2]
