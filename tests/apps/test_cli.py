import json
import re
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest

from apps.demo.drawing import ATTRIBUTES, draw_photo, draw_portrait, draw_scene
from apps.init import init
from apps.pipeline import Pipeline
from apps.settings import keys
from curate.errors import UserError
from tests.making import photo_folder, read_csv

COMMAND = Path(sys.executable).with_name("facewinnow")


def facewinnow(*arguments, status=0):
    done = subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout + done.stderr


def test_from_a_folder_to_an_export(tmp_path):
    workspace, cascade = tmp_path / "ws", ["--set", "align.detector=cascade"]
    assert f"Next: facewinnow run {workspace}" in facewinnow(
        "init", workspace, "--source", photo_folder(tmp_path / "p", range(3))
    )
    assert "Next: facewinnow run" in facewinnow("dedup", workspace)
    assert "3 faces" in facewinnow("run", workspace, *cascade)
    stages = json.loads(facewinnow("status", workspace, "--json", *cascade))["stages"]
    assert (stages["align"]["state"], stages["align"]["kept"], stages["train"]["state"]) == ("done", 3, "pending")
    facewinnow("export", workspace, tmp_path / "out", *cascade)
    assert len(read_csv(tmp_path / "out/metadata.csv")) == 3


def test_the_demo_outside_a_terminal_ends_with_the_command_to_review(demo_copy):
    output = facewinnow("demo", demo_copy)
    assert "synthetic" in output and output.endswith(f"Next: facewinnow review {demo_copy}\n")


@pytest.mark.parametrize("command", ["--help", "status", "run"])
def test_quick_commands_import_no_heavy_library(demo, command):
    call = [sys.executable, "-X", "importtime", COMMAND, command, demo.workspace.root]
    imported = set(
        re.findall(r"\| +(\w+)$", subprocess.run(call, capture_output=True, text=True, check=True).stderr, re.M)
    )
    assert "typer" in imported and not imported & {"torch", "fiftyone", "polars", "cv2", "numpy"}


def test_predict_on_photos_and_on_aligned_faces(demo, tmp_path):
    folder = photo_folder(tmp_path / "photos", [])
    draw_scene(Random(0), 200, 200).save(folder / "scene.jpg")
    for has in (False, True):
        draw_photo(Random(1), dict.fromkeys(ATTRIBUTES, has)).save(folder / f"{has}.jpg")
    draw_portrait(Random(2), dict.fromkeys(ATTRIBUTES, True)).save(tmp_path / "aligned.png")
    out = tmp_path / "out.csv"
    assert "no_face" in facewinnow("predict", demo.workspace.root, folder, "--out", out)
    without, with_all = read_csv(out)
    assert list(without) == ["file", "x", "y", "w", "h", *ATTRIBUTES]
    assert all(float(without[name]) < float(with_all[name]) for name in ATTRIBUTES)
    facewinnow("predict", demo.workspace.root, tmp_path / "aligned.png", "--out", out, "--aligned")
    assert [(row["w"], float(row["Wearing_Hat"]) > 0.5) for row in read_csv(out)] == [("178", True)]
    assert "other than predictions" in facewinnow(
        "predict", demo.workspace.root, folder, "--out", folder / "True.jpg", status=1
    )


def test_doctor_names_what_is_missing(tmp_path, monkeypatch):
    monkeypatch.setenv("FACEWINNOW_MODELS", str(tmp_path))
    (tmp_path / "face_detection_yunet_2023mar.onnx").write_bytes(b"cut off")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    output = facewinnow("doctor", status=1)
    assert re.search("FAIL face detector .*damaged", output) and re.search("ok +torch", output)


def test_a_user_error_is_one_line(tmp_path):
    assert facewinnow("run", tmp_path, status=1).count("\n") == 1


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("label.kk=3", 'Did you mean "label.k"'),
        ("k=3", 'Did you mean "label.k"'),
        ("label.k=0", "label.k is 0"),
        ("preset=quick", "'fast'"),
        ("sources=a", "write a list"),
        ("label.k", "key=value"),
    ],
)
def test_bad_settings_are_explained(tmp_path, override, message):
    with pytest.raises(UserError, match=message):
        Pipeline(init(tmp_path, ["yfcc"]).root, [override])


def test_init_writes_text_as_text_and_overwrites_nothing(tmp_path):
    folder = photo_folder(tmp_path / 'a "b"\nlimit = 1\\', [0])
    workspace = init(tmp_path / "ws", [str(folder)], attributes=["x'y"], preset="fast")
    settings = Pipeline(workspace.root).settings
    assert (settings.sources, settings.attributes, settings.limit) == ((str(folder),), ("x'y",), 0)
    for path, cause in [(workspace.root, "a workspace already"), (folder, "in use")]:
        with pytest.raises(UserError, match=cause):
            init(path, ["yfcc"])
    with pytest.raises(UserError, match="does not exist"):
        init(tmp_path / "other", [str(tmp_path / "gone")])
    assert not (tmp_path / "other").exists()


def test_every_setting_is_documented():
    page = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    general = re.compile(r"^(\w+\.)+(?=backbone\.)|^(train|baseline)\.|^(finetune|cluster|compare)\.\w+\.")
    assert [key for key in keys() if f"`{key}`" not in page and f"`{general.sub('', key)}`" not in page] == []
