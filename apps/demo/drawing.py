"""Draws faces with known attributes, and scenes to put them in."""

from collections.abc import Mapping
from random import Random

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from curate.faces.frame import CELEBA

ATTRIBUTES = ("Blond_Hair", "Eyeglasses", "Mustache", "Smiling", "Wearing_Hat")
OVERSAMPLING = 2

Colour = tuple[int, int, int]


def _shade(colour: Colour, factor: float) -> Colour:
    red, green, blue = (min(round(channel * factor), 255) for channel in colour)
    return red, green, blue


def _any_colour(random: Random, low: int = 30, high: int = 225) -> Colour:
    return random.randint(low, high), random.randint(low, high), random.randint(low, high)


class _Canvas:
    """Shapes are placed by their centre and half-size, in CelebA's frame."""

    def __init__(self) -> None:
        self.image = Image.new("RGBA", (CELEBA.width * OVERSAMPLING, CELEBA.height * OVERSAMPLING))
        self.draw = ImageDraw.Draw(self.image)

    @staticmethod
    def box(x: float, y: float, half_width: float, half_height: float) -> list[float]:
        return [edge * OVERSAMPLING for edge in (x - half_width, y - half_height, x + half_width, y + half_height)]

    def oval(self, x: float, y: float, half_width: float, half_height: float, colour: Colour) -> None:
        self.draw.ellipse(self.box(x, y, half_width, half_height), colour)

    def soften(self, radius: float) -> None:
        blurred = self.image.filter(ImageFilter.GaussianBlur(radius * OVERSAMPLING))
        self.image.paste(blurred, mask=blurred.getchannel("A").point(lambda alpha: 255 * (alpha == 255)))


def draw_face(random: Random, has: Mapping[str, bool]) -> Image.Image:
    """A head and shoulders on a clear ground, at twice the size of CelebA's frame."""
    canvas, near = _Canvas(), random.gauss
    skin = _shade(random.choice([(240, 200, 170), (215, 165, 125), (170, 120, 85)]), near(1, 0.04))
    hair = _shade((228, 196, 105) if has["Blond_Hair"] else random.choice([(35, 28, 25), (85, 52, 32)]), near(1, 0.06))
    width, gap, eye_line = near(42, 2), near(20, 1.2), near(112, 1.2)
    nose, mouth = near(135, 2), near(153, 2)

    canvas.oval(89, 230, near(78, 4), 42, _any_colour(random))
    canvas.oval(89, near(108, 4), width + near(12, 2), near(68, 4), hair)
    canvas.oval(89, 180, 20, 24, _shade(skin, 0.75))
    canvas.oval(89, 124, width, near(57, 2), _shade(skin, 0.88))
    canvas.oval(near(89, 3), 122, width - 8, 48, skin)
    for side in (-1, 1):
        canvas.oval(89 + side * gap, eye_line - 2, 13, 8, _shade(skin, 0.68))
        canvas.oval(89 + side * 8, nose - 4, 2, 8, _shade(skin, 0.8))
    canvas.oval(89, nose + 3, 9, 3, _shade(skin, 0.6))
    canvas.oval(89, nose - 12, 3, 12, _shade(skin, 1.1))
    canvas.soften(2.5)
    for _ in range(45):  # Freckles make each face its own.
        canvas.oval(
            random.uniform(62, 116), random.uniform(120, 162), 1.3, 1.3, _shade(skin, random.uniform(0.6, 0.85))
        )
    canvas.oval(near(89, 10), near(66, 3), width - 4, near(17, 3), hair)

    iris, brow, glance, tilt = _any_colour(random, 25, 100), near(11, 1.5), near(0, 1.5), near(2.2, 0.4)
    for side in (-1, 1):
        x = 89 + side * gap
        canvas.oval(x, eye_line - brow, 11, max(tilt, 1), _shade(hair, 0.55))
        canvas.oval(x, eye_line - 1, 9, 4.5, (45, 30, 28))
        canvas.oval(x, eye_line, 8, 3.5, (222, 216, 210))
        canvas.oval(x + glance, eye_line, 4, 4, iris)
        canvas.oval(x + glance, eye_line, 2, 2, (10, 10, 10))
        canvas.oval(89 + side * 5, nose + 2, 2.5, 1.5, _shade(skin, 0.35))
    _draw_attributes(canvas, random, has, gap, eye_line, mouth, hair)
    return canvas.image


def _draw_attributes(
    canvas: _Canvas, random: Random, has: Mapping[str, bool], gap: float, eye_line: float, mouth: float, hair: Colour
) -> None:
    lips, half = (random.randint(130, 180), 65, 70), random.gauss(15, 1.5)
    if has["Smiling"]:
        canvas.draw.chord(canvas.box(89, mouth - 3, half + 5, 13), 0, 180, lips)
        canvas.draw.chord(canvas.box(89, mouth - 1, half + 1, 7), 0, 180, (240, 238, 230))
    else:
        canvas.oval(89, mouth, half, 4.5, lips)
        canvas.oval(89, mouth, half, 0.8, _shade(lips, 0.4))
    if has["Mustache"]:
        canvas.draw.chord(canvas.box(89, mouth - 4, half + 6, 9), 180, 360, _shade(hair, 0.55))
    if has["Eyeglasses"]:
        rim = _any_colour(random, 10, 80)
        for side in (-1, 1):
            lens = canvas.box(89 + side * gap, eye_line, 15, 11)
            canvas.draw.rounded_rectangle(lens, 8 * OVERSAMPLING, outline=rim, width=2 * OVERSAMPLING)
        canvas.oval(89, eye_line - 3, gap - 13, 1.2, rim)
    if has["Wearing_Hat"]:
        felt = _any_colour(random, 20, 200)
        canvas.draw.chord(canvas.box(89, 74, 50, 48), 180, 360, felt)
        canvas.oval(89, 74, 68, 8, _shade(felt, 0.7))


def draw_scene(random: Random, width: int, height: int) -> Image.Image:
    """Blurred patches of colour, with no face."""
    patches = np.frombuffer(random.randbytes(6 * 8 * 3), dtype=np.uint8).reshape(6, 8, 3) // 2 + 80
    return Image.fromarray(patches).resize((width, height), Image.Resampling.BICUBIC)


def draw_portrait(random: Random, has: Mapping[str, bool]) -> Image.Image:
    """A face framed as in CelebA."""
    portrait = draw_scene(random, CELEBA.width, CELEBA.height)
    face = draw_face(random, has).reduce(OVERSAMPLING)
    portrait.paste(face, mask=face)
    return portrait


def draw_photo(random: Random, has: Mapping[str, bool]) -> Image.Image:
    """A face of any size and tilt, somewhere in a scene."""
    photo = draw_scene(random, 320, 240)
    scale = random.uniform(0.75, 1.1)
    face = draw_face(random, has).rotate(random.uniform(-8, 8), Image.Resampling.BILINEAR)
    face = face.resize((round(CELEBA.width * scale), round(CELEBA.height * scale)))
    photo.paste(face, (random.randint(0, photo.width - face.width), photo.height - face.height + 8), face)
    return photo
