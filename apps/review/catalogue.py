"""The one table of all that a review shows. It is a snapshot, so labels never shift under the reviewer."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl

from curate import tables
from curate.files import digest
from curate.labelled.roles import UNLABELLED, WEB
from curate.stage import Result
from curate.verdicts.locate import MARK, SHARES
from curate.workspace import Workspace

# Raised when the catalogue or its dataset changes shape, so that stored ones are built anew.
VERSION = 2
# The unlabelled faces come first, so their rows are 0, 1, 2 and so on.
POOL, LABELLED, DROPPED = "unlabelled", "labelled", "dropped"
# The saved view and layout that the App opens with.
START_VIEW, LAYOUT = "faces", "review"
MEASURES = ["score", "size", "yaw", "sharpness"]
ORIGIN = ["source", "licence", "owner", "photo_id"]
CLUSTER = ["cluster", "cluster_rank"]
_SCHEMA = {
    **{name: kind for name, kind in MARK.items() if name != "action"},
    **dict.fromkeys(["set", "reason", "group", "crop", "file", *ORIGIN], pl.String),
    **dict.fromkeys([*MEASURES, "outlier"], pl.Float64),
    "queries": tables.PHOTO["queries"],
    **dict.fromkeys(["label_row", *CLUSTER], pl.UInt32),
}
_STAGES = ("dedup", "align", "split", "label", "cluster")


def catalogue_file(workspace: Workspace, results: Mapping[str, Result]) -> Path:
    """Written only when the results have changed. Its stem names the FiftyOne dataset too."""
    if clustering := Result.newest(workspace.stages / "cluster"):
        results = {**results, "cluster": clustering}
    key = digest(VERSION, str(workspace.root), [results[stage].digests for stage in _STAGES if stage in results])
    file = workspace.review / f"facewinnow-{key[:8]}.parquet"
    if not file.exists():
        for outdated in workspace.review.glob("*.parquet"):
            outdated.unlink()
        tables.write(_catalogue({stage: result.folder for stage, result in results.items()}), file)
    return file


def _catalogue(folders: Mapping[str, Path]) -> pl.DataFrame:
    """`labels` are soft labels, and for a labelled face what a model that never saw its `given` labels says."""
    web = _web(folders)
    spare, labelled = web.clear(), None
    if "split" in folders:
        split = tables.read(folders["split"] / "faces.parquet")
        leaks = split.filter(role=WEB).select("face_id", "reason").drop_nulls()
        web = web.update(leaks, on="face_id")
        spare = split.filter(tables.IS_KEPT, role=UNLABELLED).unique("face_id", keep="first", maintain_order=True)
        spare = spare.select("face_id", "crop", labelled_file="file", source="file")
    pool = tables.conform(pl.concat([web.filter(tables.IS_KEPT), spare], how="diagonal"), _SCHEMA)
    if "cluster" in folders:  # Ranked anew, since a prototype may have been dropped.
        clusters = tables.read(folders["cluster"] / "clusters.parquet").join(pool, on="face_id", how="semi")
        ranks = clusters.select("face_id", "cluster", cluster_rank=pl.col("rank").rank("ordinal").over("cluster"))
        pool = pool.drop(CLUSTER).join(ranks, on="face_id", how="left", maintain_order="left")
    if "label" in folders:
        soft = tables.read(folders["label"] / "labels.parquet", ["face_id", "outlier", "labels"])
        pool = pool.drop("outlier", "label_row").join(
            soft.with_row_index("label_row"), on="face_id", how="left", maintain_order="left"
        )
        labelled = tables.read(folders["label"] / "checked.parquet")
        labelled = labelled.select(
            "face_id", "crop", labelled_file="file", source="file", given="labels", labels="predicted"
        )
    dropped = tables.conform(web.filter(~tables.IS_KEPT), _SCHEMA).sort("reason", maintain_order=True)
    parts = {POOL: pool, LABELLED: labelled, DROPPED: dropped}
    named = [part.with_columns(set=pl.lit(name)) for name, part in parts.items() if part is not None]
    return pl.concat(named, how="diagonal_relaxed")


def _web(folders: Mapping[str, Path]) -> pl.DataFrame:
    """Every face that was found, and every readable photo that gave none."""
    photos = tables.read(folders["dedup"] / "photos.parquet").filter(~tables.IS_KEPT)
    rows = pl.concat([tables.read(folders["align"] / "faces.parquet"), photos], how="diagonal_relaxed")
    rows = rows.drop_nulls("content").with_columns(**SHARES)
    has_copies = {
        "face_group": pl.len().over("face_group") > 1,
        "photo_group": pl.col("photo_id").n_unique().over("photo_group") > 1,
    }
    return rows.with_columns(group=pl.coalesce(pl.when(test).then(name) for name, test in has_copies.items()))
