import re
import shutil

import pytest

from apps.pipeline import Pipeline
from apps.results import export, predict, write_predictions
from apps.review.session import open_desk
from curate.spreadsheet import write_csv
from tests.making import read_csv

NAMES = ["../../up", "^a.*$", "=1+1", "labels", "x"]


@pytest.mark.parametrize("format", ["folder", "celeba", "webdataset", "manifest"])
def test_attribute_names_are_no_paths_patterns_or_formulas(named, tmp_path, format):
    export(named, tmp_path / "deep/down/out", format)
    assert all(re.fullmatch(r"[\w.-]+", path.name) for path in tmp_path.rglob("*"))
    assert [path.name for path in (*tmp_path.iterdir(), *(tmp_path / "deep").iterdir())] == ["deep", "down"]
    for table in tmp_path.rglob("*.csv"):
        assert {"../../up", "^a.*$", "'=1+1"} < read_csv(table)[0].keys()


def test_they_reach_predictions_and_review_unchanged(named, tmp_path):
    write_predictions(predict(named, [named.workspace.root / "synthetic/labelled/0000.jpg"], True), tmp_path / "p.csv")
    assert list(read_csv(tmp_path / "p.csv")[0])[5:9] == ["../../up", "^a.*$", "'=1+1", "labels"]
    with open_desk(named) as desk:
        assert desk.attributes == NAMES and all(len(desk.queue(name)[0]) for name in NAMES)


@pytest.fixture(scope="module")
def named(small, tmp_path_factory):
    root = shutil.copytree(small.workspace.root, tmp_path_factory.mktemp("names") / "ws")
    table = root / "synthetic/labelled/labels.csv"
    write_csv(table, ["file", *NAMES], [list(row.values()) for row in read_csv(table)])
    (built := Pipeline(root)).run("queries")
    write_csv(
        built.workspace.queries_file,
        ["query", "attribute"],
        [[query, NAMES[1]] for query in ("smiling", "hat", "'; drop table (.*")],
    )
    built.run()
    return built
