"""Knows which stages of a workspace are up to date, and runs the others."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from apps import summary
from apps.settings import load_settings
from apps.stages import CURATION, PLACES, REPEATABLE, STAGES, Account, Call, Output, Uncounted, plan
from apps.torchrun import run_stage
from curate.errors import UserError, did_you_mean
from curate.executor import Executor
from curate.files import digest, explained_if_full
from curate.progress import console
from curate.queries.query_file import QueryFile
from curate.stage import Job, Result
from curate.verdicts.log import Kind, VerdictLog
from curate.workspace import Workspace


def places_of(results: Mapping[str, Result]) -> list[Path]:
    return [results[place.stage].folder / place.name for place in PLACES if place.stage in results]


class Pipeline:
    def __init__(self, workspace: Path | str, overrides: Sequence[str] = ()) -> None:
        self.workspace = Workspace(workspace)
        self.settings = load_settings(self.workspace, overrides)
        self._fingerprints: dict[object, object] = {}

    @property
    def stages(self) -> list[str]:
        """Without labelled faces, the pipeline ends with the dataset."""
        return list(STAGES if self.settings.labelled else CURATION)

    def run(self, until: str | None = None, again: bool = False) -> dict[str, Result]:
        """Bring the stages up to date. With `again`, `until` asks its services or takes in verdicts anew."""
        if until and until not in STAGES:
            raise UserError(f'There is no stage "{until}". {did_you_mean(until, STAGES)}')
        if until and until not in self.stages:
            raise UserError(f"`{until}` needs labelled faces. Set `labelled` in {self.workspace.settings_file}.")
        results: dict[str, Result] = {}
        with self.workspace.locked():
            if again and until == "label":
                VerdictLog(self.workspace).adopt()
            for name, call in self._plan(retry=again and until == "fetch").items():
                result = Result.load(folder := self._folder(name, call, results))
                if result and not (again and name == until and self._can_repeat(name)):
                    summary.show_up_to_date(name, result, in_full=again and name == until)
                else:
                    result = self._execute(name, call, folder, results)
                results[name] = result
                if name == "queries":
                    QueryFile(self.workspace).offer(folder / "suggested.csv")
                if name == until:
                    break
        return results

    def ensure(self, name: str, call: Call, results: dict[str, Result]) -> Result:
        """Add to `results` that of a stage outside the plan, which runs unless it has before. Hold the lock."""
        folder = self._folder(name, call, results)
        results[name] = Result.load(folder) or self._execute(name, call, folder, results)
        return results[name]

    def current(self) -> dict[str, Result]:
        """The results that today's settings and inputs lead to."""
        results: dict[str, Result] = {}
        for name, call in self._plan().items():
            if call.needs <= results.keys() and (result := Result.load(self._folder(name, call, results))):
                results[name] = result
        return results

    def latest(self) -> tuple[dict[str, Result], list[str]]:
        """The current result of each stage, or else its newest; and the stages for which it is the latter."""
        current = self.current()
        results = {
            name: result
            for name in STAGES
            if (result := current.get(name) or Result.newest(self.workspace.stages / name))
        }
        return results, [name for name in results if name not in current]

    def require(self, stage: str) -> dict[str, Result]:
        """The latest results, for commands that use those of `stage`."""
        results, stale = self.latest()
        if stage not in results:
            raise UserError(f"`{stage}` has not run in {self.workspace.root}. Use `facewinnow run` first.")
        if stale:
            console.print(f"Using earlier results: `run` would update {', '.join(stale)}.", style="yellow")
        return results

    def status(self) -> dict[str, Any]:
        results, stale = self.latest()
        stages: dict[str, Any] = {name: {"state": "pending"} for name in STAGES}
        for name, result in results.items():
            report = result.report
            stages[name] = {
                "state": "stale" if name in stale else "done",
                "unit": report.unit,
                "read": report.read,
                "kept": report.kept,
                "dropped": report.dropped,
                "seconds": result.seconds,
                "folder": self.workspace.relative(result.folder),
            }
        metrics = results["evaluate"].report.metrics if "evaluate" in results else {}
        verdicts = self._count_verdicts(results)
        return {"stages": stages, "metrics": metrics, "verdicts": verdicts, "synthetic": self.settings.synthetic}

    def _count_verdicts(self, results: dict[str, Result]) -> dict[str, int]:
        """How many faces have verdicts, and how many of those are not to be found."""
        verdicts = VerdictLog(self.workspace).standing().only(Kind.LABEL, Kind.REJECT, Kind.RESTORE)
        if not verdicts or not {"dedup", "align"} <= results.keys():
            return {"faces": 0, "lost": 0}
        from curate.verdicts.locate import located_marks

        marks = located_marks(verdicts, places_of(results)).unique("face_id")
        return {"faces": len(marks), "lost": marks["found"].null_count()}

    def _can_repeat(self, name: str) -> bool:
        return name in REPEATABLE or (name == "search" and self.settings.metadata.index)

    def _plan(self, retry: bool = False) -> dict[str, Call]:
        self._fingerprints.clear()
        calls = plan(self.settings, self.workspace, retry)
        return {name: calls[name] for name in self.stages}

    def _folder(self, name: str, call: Call, results: dict[str, Result]) -> Path:
        counted = {key: self._counted(value, results) for key, value in call.arguments.items()}
        return self.workspace.stages / name / digest(counted)

    def _counted(self, value: Any, results: dict[str, Result]) -> object:
        if isinstance(value, Output):
            return results[value.stage].digests[value.name]
        if isinstance(value, Account):
            return [results[value.stage].report.kept, results[value.stage].report.dropped]
        if isinstance(value, tuple):
            return [self._counted(item, results) for item in value]
        if hasattr(value, "fingerprint"):  # It may walk a large folder, so once is enough.
            if value not in self._fingerprints:
                self._fingerprints[value] = value.fingerprint()
            return self._fingerprints[value]
        if isinstance(value, BaseModel):
            return {name: self._counted(item, results) for name, item in value}
        return None if isinstance(value, Uncounted) else value

    def _execute(self, name: str, call: Call, folder: Path, results: dict[str, Result]) -> Result:
        def given(value: object) -> object:
            if isinstance(value, Output):
                return results[value.stage].folder / value.name
            if isinstance(value, Account):
                return value.stage, results[value.stage].report
            if isinstance(value, tuple):
                return tuple(map(given, value))
            return value.value if isinstance(value, Uncounted) else value

        summary.show_start(name)
        started = time.monotonic()
        folder.mkdir(parents=True, exist_ok=True)
        executor = Executor(self.settings.executor, self.settings.workers)
        job = Job(self.workspace, folder, folder / "unfinished", executor)
        arguments = {key: given(value) for key, value in call.arguments.items()}
        with explained_if_full(self.workspace.root):
            result = Result.record(job, run_stage(call.function, job, arguments), time.monotonic() - started)
        summary.show_report(result.report, result.seconds)
        return result
