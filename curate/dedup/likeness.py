"""What is hashed of a photo or a face, and the stricter check that confirms a pair."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from curate import images
from curate.faces import frame
from curate.images import Picture, Pixels
from curate.tables import Row

Shades = NDArray[np.float32]

PHOTO_RADIUS = 10  # of 64 bits
FACE_RADIUS = 165  # of 512 bits
THUMBNAIL = 96
FACE_SIDE = 64
# Copies score above these, and different pictures below; docs/benchmarks.md has the measurements.
SAME_PHOTO, SAME_FACE = 0.7, 0.91
_COSINES = np.cos(np.outer(np.arange(8), np.arange(32) + 0.5) * np.pi / 32)


def grey(pixels: Pixels) -> Pixels:
    return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), dtype=np.uint8)


def without_border(shades: Pixels) -> Pixels:
    """Cut off plain rows and columns at the edges, unless little would remain."""
    if min(cv2.meanStdDev(edge)[1].item() for edge in (shades[0], shades[-1], shades[:, 0], shades[:, -1])) > 4:
        return shades
    rows, columns = (np.flatnonzero(shades.std(axis=axis, dtype=np.float32) > 4) for axis in (1, 0))
    if len(rows) * 4 < shades.shape[0] or len(columns) * 4 < shades.shape[1]:
        return shades
    return shades[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]


def photo_content(picture: Picture) -> Pixels:
    return without_border(grey(picture.pixels))


def photo_hash(content: Pixels) -> bytes:
    """The pHash of a photo, and that of its mirror image."""
    frequencies = _COSINES @ frame.resize(content, 32, 32) @ _COSINES.T
    both = np.stack([frequencies, frequencies * (-1) ** np.arange(8)]).reshape(2, 64)
    return np.packbits(both > np.sort(both)[:, 31:32]).tobytes()


def face_hash(crop: Pixels) -> bytes:
    """Which way the edges run in each of 8x8 regions, for a face and its mirror image.

    Two alignments of one face differ by a pixel or two, which moves its pHash as far as a stranger's.
    """
    small = np.sqrt(_blurred(frame.resize(grey(crop)[20:124, 14:114], 48, 48).astype(np.float32), 0.7))
    down, across = np.gradient(small)
    strength = np.hypot(down, across)[..., None] + 1e-6
    angles = np.arange(8, dtype=np.float32) * np.float32(np.pi / 4)
    along = np.maximum(across[..., None] * np.cos(angles) + down[..., None] * np.sin(angles), 0) / strength
    votes = _blurred(np.square(np.square(along)) * np.sqrt(strength), 2.5)
    regions = votes[2::6, 2::6] + votes[3::6, 3::6] + votes[2::6, 3::6] + votes[3::6, 2::6]
    mirrored = regions[:, ::-1, (4 - np.arange(8)) % 8]
    return np.packbits([view > np.roll(view, 1, axis=-1) for view in (regions, mirrored)]).tobytes()


def photo_agreement(first: Pixels, second: Pixels) -> float:
    """How well the worst-matching part agrees, so that another face in the same scene is no copy."""
    a, b = (_standardised(frame.resize(content, THUMBNAIL, THUMBNAIL)) for content in (first, second))
    everywhere = np.ones(a.shape, np.uint8)
    if (laid := _laid_over(a, b, (0, 0), everywhere, everywhere)) is None:
        return 0
    a, b = (_blurred(shades, 1)[3:-3, 3:-3] for shades in (a, laid[0]))
    worst = cv2.blur(np.square(a - b), (6, 6)).max()
    return 1 - float(np.sqrt(worst))


def face_agreement(a: Shades, b: Shades, first_seen: Pixels, second_seen: Pixels) -> float:
    """The correlation of fine detail where both faces are `seen`, once they are laid exactly over each other."""
    inner = np.s_[22:60, 14:50]  # Hair and background are what a crop or a border changes.
    if (laid := _laid_over(a[inner], b, (14, 22), first_seen[inner], second_seen)) is None:
        return 0
    seen = (first_seen[inner] > 0) & laid[1]
    if seen.mean() < 0.35:
        return 0
    a, b = (_standardised((_blurred(shades, 0.7) - _blurred(shades, 2))[seen]) for shades in (a[inner], laid[0]))
    return float((a * b).mean())


def same_photo(first: Row, second: Row, mirrored: bool) -> bool:
    try:
        a, b = (photo_content(images.load(Path(photo["path"]), at_least=2 * THUMBNAIL)) for photo in (first, second))
    except images.BadImage:  # It has been damaged since it was hashed.
        return False
    return photo_agreement(a, b[:, ::-1] if mirrored else b) > SAME_PHOTO


def same_face(first: Row, second: Row, mirrored: bool) -> bool:
    (a, a_seen), (b, b_seen) = (_small_face(face["path"], *face["outline"]) for face in (first, second))
    if mirrored:
        b, b_seen = b[:, ::-1], b_seen[:, ::-1]
    return face_agreement(a, b, a_seen, b_seen) > SAME_FACE


@lru_cache(4096)
def _small_face(path: str, *outline: float) -> tuple[Shades, Pixels]:
    """A face is in several pairs, and decoding it costs as much as comparing it."""
    return _standardised(frame.resize(grey(images.load_crop(Path(path))), FACE_SIDE, FACE_SIDE)), _seen(outline)


def _seen(outline: Sequence[float]) -> Pixels:
    """Which pixels come from the photo, well clear of the padding that a crop through the face leaves."""
    corners = np.round(np.reshape(outline, (4, 2)) * FACE_SIDE / frame.SIDE).astype(np.int32)
    inside = cv2.fillConvexPoly(np.zeros((FACE_SIDE, FACE_SIDE), np.uint8), corners, [1])
    return np.asarray(cv2.erode(inside, np.ones((5, 5), np.uint8)), dtype=np.uint8)


def _standardised(shades: Pixels | Shades) -> Shades:
    values = shades.astype(np.float32)
    return np.asarray((values - values.mean()) / (values.std() + 1e-6), dtype=np.float32)


def _blurred(shades: Shades, sigma: float) -> Shades:
    return np.asarray(cv2.GaussianBlur(shades, (0, 0), sigma), dtype=np.float32)


def _laid_over(
    fixed: Shades, moving: Shades, corner: tuple[int, int], fixed_seen: Pixels, moving_seen: Pixels
) -> tuple[Shades, NDArray[np.bool_]] | None:
    """`moving` and its mask, shifted, turned and scaled to fit `fixed`; or None if they will not fit."""
    start = np.array([[1, 0, corner[0]], [0, 1, corner[1]]], dtype=np.float32)
    until = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 1e-3)
    try:
        _, transform = cv2.findTransformECCWithMask(
            fixed, moving, fixed_seen, moving_seen, start, cv2.MOTION_AFFINE, until
        )
    except cv2.error:
        return None
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    both = np.dstack([moving, moving_seen])
    laid = cv2.warpAffine(both, transform, fixed.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(laid[..., 0], dtype=np.float32), laid[..., 1] > 0.5
