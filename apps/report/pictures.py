"""The report's charts and sheets of faces, as data URLs."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from curate import images

THUMBNAIL = 64
COLOURS = ("#1c64b8", "#d9822b")


def strip(crops: Sequence[Path]) -> str:
    faces = [np.asarray(Image.fromarray(images.load_crop(crop)).resize((THUMBNAIL, THUMBNAIL))) for crop in crops]
    return _data_url("image/jpeg", images.encode(np.hstack(faces))) if faces else ""


def reliability_chart(curves: Mapping[str, pl.DataFrame]) -> str:
    figure = Figure(figsize=(4.2, 3.8), layout="constrained")
    axes = figure.add_subplot(xlabel="probability given", ylabel="share that is yes", xlim=(0, 1), ylim=(0, 1))
    axes.plot([0, 1], [0, 1], ":", color="grey", label="perfect")
    for (name, bands), colour in zip(curves.items(), COLOURS, strict=True):
        axes.plot(bands["predicted"], bands["observed"], "o-", color=colour, markersize=4, label=name)
    axes.legend(frameon=False)
    return _svg(figure)


def loss_chart(training: Sequence[float], validation: Sequence[float]) -> str:
    figure = Figure(figsize=(3, 2.3), layout="constrained")
    axes = figure.add_subplot(xlabel="epoch", ylabel="loss")
    axes.plot(range(1, len(training) + 1), training, ".-", color=COLOURS[0], label="training")
    if validation:
        axes.plot(validation, ".-", color=COLOURS[1], label="validation")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, nbins=5))
    axes.legend(frameon=False)
    return _svg(figure)


def _svg(figure: Figure) -> str:
    figure.axes[0].spines[["top", "right"]].set_visible(False)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return _data_url("image/svg+xml", buffer.getvalue())


def _data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
