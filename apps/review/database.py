"""Finds MongoDB, and runs it on loopback for one review."""

import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from curate.errors import UserError

LOOPBACK = "127.0.0.1"
URI_VARIABLE = "FIFTYONE_DATABASE_URI"
SECONDS_TO_START = 60


def given_uri() -> str | None:
    return os.environ.get(URI_VARIABLE) or None


def find_mongod() -> str:
    """FiftyOne's own, whose download at install time can fail unseen; else PATH's; else the one from `make`."""
    fiftyone = find_spec("fiftyone")
    own = [str(Path(folder, "db", "bin")) for folder in (fiftyone and fiftyone.submodule_search_locations) or []]
    search = os.pathsep.join([*own, *os.get_exec_path(), str(Path(sys.prefix, "mongodb", "bin"))])
    if not (mongod := shutil.which("mongod", path=search)):
        raise UserError(
            f"Review needs MongoDB, and there is no mongod. Run `make install`, put one on PATH, or set {URI_VARIABLE}."
        )
    return mongod


def _free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def running_mongod(folder: Path) -> Iterator[str]:
    """Yield the URI of a server whose data lies in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    port, log = _free_port(), folder / "mongod.log"
    options = [f"--dbpath={folder}", f"--bind_ip={LOOPBACK}", f"--port={port}", "--nounixsocket"]
    with log.open("wb") as output, subprocess.Popen([find_mongod(), *options], stdout=output, stderr=output) as server:
        try:
            deadline = time.monotonic() + SECONDS_TO_START
            while b"Waiting for connections" not in log.read_bytes():
                if server.poll() is not None or time.monotonic() > deadline:
                    raise UserError(f"MongoDB did not start; see {log}. Deleting {folder} loses nothing.")
                time.sleep(0.05)
            yield f"mongodb://{LOOPBACK}:{port}"
        finally:
            server.terminate()
