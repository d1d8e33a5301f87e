"""The App at full size: python -m benchmarks.review DEMO_WS NEW_FOLDER [FACES]

The demo's faces are repeated under new ids, with 40 generated soft labels each. Needs Chromium on PATH.
"""

import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
from playwright.sync_api import sync_playwright

from apps.pipeline import Pipeline
from apps.review.database import running_mongod
from apps.review.session import open_review
from curate import tables
from curate.queries.query_file import celeba_attributes

PEER = """
import random, time, fiftyone as fo
def label():
    return fo.Classification(label=random.choice(["yes", "no"]), confidence=random.random())
dataset, started = fo.Dataset(), time.monotonic()
samples = (fo.Sample(f"/{n}.jpg", **{f"a{k}": label() for k in range(40)}) for n in range(1500))
dataset.add_samples(samples, progress=False)
print(1500 / (time.monotonic() - started))
"""


def enlarge(pipeline, size):
    results, random, attributes = pipeline.current(), np.random.default_rng(0), celeba_attributes()
    ids = pl.Series("face_id", [f"{number:016x}" for number in range(size)])

    def labels(rows):
        logits = random.normal(-2.5, 2.5, (rows, len(attributes)))
        return tables.pack_labels(np.float32(1 / (1 + np.exp(-logits))), attributes)

    def change(stage, name, function):
        tables.write(function(tables.read(results[stage].folder / name)), results[stage].folder / name)
        results[stage].update()

    def repeated(table):
        return table.sample(size, with_replacement=True, seed=0).with_columns(ids)

    def true(table):
        soft = tables.unpack_labels(table.with_columns(labels(len(table))))[0]
        return table.with_columns(tables.pack_labels(np.float32(random.random(soft.shape) < soft), attributes))

    def arrays(name, values):
        return lambda table: pl.DataFrame({"face_id": ids[: len(values)], name: values})

    change("align", "faces.parquet", lambda faces: repeated(faces.filter(tables.IS_KEPT)).with_columns(face_group=ids))
    change("label", "labels.parquet", lambda soft: repeated(soft).with_columns(labels(size)))
    change("label", "checked.parquet", lambda known: true(known).with_columns(predicted=labels(len(known))))
    change("label", "references.parquet", true)
    change("label", "map.parquet", arrays("points", np.float32(random.normal(size=(2000, 40, 2)))))
    shape = (size, len(attributes), 5)
    neighbours = {
        "face_id": ids,
        "rows": random.integers(100, size=shape, dtype="i4"),
        "distances": np.zeros(shape, "f4"),
    }
    pl.DataFrame(neighbours).write_parquet(results["label"].folder / "neighbours.parquet", row_group_size=256)
    results["label"].update()


def peer_rate(folder):
    with running_mongod(folder) as uri:
        environment = {**os.environ, "FIFTYONE_DATABASE_URI": uri, "FIFTYONE_DO_NOT_TRACK": "true"}
        return float(subprocess.check_output([sys.executable, "-c", PEER], env=environment).split()[-1])


@contextmanager
def until_the_grid_has_faces(page, what):
    def is_new_page(response):
        """Later pages of the view before may still be arriving, so only a first page counts."""
        asked = response.request.post_data_json if "paginateSamples" in (response.request.post_data or "") else None
        return bool(asked) and not asked["variables"].get("after") and response.ok

    page.wait_for_timeout(3000)
    started = time.monotonic()
    with page.expect_response(is_new_page) as reply:
        yield
    assert reply.value.json()["data"]["samples"]["edges"]
    print(f"{what}: {time.monotonic() - started:.1f} s", flush=True)


def click_through(url, pictures):
    with sync_playwright() as playwright:
        playwright.selectors.set_test_id_attribute("data-cy")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1600, "height": 1000})
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
        with until_the_grid_has_faces(page, "loading the page"):
            page.goto(url)
        page.get_by_text("Dismiss").click()
        page.screenshot(path=pictures / "overview.png")
        with until_the_grid_has_faces(page, "choosing an attribute"):
            page.get_by_role("cell", name="Bald", exact=True).click()
        for title in ("Surest yes", "Surest no", "Least certain", "Next in the queue", "Attributes", "Outliers"):
            with until_the_grid_has_faces(page, title):
                page.get_by_role("button", name=title).click()
        with until_the_grid_has_faces(page, "All faces"):
            page.get_by_role("button", name="All faces").click()
        page.get_by_test_id("selector-Sort by").click()
        with until_the_grid_has_faces(page, "FiftyOne's own sort"):
            page.get_by_test_id("selector-result-Bald").click()


if __name__ == "__main__":
    folder, size = Path(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else 392_000
    shutil.copytree(sys.argv[1], folder / "ws")
    enlarge(Pipeline(folder / "ws"), size)
    peer = peer_rate(folder / "peer")
    for opening in ("first opening", "reopening"):
        started = time.monotonic()
        with open_review(Pipeline(folder / "ws")) as url:
            seconds = time.monotonic() - started
            print(f"{opening}: {seconds:.1f} s, {size / seconds / peer:.0f} times the peer's {peer:.0f}/s", flush=True)
            if opening == "reopening":
                click_through(url, folder)
