"""Copies among aligned faces, which show even where one photo is a crop of the other."""

import polars as pl

from curate import tables
from curate.dedup import likeness
from curate.dedup.copies import CopyFinder
from curate.stage import Job


def _comparable(job: Job, faces: pl.DataFrame) -> pl.DataFrame:
    paths = tables.located(job.workspace, pl.col("crop"))
    return faces.select("hash", "outline", path=paths, content="crop")


def drop_copies(job: Job, faces: pl.DataFrame, is_protected: pl.Expr) -> pl.DataFrame:
    """Keep the largest and sharpest face of each group, and name it in `face_group`."""
    best_first = faces.filter(tables.IS_KEPT).sort(
        ~is_protected, -pl.col("size") * pl.col("sharpness").sqrt(), "face_id"
    )
    best = CopyFinder(job, likeness.same_face, likeness.FACE_RADIUS).best_copies(_comparable(job, best_first))
    groups = best_first.select("face_id", face_group=best_first["face_id"][best])
    faces = faces.join(groups, on="face_id", how="left", maintain_order="left")
    return tables.drop_where(faces, (pl.col("face_group") != pl.col("face_id")) & ~is_protected, "duplicate")


def copies_of(job: Job, faces: pl.DataFrame, others: pl.DataFrame) -> pl.Series:
    """The ids of the `faces` that are copies of any of the `others`."""
    finder = CopyFinder(job, likeness.same_face, likeness.FACE_RADIUS)
    return faces["face_id"][finder.between(_comparable(job, faces), _comparable(job, others))["query"]]
