import shutil

import pytest

from apps.pipeline import Pipeline
from apps.prune import prune
from curate import images, tables
from curate.errors import UserError
from curate.faces import align
from tests.making import jpeg, photo_folder, pipeline, read_csv, table_of, write_lines


def rerun(root, *overrides):
    """The stages that did work."""
    before = {name: result.finished for name, result in Pipeline(root).latest()[0].items()}
    return [name for name, result in Pipeline(root, overrides).run().items() if result.finished != before.get(name)]


def test_a_second_run_does_nothing_even_after_a_move(demo_copy):
    assert rerun(demo_copy) == []


def test_changing_k_reruns_label_and_what_follows_and_destroys_nothing(demo_copy):
    assert rerun(demo_copy, "label.k=3") == ["label", "finetune", "evaluate"]
    assert rerun(demo_copy) == []
    assert prune(Pipeline(demo_copy)) > 0
    assert rerun(demo_copy) == []
    assert Pipeline(demo_copy, ["label.k=3"]).status()["stages"]["label"]["state"] == "stale"


def test_the_papers_rule_with_hard_labels(demo_copy):
    result = Pipeline(demo_copy, ["label.method=paper", "label.k=1", "label.hard=true"]).run("label")["label"]
    soft, _ = tables.unpack_labels(tables.read(result.folder / "labels.parquet"))
    known, _ = tables.unpack_labels(tables.read(result.folder / "references.parquet"))
    nearest = tables.read(result.folder / "neighbours.parquet")["rows"].to_numpy()[..., 0]
    assert (soft == known[nearest, range(5)]).all()


def test_test_labels_and_hidden_labels_never_reach_the_model(demo_copy):
    labelled = demo_copy / "synthetic/labelled"
    rows = read_csv(labelled / "labels.csv")
    write_lines(labelled / "list_eval_partition.txt", (f"{row['file']} {2 * (n >= 250)}" for n, row in enumerate(rows)))
    short = ["labels=100", "train.epochs=2", "baseline.epochs=2"]
    first = Pipeline(demo_copy, short).run()
    for row in rows[100:]:
        row.update({name: str(1 - int(value)) for name, value in row.items() if name != "file"})
    write_lines(labelled / "labels.csv", [",".join(rows[0]), *(",".join(row.values()) for row in rows)])
    for stage in ("train", "label", "finetune", "baseline"):  # Train anew, rather than trust the fingerprints.
        shutil.rmtree(demo_copy / "stages" / stage)
    second = Pipeline(demo_copy, short).run()
    assert all(second[stage].digests == first[stage].digests for stage in ("train", "label", "finetune", "baseline"))
    assert second["evaluate"].report.metrics["accuracy"] == pytest.approx(
        1 - first["evaluate"].report.metrics["accuracy"]
    )


def test_only_new_and_changed_photos_are_worked_on(tmp_path, monkeypatch):
    folder = photo_folder(tmp_path / "photos", range(4))
    built = pipeline(tmp_path / "ws", folder)
    before = table_of(built.run(), "align")
    (folder / "0.jpg").unlink()
    (folder / "1.jpg").write_bytes(jpeg(11))
    (folder / "2.jpg").rename(folder / "renamed.jpg")
    photo_folder(folder, [5])
    assert built.status()["stages"]["align"]["state"] == "stale"
    detected = []
    find = align.find_faces
    monkeypatch.setattr(align, "find_faces", lambda *arguments: detected.append(1) or find(*arguments))
    after = table_of(built.run(), "align")
    assert (len(after), len(detected), len(set(before["face_id"]) & set(after["face_id"]))) == (4, 2, 2)


def test_an_interrupted_stage_repeats_at_most_one_shard(tmp_path, monkeypatch):
    folder = photo_folder(tmp_path / "photos", range(7))
    whole = pipeline(tmp_path / "a", folder).run()
    monkeypatch.setattr("curate.executor.SHARD_SIZE", 2)
    built, saved, save = pipeline(tmp_path / "b", folder), [], images.save_crop

    def interrupted_once(*arguments):
        saved.append(1)
        if len(saved) == 6:
            raise KeyboardInterrupt
        save(*arguments)

    monkeypatch.setattr(images, "save_crop", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        built.run()
    assert built.run()["align"].digests == whole["align"].digests
    assert len(saved) == 7 + 2


def test_cut_off_and_deleted_outputs_are_made_again(tmp_path):
    built = pipeline(tmp_path / "ws", photo_folder(tmp_path / "photos", range(2)))
    result = built.run()["align"]
    for file in [result.folder / "faces.parquet", *built.workspace.store.glob("faces-*/*.parquet")]:
        file.write_bytes(file.read_bytes()[:100])
    assert built.run()["align"].digests == result.digests
    shutil.rmtree(built.workspace.store)
    assert all((built.workspace.root / crop).exists() for crop in table_of(built.run(), "align")["crop"])


def test_two_runs_at_once_and_newer_formats_are_refused(tmp_path):
    built = pipeline(tmp_path, "yfcc")
    with built.workspace.locked(), pytest.raises(UserError, match="under way"):
        Pipeline(tmp_path).run()
    write_lines(built.workspace.settings_file, ["format = 2"])
    with pytest.raises(UserError, match="has format 2"):
        Pipeline(tmp_path)


def test_learning_needs_labelled_faces(tmp_path):
    with pytest.raises(UserError, match="`train` needs labelled faces"):
        pipeline(tmp_path, "yfcc").run("train")
