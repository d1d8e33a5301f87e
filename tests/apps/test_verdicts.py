"""Verdicts through the whole pipeline, given at the desk that the App uses."""

import shutil
import subprocess
import sys
from random import Random

import numpy as np
import polars as pl
import pytest
from PIL import ImageOps

from apps.demo.drawing import draw_scene
from apps.demo.web import as_jpeg
from apps.forget import forget
from apps.pipeline import Pipeline
from apps.results import export, web_faces
from apps.review.explanations import Explanations
from apps.review.session import open_desk
from curate import images, tables
from curate.errors import UserError
from curate.verdicts.log import IDENTITY, Kind, VerdictLog
from curate.workspace import Workspace
from tests.making import photo, photo_folder, pipeline, read_csv, table_of


def rows(*numbers):
    return np.int64(numbers)


def stale(built):
    return built.latest()[1]


def test_verdicts_reach_training_at_once_and_the_labeler_when_asked(demo_copy):
    built = Pipeline(demo_copy)
    before = built.current()
    with open_desk(built) as desk:
        wrong = np.flatnonzero(desk.soft("Eyeglasses") < 0.1)[:3]
        desk.label(wrong, "Eyeglasses", True)
        ids = desk.faces["face_id"][wrong].to_list()
    assert stale(built) == ["finetune", "evaluate"]
    after = built.run("finetune")
    assert after["label"].folder == before["label"].folder
    targets = tables.read(after["finetune"].folder / "targets.parquet").filter(pl.col("face_id").is_in(ids))
    assert targets["labels"].struct["Eyeglasses"].to_list() == [1, 1, 1]
    assert after["finetune"].digests["model.safetensors"] != before["finetune"].digests["model.safetensors"]

    relabelled = built.run("label", again=True)
    assert tables.read(relabelled["label"].folder / "references.parquet")["face_id"][-3:].to_list() == ids
    with open_desk(built) as desk:
        nearest = Explanations(desk, relabelled["label"].folder).neighbours(int(wrong[0]), "Eyeglasses")[0]
        assert (nearest.crop.stem, nearest.label, nearest.distance) == (ids[0], True, pytest.approx(0, abs=1e-4))
        assert desk.decisions.answers[wrong, desk.column("Eyeglasses")].all()
        desk.undo()
    assert "label" not in stale(built)  # Not even an undo shifts the labels unasked.
    built.run("label", again=True)
    assert stale(built) == []


def test_a_labelled_face_can_be_corrected_and_no_test_face_is_shown(demo_copy):
    table = demo_copy / "synthetic/labelled/labels.csv"
    first = tables.read(Pipeline(demo_copy).current()["split"].folder / "labelled.parquet").filter(role="train")
    victim = first.filter(pl.col("labels").struct["Eyeglasses"] == 1)["file"][0]
    spoilt = [row | {"Eyeglasses": "0"} if row["file"] == victim else row for row in read_csv(table)]
    pl.DataFrame(spoilt).write_csv(table)
    built = Pipeline(demo_copy, ["train.epochs=5"])
    results = built.run("label")
    with open_desk(built) as desk:
        suspect = desk.suspects("Eyeglasses")[:1]
        assert desk.faces["source"][suspect].to_list() == [victim]
        assert suspect[0] in desk.labelled_by_suspicion()[:5]
        test = tables.read(results["split"].folder / "test.parquet")
        assert not desk.faces["face_id"].is_in(test["face_id"].implode()).any()
        desk.label(suspect, "Eyeglasses", True)
    after = built.run("label", again=True)
    references = tables.read(after["label"].folder / "references.parquet")
    assert references.filter(file=victim)["labels"].struct["Eyeglasses"].to_list() == [1]
    assert after["split"].digests == results["split"].digests


def test_the_views_of_an_attribute(demo):
    with open_desk(demo) as desk:
        soft = desk.soft("Smiling")
        assert desk.least_certain("Smiling", 5).tolist() == np.argsort(abs(soft - 0.5))[:5].tolist()
        assert abs(soft[desk.queue("Smiling", 5)[0]] - 0.5).mean() < abs(soft - 0.5).mean() / 2
        opposed = desk.contradicted("Smiling")
        asked = [{query["query"] for query in queries} for queries in desk.faces["queries"][opposed]]
        assert len(opposed) > 5 and all("smiling face" in queries for queries in asked)
        assert (np.diff(soft[opposed]) >= 0).all() and soft[opposed].max() < 0.5
        assert desk.faces.filter(set="dropped")["reason"].value_counts().height >= 3
        copies = desk.faces.filter(reason="duplicate")["group"]
        assert copies.is_in(desk.faces.filter(set="unlabelled")["group"].implode()).mean() > 0.9


def test_an_audit_judges_the_labels_as_they_were(demo_copy):
    with open_desk(Pipeline(demo_copy)) as desk:
        drawn = desk.draw_audit("Smiling", seed=0)
        assert len(set(drawn)) == 40 and desk.soft("Smiling")[drawn].min() > 0.5
        desk.label(drawn[:6], "Smiling", False)
        desk.label(drawn[6:8], "Smiling", None)
        desk.reject(drawn[8:9])
        assert desk.audit("Smiling").waiting == 31
        assert desk.label(drawn, "Smiling", True, overrule=False) == 31
        assert not set(drawn) & set(desk.queue("Smiling")[0])
    built = Pipeline(demo_copy)
    built.run("label", again=True)
    with open_desk(built) as desk:
        assert desk.audit("Smiling") == (40, 0, 31, 38)


