"""What `cluster` writes."""

import json
from collections.abc import Callable
from pathlib import Path

import polars as pl
import torch

from curate import tables
from curate.images import Pixels
from curate.spreadsheet import write_csv
from curate.stage import Report
from learn.alpha import LARGEST_ALPHA
from learn.clustering import neighbourhoods, pictures, scores
from learn.clustering.run import Clustering

FILES = ("clusters.csv", "metrics.json", "curves.csv", "curves.png", "map.png", "prototypes.png")


def write_outputs(
    table: pl.DataFrame, keys: list[str], found: Clustering, read: Callable[[str], Pixels], theta: float, folder: Path
) -> tuple[pl.DataFrame, Report]:
    """`table` has the `file`, `key`, `label` and `reason` of each image. It comes back with the clusters."""
    distinct = _assignments(keys, found)
    table = table.join(distinct, on="key", how="left", maintain_order="left")
    columns = table.select("file", "cluster", pl.col("confidence").round(4), "neighbours", "rank", "label", "reason")
    write_csv(folder / "clusters.csv", columns.columns, columns.iter_rows())

    labels = distinct.join(table.unique("key", keep="first"), on="key", maintain_order="left")["label"]
    classes = torch.tensor((labels.rank("dense").cast(pl.Int64) - 1).fill_null(-1).to_numpy())
    if labels.drop_nulls().n_unique() < 2:
        classes.fill_(-1)
    rows, reaches = neighbourhoods.sample_reaches(found.gaussians, theta)
    alphas = torch.linspace(0, max(LARGEST_ALPHA, found.alpha.value), 101)
    curves = pl.DataFrame(neighbourhoods.curves(rows, reaches, alphas, classes)).fill_nan(None)
    write_csv(folder / "curves.csv", curves.columns, curves.select(pl.all().round(4)).iter_rows())
    headline = scores.agreement(found.probabilities.argmax(1), classes) | neighbourhoods.describe(found.pairs, classes)
    metrics = {
        **dict.fromkeys(["accuracy", "purity"]),
        **headline,
        "alpha": found.alpha.value,
        "alpha_rule": found.alpha.rule,
        "before_self_labelling": scores.agreement(found.scanned.argmax(1), classes),
        "neighbourhoods": scores.neighbourhoods_by_size(found.gaussians, reaches, theta, classes),
    }
    (folder / "metrics.json").write_text(json.dumps(metrics, indent=1))
    pictures.draw_curves(curves, found.alpha.value, folder / "curves.png")
    pictures.draw_map(found.gaussians.mean.cpu().numpy(), distinct["cluster"].to_numpy(), folder / "map.png")
    pictures.draw_prototypes(distinct, read, folder / "prototypes.png")

    report = tables.account(table, "images")
    report.metrics = headline
    report.notes = [
        f"{distinct['cluster'].n_unique()} clusters. Alpha is {found.alpha.value:.2f}, where {found.alpha.rule}.",
        f"{headline['coverage']:.0%} of the images have neighbours, {headline['mean_size']:.0f} on average.",
    ]
    if "accuracy" in headline:
        named = (name for name in ("accuracy", "purity", "nmi", "ari") if name in headline)
        report.notes.append(f"Against the labels: {', '.join(f'{name} {headline[name]:.3f}' for name in named)}.")
    return table, report


def _assignments(keys: list[str], found: Clustering) -> pl.DataFrame:
    """Rank 1 is a cluster's prototype."""
    confidence, clusters = found.probabilities.max(1)
    # With k nearest, all images have as many neighbours; then the most typical is most often someone's neighbour.
    sizes, chosen = (rows.bincount(minlength=len(keys)).cpu().numpy() for rows in found.pairs[:2])
    table = pl.DataFrame(
        {"key": keys, "cluster": clusters.numpy(), "confidence": confidence.double().numpy(), "neighbours": sizes}
    )
    typical = pl.struct("neighbours", pl.lit(pl.Series("chosen", chosen)), "confidence")
    return table.with_columns(typical=typical).select(
        *table.columns, rank=pl.col("typical").rank("ordinal", descending=True).over("cluster")
    )
