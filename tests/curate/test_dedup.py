from random import Random

import imagehash
import numpy as np
import polars as pl
import pytest
from PIL import Image, ImageOps

from apps.demo.drawing import draw_face, draw_scene
from apps.demo.web import as_jpeg, random_attributes
from benchmarks.planted import COPIES
from curate.dedup import likeness, pairs
from curate.faces import frame
from tests.making import jpeg, photo, photo_folder, pipeline, reasons_by_name, table_of, write_lines


def test_the_best_copy_stays_and_names_its_group(tmp_path):
    folder = photo_folder(tmp_path / "photos", range(1, 6))
    original = photo(0)
    copies = {
        "small": original.resize((160, 120)),
        "grey": original.convert("L"),
        "bordered": ImageOps.expand(original, 20, "white"),
        "mirrored": ImageOps.mirror(original),
    }
    original.save(folder / "original.jpg", quality=95)
    for name, copy in copies.items():
        copy.save(folder / f"{name}.jpg", quality=60)
    (folder / "same.jpg").write_bytes((folder / "small.jpg").read_bytes())
    (folder / "empty.jpg").touch()
    original.resize((60, 45)).save(folder / "tiny.jpg")
    results = pipeline(tmp_path / "ws", folder).run("dedup")
    assert {name: reason for name, reason in reasons_by_name(results, "dedup").items() if reason} == {
        **{f"{name}.jpg": "duplicate" for name in [*copies, "same"]},
        "empty.jpg": "unreadable",
        "tiny.jpg": "low_resolution",
    }
    table = table_of(results, "dedup")
    best = table.filter(pl.col("source").str.ends_with("original.jpg"))["photo_id"].item()
    assert set(table.filter(reason="duplicate")["photo_group"]) == {best}


def test_two_people_before_one_backdrop_are_no_copies(tmp_path):
    (tmp_path / "photos").mkdir()
    for seed in range(4):
        scene, random = draw_scene(Random(0), 640, 480), Random(seed)
        face = draw_face(random, random_attributes(random)).reduce(3)
        scene.paste(face, (250, 200), face)
        scene.save(tmp_path / f"photos/{seed}.jpg")
    assert pipeline(tmp_path / "ws", tmp_path / "photos").run("dedup")["dedup"].report.kept == 4


@pytest.mark.parametrize("kind", COPIES)
def test_no_kind_of_copy_gives_a_second_face(tmp_path, yunet, kind):
    folder = photo_folder(tmp_path / "photos", [])
    for seed in range(3):
        original = draw_scene(Random(seed), 320, 300)
        original.paste(photo(seed))  # With room below, so that a caption does not run across the face.
        (folder / f"{seed}.jpg").write_bytes(as_jpeg(original))
        (folder / f"copy{seed}.jpg").write_bytes(COPIES[kind](original, Random(seed)))
    assert pipeline(tmp_path / "ws", folder, align={"detector": "yunet"}).run("align")["align"].report.kept == 3


def test_a_crop_is_caught_by_its_face(tmp_path):
    folder = photo_folder(tmp_path / "photos", range(3))
    wide = ImageOps.expand(photo(0), (200, 0, 0, 0))
    wide.paste(draw_scene(Random(9), 200, 240))
    (folder / "wide.jpg").write_bytes(as_jpeg(wide))
    results = pipeline(tmp_path / "ws", folder).run("align")
    assert results["dedup"].report.kept == 4
    assert (results["align"].report.kept, results["align"].report.dropped) == (3, {"duplicate": 1})


def test_a_mirrored_face_swaps_its_two_hashes():
    crop = frame.resize(np.asarray(photo(0)), 128, 128)
    one, other = (
        np.unpackbits(np.frombuffer(likeness.face_hash(view), np.uint8)).reshape(2, -1)
        for view in (crop, crop[:, ::-1])
    )
    assert (one != other[::-1]).mean() < 0.01 < 0.2 < (one != other).mean()


def test_the_large_index_finds_planted_pairs(monkeypatch):
    monkeypatch.setattr(pairs, "EXHAUSTIVE_UP_TO", 1000)
    random = np.random.default_rng(0)
    known = random.integers(0, 256, (20_000, 2, 8), dtype=np.uint8)
    queries = known[:500, ::-1].copy()
    queries[:, 1, 0] ^= 3
    found = {tuple(pair) for pair in pairs.near_pairs(queries, known, radius=4)}
    assert len(found & {(row, row, 1) for row in range(500)}) >= 498 and len(found) <= 500


def test_equal_hashes_do_not_give_quadratically_many_pairs():
    same = np.zeros((2000, 2, 8), dtype=np.uint8)
    assert len(pairs.near_pairs(same, same, radius=4)) == 2000 * pairs.NEIGHBOURS


def test_of_equal_copies_the_licensed_one_stays(tmp_path, server):
    server.otherwise = jpeg(0)
    urls = write_lines(tmp_path / "u.csv", ["url,licence", *(f"{server.url}/{n},{'CC0' * (n == 2)}" for n in range(5))])
    reasons = reasons_by_name(pipeline(tmp_path / "ws", urls, server=server).run("dedup"), "dedup")
    assert [name for name, reason in reasons.items() if not reason] == ["2"]


@pytest.mark.parametrize("seed", range(3))
def test_the_photo_hash_is_imagehashs_phash_of_the_photo_and_its_mirror_image(seed):
    small = np.random.default_rng(seed).integers(0, 256, (32, 32), dtype=np.uint8)
    expected = [imagehash.phash(Image.fromarray(view)).hash for view in (small, small[:, ::-1])]
    assert likeness.photo_hash(small) == np.packbits(expected).tobytes()