def test_exports_follow_the_verdicts(demo_copy, tmp_path):
    built = Pipeline(demo_copy)
    with open_desk(built) as desk:
        desk.reject(rows(0))
        desk.label(rows(1), "Smiling", False)
        desk.label(rows(2), "Smiling", None)
        ids = desk.faces["face_id"]
    export(built, tmp_path / "out")
    faces = {row["face_id"]: (row["labelled_by"], row["Smiling"]) for row in read_csv(tmp_path / "out/metadata.csv")}
    assert ids[0] not in faces and faces[ids[3]][0] == "machine"
    assert [faces[ids[1]], faces[ids[2]]] == [("machine and review", "0.0"), ("machine and review", "0.5")]


def rejected_sources(built):
    results = built.run()
    kept = table_of(results, "align").filter(tables.IS_KEPT)
    return [path.rpartition("/")[2] for path in set(kept["source"]) - set(web_faces(built, results).faces["source"])]


def test_a_verdict_follows_its_face_to_a_better_copy_and_another_aligner(tmp_path, yunet):
    folder = photo_folder(tmp_path / "photos", range(3))
    built = pipeline(tmp_path / "ws", folder)
    built.run()
    with open_desk(built) as desk:
        desk.reject(desk.rows_where(pl.col("source").str.ends_with("/1.jpg")))
    (folder / "larger.jpg").write_bytes(as_jpeg(ImageOps.mirror(ImageOps.scale(photo(1), 1.5))))
    assert rejected_sources(built) == ["larger.jpg"]
    other = Pipeline(tmp_path / "ws", ["align.detector=yunet"])
    assert rejected_sources(other) == ["larger.jpg"] and other.status()["verdicts"] == {"faces": 1, "lost": 0}
    for name in ("1.jpg", "larger.jpg"):
        (folder / name).unlink()
    assert rejected_sources(built) == [] and built.status()["verdicts"] == {"faces": 1, "lost": 1}


def test_small_faces_and_duplicates_can_be_restored(tmp_path, yunet):
    folder = photo_folder(tmp_path / "photos", [0])
    (folder / "large.jpg").write_bytes(as_jpeg(large := ImageOps.scale(photo(1), 3)))
    wide = draw_scene(Random(0), 2 * large.width, large.height)
    wide.paste(large)
    (folder / "wide.jpg").write_bytes(as_jpeg(wide))
    usual = table_of(pipeline(tmp_path / "usual", folder, align={"detector": "yunet"}).run(), "align")
    small = usual.filter(pl.col("source").str.ends_with("/0.jpg"))
    built = pipeline(tmp_path / "ws", folder, align={"detector": "yunet", "min_face": small["size"].cast(int)[0] + 20})
    assert built.run()["align"].report.dropped == {"duplicate": 1, "small_face": 1}
    with open_desk(built) as desk:
        assert desk.restore(desk.rows_where(pl.col("set") == "dropped")) == 2
    faces = table_of(built.run(), "align")
    assert faces["reason"].to_list() == [None] * 3
    crops = (
        images.load(tmp_path / name / table.filter(pl.col("source").str.ends_with("/0.jpg"))["crop"][0]).pixels
        for name, table in (("usual", usual), ("ws", faces))
    )
    assert np.corrcoef(*(crop.ravel() for crop in crops))[0, 1] > 0.8
    with open_desk(built) as desk:
        desk.undo()
    assert built.run()["align"].report.kept == 1


def test_a_copy_of_a_test_face_cannot_be_restored(demo_copy):
    test = tables.read(Pipeline(demo_copy).current()["split"].folder / "test.parquet")
    (demo_copy / "more").mkdir()
    shutil.copy(demo_copy / "synthetic/labelled" / test["file"][0], demo_copy / "more")
    built = Pipeline(demo_copy, ['sources=["more"]', "finetune.true.epochs=1"])
    built.run("split")
    with open_desk(built) as desk:
        copy = desk.rows_where(pl.col("reason") == "copy_of_test_face")
        assert len(copy) == 1 and desk.restore(copy) == desk.label(copy, "Smiling", True) == 0
        identity = desk.faces.select(IDENTITY)[copy].rows()
    VerdictLog(built.workspace).add(Kind.RESTORE, faces=identity)  # As if it was restored before the test set came.
    assert tables.read(built.run()["finetune"].folder / "targets.parquet").is_empty()


def test_forget_takes_a_faces_verdicts_too(demo_copy):
    built = Pipeline(demo_copy)
    with open_desk(built) as desk:
        desk.label(rows(0, 1), "Smiling", True)
        gone, other = desk.faces["face_id"][:2]
    forget(built.workspace, [gone])
    stored = built.workspace.verdicts_file.read_bytes()
    assert gone.encode() not in stored and other.encode() in stored
    assert not list(demo_copy.glob("stages/evaluate/*/report.html"))
    with open_desk(built) as desk:
        assert gone not in desk.faces["face_id"] and desk.decisions.answers.any(1).sum() == 1


def test_a_verdict_outlives_a_kill_in_the_next_instant(tmp_path):
    script = (
        "import os, sys; from curate.verdicts.log import *; "
        "VerdictLog(Workspace(sys.argv[1])).add(Kind.REJECT, faces=[['a'] * 9]); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == -9
    assert [mark[1] for mark in VerdictLog(Workspace(tmp_path)).standing().marks()] == ["a"]


def test_a_failed_write_leaves_no_half_action_and_a_damaged_file_is_left_alone(tmp_path):
    log = VerdictLog(Workspace(tmp_path))
    with pytest.raises(UserError):
        log.add(Kind.REJECT, faces=[["a"] * 9, ["cut off"]])
    assert not log.standing()
    log.file.write_bytes(b"not a database" * 10)
    with pytest.raises(UserError, match="cannot be read"):
        log.add(Kind.REJECT)
    assert log.file.read_bytes() == b"not a database" * 10
