import shutil

import polars as pl
import pytest

from apps.forget import forget
from apps.pipeline import Pipeline
from apps.results import web_faces
from curate import tables
from curate.errors import UserError
from tests.making import jpeg, photo, photo_folder, pipeline, table_of


def traces(root, text):
    """The files whose name or content holds a text."""

    def content(path):
        return str(tables.read(path).rows()).encode() if path.suffix == ".parquet" else path.read_bytes()

    return [
        path for path in root.rglob("*") if path.is_file() and (text in path.name or text.encode() in content(path))
    ]


def test_an_owner_leaves_no_trace_and_does_not_come_back(demo_copy):
    built = Pipeline(demo_copy)
    everyone = web_faces(built, built.current()).faces
    theirs = everyone.filter(owner="20@N00")
    secrets = ["20@N00", "Painter 20", "Painter+20", theirs["face_id"][0], theirs["source"][0]]
    assert all(traces(demo_copy, secret) for secret in secrets)

    forget(built.workspace, ["20@N00"])
    assert not any(built.workspace.download_of(photo_id).exists() for photo_id in theirs["photo_id"])
    assert not any(traces(demo_copy, secret) for secret in secrets)
    assert "20@N00" not in web_faces(built, built.require("align")).faces["owner"]

    for overrides in ([], ["search.per_query=9999"]):  # The second reads the metadata anew.
        results = Pipeline(demo_copy, overrides).run("label")
        assert results["search"].report.dropped["forgotten"] >= len(theirs)
        assert not any(traces(demo_copy, secret) for secret in secrets)
    assert len(everyone) - 2 * len(theirs) <= len(web_faces(built, results).faces) <= len(everyone) - len(theirs)


def test_a_photo_goes_with_its_copies_and_stays_out_under_a_new_name(tmp_path):
    folder = photo_folder(tmp_path / "photos", range(3))
    photo(0).resize((240, 180)).save(folder / "smaller.jpg")
    built = pipeline(tmp_path / "ws", folder)
    face_id = table_of(built.run(), "align").filter(pl.col("source").str.ends_with("0.jpg"))["face_id"].item()
    assert forget(built.workspace, [face_id]).kept == 2
    (folder / "renamed.jpg").write_bytes(jpeg(0))
    results = built.run()
    assert [results[stage].report.dropped for stage in ("search", "dedup")] == [{"forgotten": 2}, {"forgotten": 1}]
    assert results["align"].report.kept == len(list(built.workspace.store.glob("*/*/*.jpg"))) == 2
    assert (folder / "0.jpg").exists()


def test_crops_of_an_interrupted_run_go_too(tmp_path):
    built = pipeline(tmp_path / "ws", photo_folder(tmp_path / "photos", range(2)))
    shutil.rmtree(built.run()["align"].folder)
    forget(built.workspace, [str(tmp_path / "photos/0.jpg")])
    assert len(list(built.workspace.store.glob("*/*/*.jpg"))) == 1


def test_a_typo_forgets_nothing(tmp_path):
    built = pipeline(tmp_path / "ws", photo_folder(tmp_path / "photos", range(2)))
    built.run()
    with pytest.raises(UserError, match="nothing was forgotten"):
        forget(built.workspace, [str(tmp_path / "photos/0.jpg"), "typo"])
    assert "align" in built.current()
