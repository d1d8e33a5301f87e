"""A real Ray cluster of two nodes, and `torchrun` with two processes."""

import os
import secrets
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest

from apps.pipeline import Pipeline
from curate import tables
from curate.errors import UserError
from curate.executor import Executor
from tests.apps.test_cli import COMMAND
from tests.small import digests, small_pipeline


@pytest.fixture(scope="module")
def cluster():
    with pytest.MonkeyPatch.context() as patched:
        patched.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Loopback only.
        patched.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patched.setenv("RAY_AUTH_TOKEN", secrets.token_hex())  # Or Ray would leave one in the home folder.
        ray = pytest.importorskip("ray", reason="needs the extra `ray`")
        from ray.cluster_utils import Cluster

        # Even without usage statistics, this process would call Ray's makers and the clouds' metadata services.
        patched.setattr("ray._private.node.Node.start_api_server", lambda *given, **named: None)
        node = {"num_cpus": 1, "object_store_memory": 10**8}
        running = Cluster(initialize_head=True, head_node_args=node)
        running.add_node(**node)
        patched.setenv("RAY_ADDRESS", running.address)
        yield running
        ray.shutdown()
        running.shutdown()


def test_ray_gives_the_same_tables_and_keeps_the_hosts_limit_though_a_worker_is_killed(
    cluster, tmp_path, server, monkeypatch
):
    local = small_pipeline(tmp_path / "local", server, fetch={"per_host": 4})
    shutil.copytree(tmp_path / "local", tmp_path / "ray")
    expected = digests(local.run("align"))
    for name, size in {
        "executor.SHARD_SIZE": 6,
        "fetch.transfer.PHOTOS_PER_SHARD": 6,
        "yfcc.forms.PIECE_BYTES": 4000,
    }.items():
        monkeypatch.setattr(f"curate.{name}", size)
    active, peaks, callers, killed = [], [], set(), []

    def slowly(content):
        def route(handler):
            active.append(handler)
            peaks.append(len(active))
            time.sleep(0.1)
            links = [link for link in psutil.net_connections() if link.laddr.port == handler.client_address[1]]
            callers.update(pids := {link.pid for link in links} - {None, os.getpid()})
            active.remove(handler)
            if len(peaks) > 8 and pids and once.acquire(blocking=False):
                killed.append(psutil.Process(pids.pop()))
                killed[0].kill()
            handler.answer(200, content)

        return route

    once = threading.Lock()
    server.routes = {path: slowly(content) for path, content in server.routes.items()}
    assert digests(Pipeline(tmp_path / "ray", ["executor=ray", "workers=2"]).run("align")) == expected
    assert killed and len(callers) >= 2 and 2 < max(peaks) <= 4


def test_ray_uses_both_nodes_and_passes_on_a_users_error(cluster):
    import ray

    def refuse(shard):
        raise UserError("Mend it.")

    nodes = Executor("ray").map(lambda shard: time.sleep(0.1) or ray.get_runtime_context().get_node_id(), range(6))
    assert len(set(nodes)) == 2
    with pytest.raises(UserError, match=r"^Mend it\.$"):
        list(Executor("ray").map(refuse, range(2)))


def test_torchrun_trains_and_labels_in_two_processes(small, small_copy):
    for stage in ("train", "label", "finetune", "baseline", "evaluate"):
        shutil.rmtree(small_copy / "stages" / stage)
    for features in small_copy.glob("store/features-*"):
        shutil.rmtree(features)
    torchrun = [
        Path(sys.executable).with_name("torchrun"),
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    done = subprocess.run(
        [*torchrun, "--no-python", COMMAND, "run", small_copy], capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0 and done.stdout.count("Next:") == 1, done.stdout + done.stderr
    shared = Pipeline(small_copy).current()
    assert "evaluate" in shared and shared["train"].digests != small.current()["train"].digests

    soft = tables.read(shared["label"].folder / "labels.parquet")
    shutil.rmtree(small_copy / "stages/label")
    alone = tables.read(Pipeline(small_copy).run("label")["label"].folder / "labels.parquet")
    assert soft["face_id"].equals(alone["face_id"])
    assert abs(tables.unpack_labels(soft)[0] - tables.unpack_labels(alone)[0]).max() < 0.02
