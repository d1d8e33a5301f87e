"""Each preset through the whole pipeline, on small networks or few steps."""

import json
import shutil

import numpy as np
import onnxruntime
import pytest
import timm
import torch
from safetensors.torch import save_file
from torchvision.models import alexnet

from apps.pipeline import Pipeline
from apps.results import export, predict
from apps.settings import resolve
from curate import images, tables
from curate.errors import UserError
from learn.model import Model, load_teacher
from learn.settings import BackboneSettings
from tests.making import read_csv, tiny_siglip, write_lines

STEPS = ("train", "finetune.probe", "finetune.soft", "finetune.true", "baseline")
SHORT = [f"{step}.{setting}" for step in STEPS for setting in ("epochs=1", "batch_size=4")]


def backbone(stage, **settings):
    return [f"{stage}.backbone.{name}={value}" for name, value in settings.items()]


def small_best(root):
    tiny_siglip(root / "siglip")
    torch.manual_seed(0)
    save_file(timm.create_model("test_vit").state_dict(), root / "vit.safetensors")
    return [
        "preset=best",
        *SHORT,
        *backbone("train", file="siglip", size=64, depth=2, grid=2),
        *backbone("finetune", name="test_vit", file="vit.safetensors", size=32, grid=2),
    ]


def test_best_joins_a_tuned_student_to_its_teacher_and_exports_both(demo_copy, tmp_path):
    built = Pipeline(demo_copy, small_best(demo_copy))
    results = built.run()
    model = Model.load(results["finetune"].folder / "model.safetensors", torch.device("cpu"))
    assert [(member.backbone.settings.is_siglip, member.is_frozen) for member in model.members] == [(0, 0), (1, 1)]

    shutil.rmtree(demo_copy / "siglip")  # The model's file is whole in itself.
    assert built.status()["stages"]["train"]["state"] == "stale"
    export(built, tmp_path / "out", "onnx")
    crops = [demo_copy / crop for crop in tables.read(results["split"].folder / "test.parquet")["crop"][:3]]
    faces = np.stack([images.load(crop).pixels for crop in crops]).transpose(0, 3, 1, 2) / np.float32(255)
    (outputs,) = onnxruntime.InferenceSession(tmp_path / "out/model.onnx").run(None, {"faces": faces})
    predicted, attributes = tables.unpack_labels(predict(built, crops))
    tested = tables.unpack_labels(tables.read(results["evaluate"].folder / "predictions.parquet"))[0][:3]
    assert json.loads((tmp_path / "out/attributes.json").read_text()) == attributes
    assert abs(outputs - predicted).max() < 0.01 and abs(tested - predicted).max() < 0.01 and np.ptp(outputs) > 0.05
    assert b"site-packages" not in (tmp_path / "out/model.onnx").read_bytes()


def test_an_onnx_file_that_disagrees_with_torch_is_not_kept(demo_copy, tmp_path, monkeypatch):
    built = Pipeline(demo_copy, [*small_best(demo_copy), "finetune.join_teacher=false", "finetune.backbone.depth=1"])
    built.run("finetune")
    run = onnxruntime.InferenceSession.run
    monkeypatch.setattr(onnxruntime.InferenceSession, "run", lambda *given: [run(*given)[0] + 0.01])
    with pytest.raises(UserError, match="differ from torch's"):
        export(built, tmp_path / "out", "onnx")
    assert not (tmp_path / "out").exists()


def test_the_papers_recipe_trains_alexnet_end_to_end(demo_copy):
    torch.manual_seed(0)
    for weight in (untrained := alexnet()).parameters():
        if weight.ndim > 1:  # So that the features vary from face to face, as trained ones do.
            torch.nn.init.kaiming_normal_(weight)
    torch.save(untrained.state_dict(), demo_copy / "alexnet.pth")
    overrides = [
        "preset=paper",
        "labels=40",
        "split.use_unlabelled=false",
        "limit=20",
        *SHORT,
        "train.batch_size=2",
        *backbone("train", file="alexnet.pth", size=64),
    ]
    results = Pipeline(demo_copy, overrides).run("label")
    teacher = load_teacher(results["train"].folder / "teacher.safetensors", torch.device("cpu"))
    assert (teacher.backbone.tokens, teacher.backbone.channels) == (1, 4096)
    assert 0 < (teacher.backbone.network.model.features[0].weight - untrained.features[0].weight).abs().max() < 0.1
    assert np.isfinite(tables.unpack_labels(tables.read(results["label"].folder / "labels.parquet"))[0]).all()


def test_another_backbone_does_not_inherit_the_presets_size_and_depth():
    settings = resolve({"sources": ["x"], "train": {"backbone": {"name": "resnet18.a1_in1k", "grid": 2}}})
    assert settings.train.backbone == BackboneSettings(name="resnet18.a1_in1k", size=128, grid=2)
    assert settings.finetune.backbone == resolve({"sources": ["x"]}).train.backbone != BackboneSettings()


def test_missing_cells_and_attributes_with_few_or_no_positives(demo_copy):
    table = demo_copy / "synthetic/labelled/labels.csv"
    lines = ["file,Eyeglasses,Never,Once,Blank"]
    for number, row in enumerate(read_csv(table)):
        lines.append(f"{row['file']},{row['Eyeglasses'] if number % 2 else ''},0,{int(number == 0)},")
    write_lines(table, lines)
    results = Pipeline(demo_copy, ["train.epochs=4", "baseline.epochs=2"]).run()
    soft, _ = tables.unpack_labels(tables.read(results["label"].folder / "labels.parquet"))
    assert soft[:, 1].max() < 0.1 and soft[:, 2].mean() < 0.1 and abs(soft[:, 3] - 0.5).max() < 0.2
    scores = {row["attribute"]: row for row in read_csv(results["evaluate"].folder / "scores.csv")}
    assert float(scores["Eyeglasses"]["accuracy"]) > 0.9
    assert (scores["Never"]["accuracy"], scores["Never"]["f1"], scores["Blank"]["accuracy"]) == ("1.0", "", "")
