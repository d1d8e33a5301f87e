"""The curves against alpha, the map, and the sheet of prototypes."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from sklearn.manifold import TSNE

from curate.images import Pixels

MOST_ON_THE_MAP = 3000
PROTOTYPES, THUMBNAIL, CAPTION = 10, 64, 84


def draw_curves(curves: pl.DataFrame, chosen: float, path: Path) -> None:
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    sizes, shares = figure.subplots(1, 2, sharex=True)
    sizes.plot(curves["alpha"], curves["mean_size"])
    sizes.set(ylabel="mean number of neighbours", yscale="symlog", ylim=(0, None), xlim=(0, None))
    shares.plot(curves["alpha"], curves["coverage"], label="coverage")
    if curves["purity"].is_not_null().any():
        shares.plot(curves["alpha"], curves["purity"], label="purity per image")
    for axes in (sizes, shares):
        axes.axvline(chosen, color="grey", linestyle=":", label="chosen")
        axes.set_xlabel("alpha")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*shares.get_legend_handles_labels(), loc="outside upper right", ncols=3, frameon=False)
    figure.savefig(path, dpi=130)


def draw_map(means: NDArray[np.float32], clusters: NDArray[np.int64], path: Path) -> None:
    rows = np.random.default_rng(0).permutation(len(means))[:MOST_ON_THE_MAP]
    tsne = TSNE(perplexity=min(30, len(rows) / 3), max_iter=500, init="random", random_state=0)
    points, clusters = tsne.fit_transform(means[rows]), clusters[rows]
    figure = Figure(figsize=(6.5, 6.5), layout="constrained")
    axes = figure.add_subplot(title="t-SNE of the means, coloured by cluster")
    axes.scatter(
        points[:, 0], points[:, 1], s=6, linewidths=0, c=colormaps["tab20"]((2 * clusters + clusters // 10) % 20)
    )
    for cluster in np.unique(clusters):
        x, y = np.median(points[clusters == cluster], axis=0)
        axes.text(x, y, str(cluster), ha="center", va="center", bbox={"color": "white", "alpha": 0.7, "pad": 1})
    axes.set_axis_off()
    figure.savefig(path, dpi=130)


def draw_prototypes(table: pl.DataFrame, read: Callable[[str], Pixels], path: Path) -> None:
    """A row for each cluster, with the images that have the most neighbours."""
    groups = table.sort("cluster", "rank").group_by("cluster", maintain_order=True).agg("key")
    step = THUMBNAIL + 2
    sheet = Image.new("RGB", (CAPTION + PROTOTYPES * step, len(groups) * step), "white")
    for row, (cluster, keys) in enumerate(groups.iter_rows()):
        ImageDraw.Draw(sheet).text((4, row * step + 16), f"cluster {cluster}\n{len(keys):,} images", "black")
        for column, key in enumerate(keys[:PROTOTYPES]):
            thumbnail = Image.fromarray(read(key)).resize((THUMBNAIL, THUMBNAIL))
            sheet.paste(thumbnail, (CAPTION + column * step, row * step))
    sheet.save(path)
