"""Finds the face of each verdict again, after another aligner or a better copy has changed its id."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from curate import tables
from curate.labelled.roles import TEST, WEB
from curate.verdicts.log import IDENTITY, Kind, Verdicts

LEAST_OVERLAP = 0.3
_SIDES = ("left", "top", "right", "bottom")
MARK = (
    {"action": pl.Int64} | dict.fromkeys(IDENTITY, pl.String) | dict.fromkeys(_SIDES, pl.Float64) | {"hash": pl.Binary}
)
# The box of a row of `align`, in shares of its photo.
SHARES = {
    "left": pl.col("x") / pl.col("photo_width"),
    "top": pl.col("y") / pl.col("photo_height"),
    "right": (pl.col("x") + pl.col("w")) / pl.col("photo_width"),
    "bottom": (pl.col("y") + pl.col("h")) / pl.col("photo_height"),
}
_FACE = ["face_id", "content", "photo_group", "face_group", "hash", *tables.BOX, "photo_width", "photo_height"]


def located_marks(verdicts: Verdicts, places: Sequence[Path]) -> pl.DataFrame:
    """`action`, `face_id` as it was given, and `found`: that face's id today, or null.

    `places` are the tables of `dedup`, `align` and, if there is one, `split`.
    """
    marks = pl.DataFrame(verdicts.marks(), MARK, orient="row")
    if marks.is_empty():
        return marks.select("action", "face_id", found="face_id")
    faces = tables.read(places[1], _FACE)
    found = same_faces(marks, faces, tables.read(places[0], ["content", "photo_group"]))
    # A verdict passes to the copy that was kept, except the one that asks for a dropped copy itself.
    kept = found.replace(*faces.select("face_id", "face_group").drop_nulls().unique("face_id"))
    is_restore = pl.col("action").is_in([action.id for action in verdicts.only(Kind.RESTORE).actions])
    marks = marks.with_columns(found=pl.when(is_restore).then(found).otherwise(kept))
    for place in places[2:]:
        labelled = tables.read(place).filter(~pl.col("role").is_in([TEST, WEB]))
        by_file = labelled.select(labelled_file="file", found="face_id").unique("labelled_file")
        marks = marks.update(by_file.select("found", face_id="found").unique(), on="face_id")
        marks = marks.update(by_file, on="labelled_file")
    return marks.select("action", "face_id", "found")


def same_faces(marks: pl.DataFrame, faces: pl.DataFrame, photos: pl.DataFrame) -> pl.Series:
    """For each mark, its face among the `faces`: by id, or else at its place in the same photo or a copy of it."""
    faces = faces.drop_nulls("face_id")
    moved = marks.unique("face_id").join(faces, on="face_id", how="anti")
    groups = photos.select("content", "photo_group").drop_nulls().unique("content")
    today = faces.select("face_id", "content", "photo_group", "hash", **SHARES)
    pairs = moved.join(groups, on="content").join(today, on="photo_group", suffix="_now")
    mirrored = _overlap(1 - pl.col("right"), 1 - pl.col("left")) * (pl.col("content") != pl.col("content_now"))
    pairs = pairs.with_columns(overlap=pl.max_horizontal(_overlap(pl.col("left"), pl.col("right")), mirrored))
    pairs = pairs.filter(pl.col("overlap") >= LEAST_OVERLAP)
    # Two people side by side swap places in a mirrored copy, and only their looks tell which is which.
    distances = pl.Series(list(map(_distance, pairs["hash"], pairs["hash_now"])), dtype=pl.Int64)
    best = pairs.sort(distances, -pl.col("overlap"), "face_id_now", nulls_last=True).unique("face_id", keep="first")
    found = marks["face_id"].replace(best["face_id"], best["face_id_now"])
    return found.zip_with(found.is_in(faces["face_id"].implode()), found.clear(len(found)))


def _overlap(left: pl.Expr, right: pl.Expr) -> pl.Expr:
    """Intersection over union of a mark's box, with these sides, and a face's box today."""
    now = {side: pl.col(f"{side}_now") for side in _SIDES}
    top, bottom = pl.col("top"), pl.col("bottom")
    width = (pl.min_horizontal(right, now["right"]) - pl.max_horizontal(left, now["left"])).clip(0)
    height = (pl.min_horizontal(bottom, now["bottom"]) - pl.max_horizontal(top, now["top"])).clip(0)
    areas = (right - left) * (bottom - top) + (now["right"] - now["left"]) * (now["bottom"] - now["top"])
    return width * height / (areas - width * height)


def _distance(first: bytes | None, second: bytes | None) -> int | None:
    """Each hash has a half for the mirror image."""
    if not first or not second:
        return None
    halves, other = (np.frombuffer(code, np.uint8).reshape(2, -1) for code in (first, second))
    return int(np.bitwise_count(halves ^ other[0]).sum(1).min())
