import numpy as np
import pytest

from apps.demo import run
from apps.demo.web import MiniatureWeb
from apps.results import web_faces
from curate import tables
from curate.errors import UserError
from tests.making import read_csv


def test_the_model_learned_every_attribute(demo):
    scores = read_csv(demo.current()["evaluate"].folder / "scores.csv")
    assert len(scores) == 5
    assert all(float(row["balanced_accuracy"]) > 0.8 for row in scores), scores
    assert demo.status()["metrics"]["accuracy"] > 0.92


def test_the_soft_labels_match_what_was_drawn(demo):
    faces = web_faces(demo, demo.current()).faces
    truth = MiniatureWeb.generate(run.WEB_FACES).truth
    faces = faces.filter(faces["source"].is_in(list(truth)))
    soft, attributes = tables.unpack_labels(faces)
    drawn = np.array([[truth[source][name] for name in attributes] for source in faces["source"]])
    assert len(faces) > 0.9 * run.WEB_FACES
    assert ((soft > 0.5) == drawn).mean() > 0.88
    assert len(np.unique(soft)) > 100


def test_every_photo_and_face_is_accounted_for(demo):
    stages, each_kind = demo.status()["stages"], run.WEB_FACES // 10
    assert stages["search"]["dropped"] == {"no_match": each_kind}
    assert stages["fetch"]["dropped"] == {"not_found": each_kind}
    assert stages["dedup"]["dropped"] == {"duplicate": each_kind, "low_resolution": each_kind}
    assert stages["align"]["dropped"]["no_face"] >= each_kind
    assert (stages["fetch"]["read"], stages["dedup"]["read"]) == (stages["search"]["kept"], stages["fetch"]["kept"])
    faces = tables.read(demo.current()["align"].folder / "faces.parquet")
    assert (len(faces), faces["photo_id"].n_unique()) == (stages["align"]["read"], stages["dedup"]["kept"])
    assert stages["split"]["read"] == stages["align"]["kept"] + run.LABELLED_FACES


def test_without_yunet_the_demo_says_that_it_uses_the_cascade(monkeypatch, capsys):
    def missing(name):
        raise UserError("no weights")

    monkeypatch.setattr(run, "load_detector", missing)
    assert run._available_detector() == "cascade"
    assert "cascade" in capsys.readouterr().out


def test_the_demo_leaves_other_folders_alone(tmp_path):
    (tmp_path / "mine.txt").touch()
    with pytest.raises(UserError, match="in use"):
        run.run_demo(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]
