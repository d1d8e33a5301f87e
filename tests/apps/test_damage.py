"""Full disks, crashed workers and lost files."""

import os
import resource
import shutil
from contextlib import contextmanager

import numpy as np
import pytest

from apps.pipeline import Pipeline
from apps.results import export
from apps.review.session import open_desk
from curate.errors import UserError
from curate.executor import Executor
from curate.verdicts.log import VerdictLog
from learn import fit
from tests.making import table_of
from tests.small import digests


@contextmanager
def no_file_larger_than(size):
    """Writes then fail in the middle, as they do on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize(
    ("stage", "lost"),
    [
        ("fetch", "photos"),
        ("dedup", "store/photo-facts-*"),
        ("align", "store/faces-*"),
        ("train", "store/features-*"),
        ("label", ""),
        ("finetune", ""),
    ],
)
def test_a_full_disk_is_named_and_costs_nothing(small, small_copy, stage, lost):
    for folder in [small_copy / "stages" / stage, *(small_copy.glob(lost) if lost else ())]:
        shutil.rmtree(folder)
    with pytest.raises(UserError, match="make room, and run again"), no_file_larger_than(3000):
        Pipeline(small_copy).run(stage)
    assert digests(Pipeline(small_copy).run(stage)).items() <= digests(small.current()).items()


def test_a_verdict_that_finds_no_room_leaves_the_earlier_ones(small_copy):
    built = Pipeline(small_copy)
    with open_desk(built) as desk:
        desk.reject(np.int64([0]))
        with pytest.raises(UserError, match="Nothing was changed"), no_file_larger_than(3000):
            desk.reject(np.int64([1]))
        assert desk.decisions.is_rejected.sum() == 1
    assert len(VerdictLog(built.workspace).standing().marks()) == 1


def test_a_crashed_worker_is_named_and_the_next_try_works():
    with pytest.raises(UserError, match="worker process died"):
        list(Executor(workers=2).map(os._exit, [1, 1, 1]))
    assert list(Executor(workers=2).map(abs, range(-9, 0))) == list(range(9, 0, -1))


def test_any_output_or_cache_that_is_cut_off_is_made_again(small, small_copy):
    for path in [
        *small_copy.glob("stages/*/*/*"),
        *small_copy.glob("store/**/*.parquet"),
        *small_copy.glob("store/*/*.sqlite"),
    ]:
        cut(path)
    assert digests(Pipeline(small_copy).run()) == digests(small.current())


@pytest.mark.parametrize("damage", [cut, os.unlink])
def test_lost_downloads_and_crops_say_how_to_get_them_back(small, small_copy, tmp_path, damage):
    built, results = Pipeline(small_copy), small.current()
    face = _kept_face(results)
    labelled_crop = table_of(results, "split")["crop"][0]
    files = [small_copy / name for name in (face["file"], face["crop"], labelled_crop)]
    contents = [file.read_bytes() for file in files]
    for file in files:
        damage(file)
    with pytest.raises(UserError, match="`facewinnow align` cuts it again"):
        export(built, tmp_path / "out")
    for stage in ("fetch", "align", "split"):
        built.run(stage, again=True)
    assert [file.read_bytes() for file in files] == contents
    assert digests(built.current()) == digests(results)


def _kept_face(results):
    return next(face for face in table_of(results, "align").to_dicts() if not face["reason"])


def test_a_cut_off_checkpoint_is_started_over(small, small_copy, monkeypatch):
    shutil.rmtree(small_copy / "stages/train")
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        save = fit.Trainer._save
        patched.setattr(fit.Trainer, "_save", lambda trainer: save(trainer) or cut(trainer.checkpoint) or _interrupt())
        Pipeline(small_copy).run("train")
    assert Pipeline(small_copy).run("train")["train"].digests == small.current()["train"].digests


def _interrupt():
    raise KeyboardInterrupt
