"""The ways in which a photo is copied on the web. Each gives the copy as a JPEG file."""

from PIL import ImageDraw, ImageFont, ImageOps

from apps.demo.web import as_jpeg


def captioned(image, random):
    image = image.copy()
    draw, (width, height) = ImageDraw.Draw(image), image.size
    if random.random() < 0.5:
        draw.rectangle((0, 0.88 * height, width, height), "black")
    draw.text((0.05 * width, 0.89 * height), "Photo of the day", "white", ImageFont.load_default(0.07 * height))
    return as_jpeg(image)


def cropped(image, random):
    """15% off both the width and the height, split at random between the sides."""
    left, top = (random.uniform(0, 0.15) * side for side in image.size)
    return as_jpeg(image.crop((left, top, left + 0.85 * image.width, top + 0.85 * image.height)))


def bordered(image, random):
    return as_jpeg(ImageOps.expand(image, random.randint(8, 40), random.choice(["white", "black", "red"])))


COPIES = {
    "re-encoded": lambda image, random: as_jpeg(image, quality=random.randint(30, 70)),
    "halved": lambda image, random: as_jpeg(image.resize((image.width // 2, image.height // 2))),
    "mirrored": lambda image, random: as_jpeg(ImageOps.mirror(image)),
    "grey": lambda image, random: as_jpeg(image.convert("L")),
    "bordered": bordered,
    "captioned": captioned,
    "cropped": cropped,
}
