import subprocess
import sys
from random import Random

import cv2
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from apps.demo.drawing import draw_portrait, draw_scene
from apps.demo.web import as_jpeg, random_attributes
from curate import images
from curate.errors import UserError
from curate.faces import frame
from curate.faces.detection import Detection, load_detector
from curate.faces.extract import find_faces, usable
from curate.faces.fan import five_of
from curate.faces.frame import CELEBA, CROP
from curate.faces.yunet import WEIGHTS
from curate.faces.yunet_network import Network
from curate.model_files import ModelFile
from curate.settings import AlignSettings
from tests.making import photo, photo_folder, pipeline, table_of


def portrait(seed):
    return draw_portrait(Random(seed), random_attributes(Random(seed)))


def placed(angle, scale, x, y):
    cos, sin = scale * np.cos(angle), scale * np.sin(angle)
    return frame.apply(np.array([[cos, -sin, x], [sin, cos, y]]), CELEBA.landmarks - CELEBA.landmarks.mean(0))


@given(st.floats(-3, 3), st.floats(0.5, 6), st.floats(250, 350))
def test_landmarks_land_on_the_frames(angle, scale, shift):
    landmarks = placed(angle, scale, shift, 600 - shift)
    rows, columns = np.mgrid[:600, :600]
    spot = np.exp(-((columns - landmarks[2, 0]) ** 2 + (rows - landmarks[2, 1]) ** 2) / (4 * scale) ** 2)
    crop = frame.align(np.repeat((255 * spot)[..., None], 3, axis=2).astype(np.uint8), landmarks)[..., 0]
    centre = [np.average(axis, weights=crop) for axis in np.mgrid[:128, :128][::-1]]
    assert centre == pytest.approx(CROP.landmarks[2], abs=0.1)


def test_shrinking_does_not_alias():
    stripes = np.zeros((1500, 1500, 3), np.uint8)
    stripes[:, ::2] = 255
    assert frame.align(stripes, placed(0.1, 5.3, 750, 750)).std() < 15


def test_a_face_at_the_edge_is_padded_with_the_edge():
    assert (frame.align(np.full((100, 100, 3), 200, np.uint8), placed(0.3, 2, 0, 99)) == 200).all()


def test_pose():
    landmarks = placed(np.radians(20), 1, 0, 0)
    assert Detection((0, 0, 1, 1), landmarks, 1).pose == pytest.approx({"roll": 20, "yaw": 0, "pitch": 0}, abs=1e-6)
    turned = CELEBA.landmarks.copy()
    turned[2, 0] += 10
    assert 20 < Detection((0, 0, 1, 1), turned, 1).pose["yaw"] < 30


@pytest.mark.parametrize("size", [(96, 118), (890, 1090), (6400, 7840)])
def test_from_thumbnails_to_50_megapixels(yunet, size):
    (face,) = usable(find_faces(images.decode(as_jpeg(portrait(1).resize(size))), AlignSettings()))
    assert np.abs(face.crop - frame.cut_aligned(np.asarray(portrait(1))).astype(int)).mean() < 20


def test_every_face_in_a_photo_is_accounted_for(tmp_path, yunet):
    group = draw_scene(Random(0), 700, 300)
    for seed in range(3):
        group.paste(portrait(seed), (190 * seed, 40))
    group.paste(portrait(4).resize((53, 65)), (620, 100))
    folder = photo_folder(tmp_path / "photos", [])
    group.save(folder / "group.jpg", exif=b"Exif\0\0MM\0*\0\0\0\x08\0\0")
    draw_scene(Random(1), 300, 300).save(folder / "scene.jpg")
    built = pipeline(tmp_path / "ws", folder, align={"detector": "yunet"})
    results = built.run("align")
    assert (results["align"].report.kept, results["align"].report.dropped) == (3, {"no_face": 1, "small_face": 1})
    kept = table_of(results, "align").filter(pl.col("reason").is_null()).sort("x")
    assert (kept["x"] + kept["w"] / 2).to_list() == pytest.approx([89, 279, 469], abs=6)
    assert not any(kept.select("landmarks", "score", "size", "yaw", "sharpness").null_count().row(0))
    with Image.open(built.workspace.root / kept["crop"][0]) as crop:
        assert crop.size == (128, 128) and "exif" not in crop.info


def test_detected_celeba_faces_land_where_cut_ones_do(shared, yunet):
    files = sorted((shared / "celeba/img_align_celeba").iterdir())[1000:1060]
    found = [yunet.detect(images.load(file).pixels, 48)[0].landmarks for file in files]
    assert np.abs(np.median(found, axis=0) - CELEBA.landmarks).max() < 2


