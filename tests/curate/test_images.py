import io

import numpy as np
import pytest
from PIL import Image

from apps.demo.web import as_jpeg
from curate import images
from tests.making import photo

PHOTO = photo(1)
TURNS = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_90",
    7: "TRANSVERSE",
    8: "ROTATE_270",
}


def saved(image, format, **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def assert_shows(content, expected):
    picture = images.decode(content)
    assert (picture.width, picture.height) == expected.size
    assert np.abs(picture.pixels - np.asarray(expected.convert("RGB"), dtype=int)).mean() < 6


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", TURNS)
def test_photos_come_out_upright(format, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    assert_shows(saved(PHOTO.transpose(Image.Transpose[TURNS[orientation]]), format, exif=exif.tobytes()), PHOTO)


@pytest.mark.parametrize(("mode", "format"), [("CMYK", "JPEG"), ("P", "GIF"), ("RGBA", "PNG"), ("RGB", "BMP")])
def test_colour_modes(mode, format):
    assert_shows(saved(PHOTO.quantize() if mode == "P" else PHOTO.convert(mode), format), PHOTO)


def test_16_bits_transparency_and_animation():
    grey = PHOTO.convert("L")
    assert_shows(saved(Image.fromarray(np.asarray(grey).astype(np.uint16) * 257), "PNG"), grey)
    assert_shows(saved(Image.new("RGBA", (9, 9)), "PNG"), Image.new("RGB", (9, 9), "white"))
    assert_shows(saved(PHOTO, "WEBP", save_all=True, append_images=[photo(2)]), PHOTO)


@pytest.mark.parametrize("content", [b"", b"<html>", as_jpeg(PHOTO)[:3000]])
def test_damaged_files_have_a_reason(content):
    with pytest.raises(images.BadImage, match="unreadable"):
        images.decode(content)


def test_too_many_pixels_are_refused_before_decoding():
    header = saved(Image.new("1", (12_000, 12_000)), "PNG")[:200]
    with pytest.raises(images.BadImage, match="too_large"):
        images.decode(header)
