"""A workspace of each released format must open, whole, in every later release.

`format-1.tar.xz` is `small_pipeline` after a run, `cluster`, two verdicts and a `forget`. Never make it anew.
"""

import tarfile
from pathlib import Path

import pytest

from apps.pipeline import Pipeline
from apps.results import export, predict, web_faces
from apps.review.session import open_desk
from apps.stages import STAGES
from curate import tables
from tests.making import read_csv


@pytest.fixture
def stored(tmp_path, server):
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="tar")
    return Pipeline(tmp_path / "ws", [f"fetch.commons_url={server.url}", "fetch.flickr_url=''"])


def test_its_faces_verdicts_groups_and_model_are_all_there(stored, tmp_path):
    status, results = stored.status(), stored.latest()[0]
    assert list(results) == list(STAGES) and status["verdicts"] == {"faces": 2, "lost": 0}
    assert export(stored, tmp_path / "out").kept == len(read_csv(tmp_path / "out/metadata.csv")) == 18
    with open_desk(stored) as desk:
        assert desk.decisions.is_rejected.sum() == 1 and len(desk.prototypes()) > 1
    crops = [stored.workspace.root / crop for crop in tables.read(results["split"].folder / "test.parquet")["crop"]]
    then = tables.unpack_labels(tables.read(results["evaluate"].folder / "predictions.parquet"))[0]
    assert abs(tables.unpack_labels(predict(stored, crops))[0] - then).max() < 0.01


def test_it_runs_on_with_the_same_faces_and_no_download(stored, server):
    before = web_faces(stored, stored.latest()[0]).faces["face_id"]
    results = Pipeline(
        stored.workspace.root, [f"fetch.commons_url={server.url}", "fetch.flickr_url=''", "seed=1"]
    ).run()
    assert web_faces(stored, results).faces["face_id"].equals(before) and server.requests == []
    assert results["finetune"].report.dropped["rejected"] == results["search"].report.dropped["forgotten"] == 1
