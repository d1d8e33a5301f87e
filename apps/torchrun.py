"""Under `torchrun`, the first process runs the command, and calls in the others to train and label."""

import os
import pkgutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from curate.progress import console
from curate.stage import Job, Report

SHARED = ("learn.train:train", "learn.label:label", "learn.finetune:finetune", "learn.finetune:baseline")
_leads = False


def run_command(command: Callable[[], object]) -> None:
    global _leads
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        command()
        return
    from learn import team

    with team.joined():
        if int(os.environ["RANK"]):
            _follow()
            return
        _leads = True
        try:
            command()
        except SystemExit as ending:
            if ending.code:
                raise
        with team.together():
            team.from_leader(None)


def run_stage(function: str, job: Job, arguments: dict[str, Any]) -> Report:
    stage: Callable[..., Report] = pkgutil.resolve_name(function)
    if not (_leads and function in SHARED):
        return stage(job, **arguments)
    from learn import team

    with team.together():
        team.from_leader((function, job, arguments))
        return stage(job, **arguments)


def _follow() -> None:
    """All reach the same results, so only the leader's are kept."""
    from learn import team

    console.quiet = True
    with team.together():
        while order := _next_order():
            function, job, arguments = order
            with TemporaryDirectory(dir=job.folder, prefix=".follower-") as folder:
                pkgutil.resolve_name(function)(replace(job, folder=Path(folder)), **arguments)


def _next_order() -> Any:
    from learn import team

    with suppress(RuntimeError):  # The leader has failed, and says why.
        return team.from_leader(None)
