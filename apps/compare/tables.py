"""Writes a comparison as CSV, Markdown and the paper's Figure 4."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl
from matplotlib.figure import Figure

from apps.compare import paper
from apps.settings import Settings
from apps.summary import SYNTHETIC
from curate.export.card import as_markdown_text
from curate.files import write_bytes
from curate.spreadsheet import folded, write_csv
from learn.metrics import METRICS

TITLES = {
    "supervised": "Supervised",
    "deepcluster": "DeepCluster",
    "simclr": "SimCLR",
    "scan": "SCAN",
    "propagation": "Label propagation",
    "mixmatch": "MixMatch",
    "cl-pl": "CL-PL",
    "vcl-pl": "VCL-PL",
}
_LABELERS = {
    "vcl-pl": "1-NN",
    "3-nn": "3-NN",
    "5-nn": "5-NN",
    "hard": "1-NN, hard labels",
    "zscore": "z-score neighbourhood",
    "calibrated": "calibrated",
}
_ADAPTATIONS = {
    "vcl-pl": "two steps: soft labels, then true ones",
    "supervised": "one step: true labels alone",
    "mixed": "one step: both, mixed",
}
_RUN = ["method", "labels", "seed"]


def write_tables(scores: pl.DataFrame, settings: Settings, folder: Path) -> None:
    """`scores` has a row for each method, budget, seed and attribute."""
    runs = scores.group_by(_RUN, maintain_order=True).agg(pl.col(METRICS).mean())
    for name, table in (("results", runs), ("attributes", scores.select(*_RUN, "attribute", *METRICS))):
        write_csv(folder / f"{name}.csv", table.columns, table.with_columns(pl.col(METRICS).round(5)).iter_rows())
    first = runs["labels"][0]
    parts = [
        "# Comparison",
        f"Mean accuracy over the attributes in percent, on {as_markdown_text(settings.compare.backbone.name)}. "
        f"± is the standard deviation over the seeds, {runs['seed'].n_unique()} of them. "
        "The paper's figures are for AlexNet on CelebA.",
        *[SYNTHETIC] * settings.synthetic,
        "## Table I: methods",
        _methods(runs),
        f"## Table II: labelers, with {first:,} labels",
        _variants(runs.filter(labels=first), _LABELERS, paper.TABLE_II),
        f"## Adaptation, with {first:,} labels",
        _variants(runs.filter(labels=first), _ADAPTATIONS, {name: row[0] for name, row in paper.TABLE_I.items()}),
        f"## Table III: attributes, with {first:,} labels",
        _attributes(scores.filter(labels=first)),
        "## Figure 4",
        "![Accuracy against the number of labels](accuracy.png)",
    ]
    write_bytes(folder / "tables.md", ("\n\n".join(parts) + "\n").encode())
    _draw(runs, folder / "accuracy.png")


def _cell(values: pl.Series) -> str:
    if (percent := 100 * values.drop_nulls().cast(pl.Float64).to_numpy()).size < 2:
        return "".join(f"{value:.2f}" for value in percent)
    return f"{percent.mean():.2f} ± {percent.std(ddof=1):.2f}"


def _markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _methods(runs: pl.DataFrame) -> str:
    budgets = sorted(set(runs["labels"]))
    rows = [
        [
            title,
            *(_cell(runs.filter(method=method, labels=budget)["accuracy"]) for budget in budgets),
            " / ".join(f"{value:.2f}" for value in paper.TABLE_I.get(method, ())),
        ]
        for method, title in TITLES.items()
        if method in runs["method"]
    ]
    return _markdown(["method", *(f"{budget:,} labels" for budget in budgets), "paper: 1% / 10% / 100%"], rows)


def _variants(runs: pl.DataFrame, titles: dict[str, str], published: dict[str, float]) -> str:
    rows = [
        [title, _cell(own["accuracy"]), _cell(own["f1"]), f"{published[method]:.2f}" if method in published else ""]
        for method, title in titles.items()
        if len(own := runs.filter(method=method))
    ]
    return _markdown(["", "accuracy", "macro F1", "paper: 1%"], rows)


def _attributes(scores: pl.DataFrame) -> str:
    methods, published = (
        [name for name in ("supervised", "cl-pl", "vcl-pl") if name in scores["method"]],
        paper.table_iii(),
    )
    rows = [
        [
            as_markdown_text(attribute),
            *(_cell(own.filter(method=method)["accuracy"]) for method in methods),
            " / ".join(published[folded(attribute)][method] for method in methods if folded(attribute) in published),
        ]
        for (attribute,), own in scores.group_by("attribute", maintain_order=True)
    ]
    return _markdown(["attribute", *(TITLES[method] for method in methods), "paper: 1%"], rows)


def _draw(runs: pl.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    ours, theirs = figure.subplots(1, 2, sharey=True)
    for number, (method, title) in enumerate(TITLES.items()):
        percent = 100 * pl.col("accuracy")
        points = runs.filter(method=method).group_by("labels").agg(mean=percent.mean(), spread=percent.std())
        if len(points := points.sort("labels").fill_null(0)):
            ours.errorbar(points["labels"], points["mean"], points["spread"], fmt=f"o-C{number}", ms=3, label=title)
        if len(points) and method in paper.TABLE_I:
            theirs.plot(paper.BUDGETS, paper.TABLE_I[method], f"o-C{number}", ms=3)
    for axes, title, ticks in ((ours, "here", sorted(set(runs["labels"]))), (theirs, "the paper", paper.BUDGETS)):
        axes.set(title=title, xlabel="labels", xscale="log")
        axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
    ours.set_ylabel("mean accuracy, %")
    figure.legend(*ours.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=130)
