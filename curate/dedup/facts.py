"""What `dedup` needs to know of each photo."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from curate import images
from curate.dedup import likeness
from curate.errors import UserError
from curate.files import content_digest
from curate.tables import Row

FACTS = {
    "photo_id": pl.String,
    "content": pl.String,
    "photo_width": pl.Int32,
    "photo_height": pl.Int32,
    "hash": pl.Binary,
    "worth": pl.Float32,
    "bytes": pl.Int64,
    "reason": pl.String,
}


def inspect(photos: Sequence[Row]) -> list[Row]:
    return [{"key": photo["key"], "photo_id": photo["photo_id"], **_facts(photo)} for photo in photos]


def _facts(photo: Row) -> Row:
    try:
        file = images.read_bytes(Path(photo["path"]))
        if photo["bytes"] not in (None, len(file)):
            raise UserError(f"{photo['path']} has been cut off since its download. `facewinnow fetch` gets it again.")
        picture = images.decode(file, at_least=likeness.THUMBNAIL)
    except images.BadImage as error:
        return {"reason": str(error)}
    content, sample = likeness.photo_content(picture), picture.pixels[::8, ::8].transpose(2, 0, 1).copy()
    has_colour = (sample.max(0) - sample.min(0)).mean() > 2
    has_border = content.size < picture.pixels.size // 3
    # A copy is worth its pixels, and less if it has lost its colour or gained a border.
    pixels = content.size / (picture.pixels.size // 3) * picture.width * picture.height
    return {
        "content": content_digest(file),
        "photo_width": picture.width,
        "photo_height": picture.height,
        "hash": likeness.photo_hash(content),
        "worth": pixels * (1 if has_colour else 0.5) * (0.9 if has_border else 1),
        "bytes": len(file),
    }
