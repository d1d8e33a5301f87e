import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from apps.demo.web import as_jpeg
from curate import images
from curate.faces.extract import find_faces, usable
from curate.settings import AlignSettings
from tests.making import photo, photo_folder, pipeline, reasons_by_name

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


def _turned(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return saved(PHOTO.transpose(Image.Transpose[TURNS[orientation]]), "JPEG", exif=exif.tobytes(), quality=95)


def test_every_kind_of_file_gives_the_face_of_the_plain_jpeg_and_bad_ones_a_reason(tmp_path, yunet):
    grey, half_clear = PHOTO.convert("L"), PHOTO.convert("RGBA")
    half_clear.putalpha(250)
    files = {
        "plain.jpg": as_jpeg(PHOTO),
        **{f"turned {orientation}.jpg": _turned(orientation) for orientation in TURNS},
        "cmyk.jpg": saved(PHOTO.convert("CMYK"), "JPEG"),
        "progressive.JPG": saved(PHOTO, "JPEG", progressive=True),
        "palette.gif": saved(PHOTO.quantize(), "GIF", save_all=True, append_images=[photo(2).quantize()]),
        "clear.png": saved(half_clear, "PNG"),
        "really a png.jpeg": saved(PHOTO, "PNG"),
        **{
            f"a.{suffix}": saved(PHOTO, kind)
            for suffix, kind in {"webp": "WEBP", "avif": "AVIF", "HEIC": "HEIF"}.items()
        },
        "grey.jpg": saved(grey, "JPEG"),
        "grey 16.png": saved(Image.fromarray(np.asarray(grey).astype(np.uint16) * 257), "PNG"),
    }
    crops = {name: usable(find_faces(images.decode(content), AlignSettings())) for name, content in files.items()}
    plain = Image.fromarray(crops["plain.jpg"][0].crop).convert("L")
    for name, (face,) in crops.items():
        assert np.abs(np.asarray(Image.fromarray(face.crop).convert("L"), dtype=int) - plain).mean() < 6, name

    bad = {
        "empty.jpg": b"",
        "cut.jpg": files["plain.jpg"][:3000],
        "huge.png": saved(Image.new("1", (12_000, 12_000)), "PNG"),
    }
    for name, content in (files | bad).items():
        (photo_folder(tmp_path / "photos", []) / name).write_bytes(content)
    results = pipeline(tmp_path / "ws", tmp_path / "photos", align={"detector": "yunet"}).run()
    reasons = reasons_by_name(results, "dedup")
    assert [reasons.pop(name) for name in bad] == ["unreadable", "unreadable", "too_large"]
    assert set(reasons.values()) == {None, "duplicate"} and results["align"].report.kept == 1


@given(st.sampled_from(["JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP"]), st.randoms(use_true_random=False))
def test_scrambled_bytes_give_a_picture_or_a_reason(format, random):
    content = bytearray(saved(PHOTO.resize((24, 18)), format))
    for _ in range(4):
        content[random.randrange(len(content))] = random.randrange(256)
    try:
        picture = images.decode(bytes(content), at_least=8)
    except images.BadImage as error:
        assert str(error) in ("unreadable", "too_large")
    else:
        assert picture.pixels.shape[2] == 3 and picture.pixels.dtype == np.uint8
