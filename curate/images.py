"""The one place where images are decoded and encoded."""

import io
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps
from pillow_heif import register_heif_opener

from curate.errors import UserError
from curate.files import ends_with, write_bytes

register_heif_opener()

Pixels = NDArray[np.uint8]

MAX_PIXELS = 120_000_000
MAX_BYTES = 500_000_000
# Pillow knows more, but hands some of them to outside programs.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF")
CROP_MARK = b"facewinnow crop"


class BadImage(Exception):
    """Its one argument is the reason to drop the file."""


@dataclass(frozen=True)
class Picture:
    image: Image.Image
    width: int
    height: int
    is_our_crop: bool

    @cached_property
    def pixels(self) -> Pixels:
        return np.asarray(self.image)


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise BadImage("too_large")
        return path.read_bytes()
    except PermissionError as error:
        raise BadImage("unreadable") from error
    except FileNotFoundError:
        raise UserError(f"{path} has gone missing. Put it back; `facewinnow fetch` gets a download again.") from None


def decode(content: bytes, at_least: int | None = None) -> Picture:
    """An upright RGB picture. With `at_least`, its image may be shrunk while no side falls below that."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Damaged EXIF is everyday on the web.
            return _decode(content, at_least)
    except BadImage:
        raise
    except Image.DecompressionBombError as error:
        raise BadImage("too_large") from error
    except Exception as error:  # Decoders raise all kinds of errors on damaged files.
        raise BadImage("unreadable") from error


def _decode(content: bytes, at_least: int | None) -> Picture:
    opened = Image.open(io.BytesIO(content), formats=FORMATS)
    width, height = opened.size
    if width * height > MAX_PIXELS:
        raise BadImage("too_large")
    if at_least:
        opened.draft("RGB", (at_least, at_least))
    opened.load()
    if opened.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8):
        width, height = height, width
    ImageOps.exif_transpose(opened, in_place=True)
    return Picture(_as_rgb(opened), width, height, opened.info.get("comment") == CROP_MARK)


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # Converting 16-bit grey directly would clip it to white.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def load(path: Path, at_least: int | None = None) -> Picture:
    return decode(read_bytes(path), at_least)


def load_crop(path: Path) -> Pixels:
    try:
        return load(path).pixels
    except (BadImage, UserError):
        raise lost_crop(path) from None


def lost_crop(path: Path) -> UserError:
    stage = "split" if path.parents[1].name.startswith("labelled") else "align"
    return UserError(f"{path} is missing or cut off. `facewinnow {stage}` cuts it again.")


def is_whole_crop(path: Path) -> bool:
    return ends_with(path, b"\xff\xd9")


def looks_like_image(content: bytes) -> bool:
    """Whether the header is an image's. The pixels are not decoded."""
    try:
        if not content.startswith(b"\xff\xd8\xff"):  # Parsing a JPEG's header takes as long as a fast download.
            Image.open(io.BytesIO(content), formats=FORMATS)
    except Image.DecompressionBombError:
        return True
    except Exception:
        return False
    return True


def encode(pixels: Pixels, comment: bytes = b"") -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=95, subsampling=0, comment=comment)
    return buffer.getvalue()


def save_crop(pixels: Pixels, path: Path) -> None:
    """The mark lets a later run see that this image is aligned already."""
    write_bytes(path, encode(pixels, CROP_MARK))
