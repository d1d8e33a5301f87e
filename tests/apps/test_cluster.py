import io
import json
import pickle
from random import Random

import numpy as np
import polars as pl
import pytest
from PIL import Image, ImageDraw

from apps.cluster import cluster
from apps.forget import forget
from apps.pipeline import Pipeline
from apps.prune import prune
from apps.review.session import open_desk
from curate.errors import UserError
from learn.clustering.collection import open_collection
from learn.clustering.outputs import FILES
from tests.making import read_csv
from tests.small import BACKBONE

COLOURS = ("red", "green", "blue")


def picture(number):
    image, random = Image.new("RGB", (40, 32), COLOURS[number % 3]), Random(number)
    ImageDraw.Draw(image).circle((random.uniform(0, 40), random.uniform(0, 32)), random.uniform(2, 6), "white")
    image.save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


@pytest.fixture
def quick(small):
    backbone = BACKBONE | {"file": small.workspace.root / BACKBONE["file"]}
    steps = [f"cluster.{step}.epochs=1" for step in ("encoder", "scan", "self_labelling")]
    return [
        *(f"cluster.backbone.{name}={value}" for name, value in backbone.items()),
        *steps,
        "cluster.dimensions=16",
        "workers=1",
    ]


def test_a_folder_and_a_table_give_the_same_clusters_whatever_the_labels(tmp_path, quick):
    for number in range(60):
        (folder := tmp_path / "in" / COLOURS[number % 3]).mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.png").write_bytes(picture(number))
    (folder / "empty.png").touch()
    out, report = cluster(tmp_path / "in", tmp_path / "a", 3, quick)
    metrics, rows = json.loads((out / "metrics.json").read_text()), read_csv(out / "clusters.csv")
    assert metrics["accuracy"] > 0.9 and metrics["purity"] > 0.9 and report.dropped == {"unreadable": 1}
    assert metrics["neighbourhoods"].keys() == {"zscore", "distance", "nearest"}
    assert all((out / name).stat().st_size for name in FILES) and sum(row["rank"] == "1" for row in rows) == 3

    table = {"image": [{"bytes": picture(number)} for number in range(60)], "label": [n // 20 for n in range(60)]}
    pl.DataFrame(table).write_parquet(tmp_path / "in.parquet")
    out, report = cluster(tmp_path / "in.parquet", tmp_path / "b", 3, quick)
    by_number = {row["file"].split("/")[1].removesuffix(".png"): row["cluster"] for row in rows if row["cluster"]}
    assert {row["file"]: row["cluster"] for row in read_csv(out / "clusters.csv")} == by_number
    assert report.metrics["accuracy"] < 0.5


def test_from_scratch_with_knn_and_without_labels(tmp_path, quick):
    pl.DataFrame({"image": list(map(picture, range(24)))}).write_parquet(tmp_path / "in.parquet")
    steps = [f"cluster.{step}.steps=2" for step in ("encoder", "scan", "self_labelling")]
    scratch = ["preset=paper", "cluster.backbone.size=32", "cluster.neighbourhood=nearest", "cluster.k=3", *steps]
    out, _ = cluster(
        tmp_path / "in.parquet", tmp_path / "out", 2, [*scratch, *(s for s in quick if "backbone" not in s)]
    )
    metrics = json.loads((out / "metrics.json").read_text())
    assert (metrics["accuracy"], metrics["purity"], metrics["mean_size"]) == (None, None, 3)


def test_bad_input_is_explained_and_no_folder_is_overwritten(tmp_path, quick):
    pl.DataFrame({"picture": [b""]}).write_parquet(tmp_path / "odd.parquet")
    pl.DataFrame({"image": [picture(0)]}).write_parquet(tmp_path / "few.parquet")
    (tmp_path / "text.parquet").write_text("a")
    causes = {
        "odd.parquet": "no `image` column",
        "few.parquet": "lower --classes",
        "text.parquet": "no Parquet",
        "gone": "not exist",
    }
    for name, cause in causes.items():
        with pytest.raises(UserError, match=cause):
            cluster(tmp_path / name, tmp_path / "out", 3, quick)
    with pytest.raises(UserError, match="in use"):
        cluster(tmp_path / "few.parquet", tmp_path, 3, quick)


@pytest.mark.parametrize(("name", "labels"), [("cifar10", ["7"] * 5), ("cifar100-20", ["3"]), ("stl10", ["4"])])
def test_the_papers_data_sets_load_through_torchvision(tmp_path, monkeypatch, name, labels):
    """From files in the published layouts, whose checksums are waived."""
    for module in ("cifar", "stl10"):
        monkeypatch.setattr(f"torchvision.datasets.{module}.check_integrity", lambda *given: True)
    batch = {"data": np.zeros((1, 3072), np.uint8), "fine_labels": [7], "coarse_labels": [3]}
    cifar = pickle.dumps(batch | {"label_names": ["a"], "fine_label_names": ["a"]})
    files = {
        f"cifar-10-batches-py/{file}": cifar for file in ["batches.meta", *(f"data_batch_{n}" for n in range(1, 6))]
    }
    files |= {"cifar-100-python/train": cifar, "cifar-100-python/meta": cifar}
    files |= {"stl10_binary/train_X.bin": bytes(3 * 96 * 96), "stl10_binary/train_y.bin": bytes([5])}
    for file, content in files.items():
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_bytes(content)
    table = open_collection(name, tmp_path, 1, tmp_path / "out").table
    assert table["label"].to_list() == labels and not table["key"].has_nulls()


def test_a_workspaces_groups_reach_review_outlive_prune_and_go_with_forget(small_copy):
    folder, report = cluster(small_copy, classes=3)
    prune(built := Pipeline(small_copy))
    with open_desk(built) as desk:
        prototypes = desk.faces[desk.prototypes()]
        assert prototypes["cluster"].to_list() == desk.faces["cluster"].drop_nulls().unique().sort().to_list()
        assert desk.faces["cluster"].count() == report.kept > 10
    forget(built.workspace, [prototypes["face_id"][0]])
    assert not folder.exists()