def test_aligned_faces_pass_through(tmp_path):
    folder = photo_folder(tmp_path / "faces", [])
    scenes = [np.asarray(draw_scene(Random(seed), *size)) for seed, size in enumerate([(128, 128), (178, 218)])]
    for number, scene in enumerate(scenes):
        Image.fromarray(scene).save(folder / f"{number}.png")
    built = pipeline(tmp_path / "ws", f"aligned:{folder}")
    crops = table_of(built.run("align"), "align").sort("source")["crop"]
    for crop, expected in zip(crops, [scenes[0], frame.resize(scenes[1][20:198], 128, 128)], strict=True):
        assert np.abs(images.load(built.workspace.root / crop).pixels - expected.astype(int)).mean() < 2


def test_no_face_at_all_says_what_to_do(tmp_path):
    draw_scene(Random(0), 200, 200).save(photo_folder(tmp_path / "photos", []) / "scene.jpg")
    with pytest.raises(UserError, match=r"no_face 1.*Add a source"):
        pipeline(tmp_path / "ws", tmp_path / "photos").run()


def test_weights_are_checked_or_their_absence_explained(tmp_path, monkeypatch):
    monkeypatch.setenv("FACEWINNOW_MODELS", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    file = ModelFile("nobody/nothing", "model.onnx", "local.onnx", sha256="0" * 64)
    with pytest.raises(UserError, match=r"save it as local\.onnx.*FACEWINNOW_MODELS"):
        file.locate()
    (tmp_path / "local.onnx").write_bytes(b"cut off")
    with pytest.raises(UserError, match="damaged"):
        file.locate()


def test_face_alignment_runs_through_its_own_loading_code(tmp_path, monkeypatch):
    """Its weights here are untrained, so this shows that the parts fit and nothing about accuracy."""
    pytest.importorskip("face_alignment", reason="needs the extra `fan`")
    import torch
    from face_alignment.detection.sfd.net_s3fd import s3fd
    from face_alignment.models import FAN

    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    (checkpoints := tmp_path / "hub/checkpoints").mkdir(parents=True)
    torch.manual_seed(0)
    detector = s3fd()
    for name, layer in detector.named_modules():
        if name.endswith("_conf"):  # Only the coarsest layer, which has one cell, says "face".
            layer.weight.data.zero_()
            layer.bias.data[-1] = 9 if name.startswith("conv7") else -9
    torch.save(detector.state_dict(), checkpoints / "s3fd-619a316812.pth")
    torch.save(FAN(4).state_dict(), checkpoints / "2DFAN4-11f355bf06.pth.tar")
    load_detector.cache_clear()
    faces = find_faces(images.decode(as_jpeg(photo(0).resize((96, 96)))), AlignSettings(detector="fan"))
    load_detector.cache_clear()
    assert faces and all(
        face.crop.shape == (128, 128, 3) and face.detection.landmarks.shape == (5, 2) for face in faces
    )


def test_five_landmarks_from_68():
    numbered = np.repeat(np.arange(68.0)[:, None], 2, axis=1)
    assert five_of(numbered)[:, 0].tolist() == [38.5, 44.5, 30, 48, 54]


@pytest.mark.parametrize("seed", range(3))
def test_the_network_finds_what_opencvs_own_yunet_does(yunet, seed):
    pixels = np.asarray(photo(seed).resize((333, 251)))
    theirs = cv2.FaceDetectorYN.create(str(WEIGHTS.locate()), "", (333, 251), 0.4, 0.3).detect(
        pixels[..., ::-1].copy()
    )[1]
    np.testing.assert_allclose(Network(WEIGHTS.locate())(pixels, 0.4), theirs, atol=0.01)


def test_onnx_runtime_is_told_not_to_report_before_it_loads():
    check = "import os, sys, curate; assert os.environ['ORT_DISABLE_TELEMETRY'] and 'onnxruntime' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], env={}, check=True)


def test_a_face_in_a_panorama_is_cut_as_in_any_photo():
    panorama = np.zeros((218, 40_000, 3), np.uint8)
    panorama[:, 35_000 : 35_000 + 178] = face = np.asarray(portrait(0))
    crop = frame.align(panorama, CROP.landmarks + np.array([35_020, 40]))
    assert np.abs(crop.astype(int) - face[40:168, 20:148]).max() <= 1
