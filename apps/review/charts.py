"""The panel's plots, as Plotly's traces and layout."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from apps.review.samples import sample_ids
from learn.metrics import reliability

Plot = dict[str, Any]
NO, DOUBT, YES = "#4c8dd6", "#9a9a9a", "#ff6d04"


def histogram(values: NDArray[np.float32], title: str, low: float, high: float) -> Plot:
    """Bars between `low` and `high` are grey."""
    counts, edges = np.histogram(values, bins=20, range=(0, 1))
    centres = ((edges[1:] + edges[:-1]) / 2).tolist()
    colours = [YES if centre > high else NO if centre < low else DOUBT for centre in centres]
    bars = {"type": "bar", "x": centres, "y": counts.tolist(), "marker": {"color": colours}}
    return _plot([bars], {"title": {"text": title}}, {"title": {"text": "faces"}, "type": "log", "dtick": 1})


def reliability_curve(predicted: NDArray[np.float32], given: NDArray[np.float32]) -> Plot:
    bands = reliability(predicted, given, bins=5)
    perfect = {"x": [0, 1], "y": [0, 1], "mode": "lines", "line": {"dash": "dot", "color": DOUBT}, "hoverinfo": "skip"}
    curve = {"x": bands["predicted"].to_list(), "y": bands["observed"].to_list(), "line": {"color": YES}}
    curve |= {"text": bands["count"].to_list(), "hovertemplate": "%{y:.0%} of %{text} labelled faces<extra></extra>"}
    return _plot([perfect, curve], {"title": {"text": "confidence"}}, {"title": {"text": "really yes"}})


def embedding(points: pl.DataFrame, soft: NDArray[np.float32]) -> Plot:
    rows = points["row"].to_numpy()
    colours = {"color": _rounded(soft[rows]), "cmin": 0, "cmax": 1, "colorscale": [[0, NO], [0.5, DOUBT], [1, YES]]}
    dots = {
        "x": _rounded(points["x"].to_numpy()),
        "y": _rounded(points["y"].to_numpy()),
        "ids": sample_ids(rows.tolist()),
    }
    trace = {**dots, "mode": "markers", "marker": {"size": 4, **colours}, "hoverinfo": "none"}
    plot = _plot([trace], {"visible": False}, {"visible": False})
    plot["layout"] |= {"dragmode": "lasso", "margin": dict.fromkeys("lrtb", 4)}
    return plot


def _rounded(values: NDArray[np.float32]) -> list[float]:
    return [round(value, 3) for value in np.nan_to_num(values).tolist()]


def _plot(traces: list[Plot], x: Plot, y: Plot) -> Plot:
    layout = {"xaxis": x, "yaxis": y, "showlegend": False, "margin": {"l": 46, "r": 6, "t": 6, "b": 38}, "bargap": 0.1}
    return {"data": traces, "layout": layout | {"font": {"size": 11}}, "config": {"displayModeBar": False}}
