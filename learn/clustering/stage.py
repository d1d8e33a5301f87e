"""Clusters a collection of images into a folder, or a workspace's web faces as a stage."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import polars as pl

from curate import images, tables
from curate.errors import UserError
from curate.files import digest
from curate.images import Pixels
from curate.stage import Job, Report
from learn.clustering.collection import Collection
from learn.clustering.outputs import write_outputs
from learn.clustering.run import find_clusters
from learn.device import pick_device
from learn.settings import ClusterSettings


def cluster_images(
    collection: Collection, out: Path, work: Path, classes: int, settings: ClusterSettings, seed: int, device: str
) -> Report:
    """`work` keeps the features, and the checkpoints to resume from."""
    scratch = work / f"run-{digest(sorted(collection.stored), classes, settings.model_dump(), seed)}"

    def features(weights: str) -> Path:
        (folder := work / f"features-{weights}").mkdir(parents=True, exist_ok=True)
        return folder

    read = partial(collection.square, settings.backbone.size)
    return _cluster(collection.table, read, classes, settings, seed, device, features, scratch, out)[1]


def cluster_faces(job: Job, faces: Path, classes: int, settings: ClusterSettings, seed: int, device: str) -> Report:
    def read(crop: str) -> Pixels:
        return images.load_crop(job.workspace.root / crop)

    table = tables.read_kept(faces).select("face_id", "reason", file="crop", key="crop", label=pl.lit(None, pl.String))
    features = partial(job.store, "features")
    table, report = _cluster(table, read, classes, settings, seed, device, features, job.scratch, job.folder)
    tables.write(table.select("face_id", "cluster", "rank"), job.folder / "clusters.parquet")
    return report


def _cluster(
    table: pl.DataFrame,
    read: Callable[[str], Pixels],
    classes: int,
    settings: ClusterSettings,
    seed: int,
    device: str,
    features: Callable[[str], Path],
    scratch: Path,
    out: Path,
) -> tuple[pl.DataFrame, Report]:
    # In the order of their keys, the images say nothing of the folders or rows that they came in.
    keys = table["key"].drop_nulls().unique().sort().to_list()
    if len(keys) < 2 * classes:
        raise UserError(
            f"There are {len(keys):,} different readable images, and {classes} clusters need at least {2 * classes}. "
            "Add images, or lower --classes."
        )
    found = find_clusters(keys, read, classes, settings, seed, pick_device(device), features, scratch)
    return write_outputs(table, keys, found, read, settings.theta, out)
