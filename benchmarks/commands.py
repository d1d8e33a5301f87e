"""Runs a command, and measures its time and the peak memory of all its processes."""

import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from apps.init import write_settings
from benchmarks import timing
from curate.workspace import Workspace

FACEWINNOW = Path(sys.executable).with_name("facewinnow")
PEERS = Path(__file__).with_name("peers")


class Cost(NamedTuple):
    seconds: float
    gigabytes: float


def run(*command, **options):
    started, peak, is_over = time.perf_counter(), 0, threading.Event()
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, **options)

    def sample():
        nonlocal peak
        while not is_over.wait(0.2):
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))

    threading.Thread(target=sample).start()
    errors = process.communicate()[1]
    is_over.set()
    assert process.returncode == 0, errors.decode()
    return Cost(time.perf_counter() - started, peak / 1e9)


def fresh_workspace(folder, source, after=None, **settings):
    """With the stages up to `after` done, so that they are not timed."""
    shutil.rmtree(folder, ignore_errors=True)
    write_settings(Workspace(folder), {"sources": [str(source)], **settings})
    if after:
        run(FACEWINNOW, "run", folder, "--until", after)
    return folder


def show(work, count, ours, theirs=None, note=""):
    memory = f"{ours.gigabytes:.2f} GB" + (f" against {theirs.gigabytes:.2f}" if theirs and theirs.gigabytes else "")
    timing.show(
        f"{work}: {count:,}", ours.seconds, theirs and theirs.seconds, f"{count / ours.seconds:,.0f}/s, {memory} {note}"
    )
