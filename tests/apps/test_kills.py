"""`kill -9` and Ctrl-C at seeded moments of real runs."""

import os
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from random import Random

import polars as pl
import psutil
import pytest

from apps.pipeline import Pipeline
from apps.stages import STAGES
from curate import tables
from tests.apps.test_review import alive
from tests.server import Server
from tests.small import digests, small_pipeline

# Small shards and frequent checkpoints give a small run many places to be caught in.
COMMAND = """
import curate.executor, curate.fetch.download, sys
curate.executor.SHARD_SIZE, curate.fetch.download.SECONDS_BETWEEN_RECORDS = 8, 0.1
if sys.argv[-1] in ("train", "label", "finetune", "baseline", "evaluate"):
    import learn.fit, torch._dynamo
    learn.fit.SECONDS_BETWEEN_CHECKPOINTS = 0.1
from apps.cli import main
main()
"""
CONNECTIONS = 4


def started(root, stage):
    """A run that has just begun this stage."""
    command = [sys.executable, "-uc", COMMAND, "run", root, "--until", stage]
    process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True)
    assert f"{stage}\n" in process.stdout, process.stderr.read()
    return process


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """Gives a stage's server, the workspace before it, and its seconds and digests in an unbroken run."""
    folder, known = tmp_path_factory.mktemp("unbroken"), {}
    with Server() as server:
        longer = {"steps": 40}
        settings = {"train": longer, "finetune": {"soft": longer, "true": longer}, "baseline": longer}
        built = small_pipeline(folder / "ws", server, workers=2, fetch={"connections": CONNECTIONS}, **settings)
        for path, content in server.routes.items():
            server.routes[path] = lambda handler, content=content: time.sleep(0.1) or handler.answer(200, content)
        shutil.copytree(folder / "ws", folder / "queries")

        def of(stage):
            if stage not in known:
                if not (folder / stage).exists():
                    shutil.copytree(folder / "queries", folder / stage)
                    Pipeline(folder / stage, ["workers=1"]).run(list(STAGES)[list(STAGES).index(stage) - 1])
                whole = shutil.copytree(folder / stage, folder / f"{stage}-whole")
                started(whole, stage).communicate()
                results = Pipeline(whole).current()
                known[stage] = server, folder / stage, results[stage].seconds, digests(results)
            return known[stage]

        assert not built.current()
        yield of


def trial(unbroken, root, stage, ending, seed):
    server, before, seconds, expected = unbroken(stage)
    shutil.copytree(before, root)
    server.requests.clear()
    process = started(root, stage)
    time.sleep(Random(seed).uniform(0.05, 0.95) * seconds)
    children = process.children(recursive=True)
    (os.killpg if ending == signal.SIGINT else os.kill)(process.pid, ending)  # A terminal signals the whole group.
    errors = process.communicate(timeout=60)[1]
    assert ending == signal.SIGKILL or "Traceback" not in errors, errors
    assert alive(children) == []

    on_disk = len(list(root.glob("photos/*/*.jpg")))
    sent, shards = len(server.requests), {path: path.stat().st_mtime_ns for path in root.glob("store/**/*.parquet")}
    resumed = subprocess.run([sys.executable, "-c", COMMAND, "run", root, "--until", stage], capture_output=True)
    assert resumed.returncode == 0, resumed.stderr
    assert digests(Pipeline(root).current()) == expected
    assert all(path.stat().st_mtime_ns == written for path, written in shards.items())
    fetched_later = [request.path for request in server.requests[sent:] if request.path in server.routes]
    assert len(fetched_later) <= len(list(root.glob("photos/*/*.jpg"))) - on_disk + CONNECTIONS * (stage == "fetch")
    assert sum(count - 1 for count in Counter(server.fetched()).values()) <= 4 * CONNECTIONS
    for store in {path.parent for path in root.glob("store/**/[0-9]*-*.parquet") if "hits" not in path.parent.name}:
        assert pl.concat(tables.read(path)["key"].unique() for path in store.glob("*.parquet")).is_unique().all()


@pytest.mark.parametrize(
    ("stage", "ending"), [("fetch", signal.SIGKILL), ("align", signal.SIGINT), ("train", signal.SIGKILL)]
)
def test_the_next_run_gives_the_same_tables(unbroken, tmp_path, stage, ending):
    trial(unbroken, tmp_path / "ws", stage, ending, seed=0)


@pytest.mark.trial
@pytest.mark.parametrize("seed", range(50))
def test_in_every_stage(unbroken, tmp_path, seed):
    stage = list(STAGES)[seed % len(STAGES)]
    trial(unbroken, tmp_path / "ws", stage, (signal.SIGKILL, signal.SIGINT)[seed % 2], seed)
