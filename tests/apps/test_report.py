import numpy as np
import polars as pl
import pytest

from apps.pipeline import Pipeline
from apps.report.stage import conclusion
from learn.evaluate import Evaluation

TRAP = "<img src=x onerror=document.title=1>{{7*7}}$x^$"


def test_the_report_needs_no_other_file_and_keeps_names_as_text(demo_copy, page, tmp_path):
    table = demo_copy / "synthetic/labelled/labels.csv"
    table.write_text(table.read_text().replace("Smiling", TRAP, 1))
    result = Pipeline(demo_copy, ["train.epochs=2", "baseline.epochs=2"]).run()["evaluate"]
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto((result.folder / "report.html").as_uri())
    page.screenshot(path=tmp_path / "report.png", full_page=True)
    text = page.inner_text("body")
    assert page.title() == "facewinnow report" and TRAP in text and "synthetic" in text
    assert result.report.notes[0] in text and f"{result.report.metrics['accuracy']:.2%}" in text
    assert all(part in text for part in ("not_found 28", "Eyeglasses: yes", "finetune: soft"))
    widths = page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)")
    assert len(widths) >= 20 and min(widths) > 0
    assert [url for url in requested if not url.startswith("data:")] == [page.url]


@pytest.mark.parametrize(
    ("final", "alone", "roles", "said"),
    [
        (90, 60, ["web"], "The web data helped"),
        (61, 60, ["web"], "The web data did not help:"),
        (30, 60, ["web"], "did harm"),
        (90, 60, ["web", "unlabelled"], "Only 1 of the 2 are from the web"),
    ],
)
def test_only_a_clear_gain_is_called_one(final, alone, roles, said):
    right = [np.float32(np.arange(100) < count)[:, None] for count in (100, final, alone)]
    assert said in conclusion(Evaluation(["Hat"], *right), pl.Series(roles))
