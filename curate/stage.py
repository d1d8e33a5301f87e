"""What a stage is given, and the record that it leaves."""

import json
import shutil
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

from curate.executor import Executor
from curate.files import digest, file_digest, write_bytes
from curate.workspace import Workspace

RECORD = "stage.json"


@dataclass
class Report:
    """The account of a stage: all that it read is either kept or dropped for a reason."""

    unit: str
    kept: int
    dropped: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)

    @property
    def read(self) -> int:
        return self.kept + sum(self.dropped.values())

    @property
    def reasons(self) -> str:
        return ", ".join(f"{reason} {count:,}" for reason, count in self.dropped.items())


@dataclass
class Job:
    """One run of a stage, which writes its outputs into `folder`."""

    workspace: Workspace
    folder: Path
    # For checkpoints. It outlives an interruption, and goes when the stage is done.
    scratch: Path
    executor: Executor = field(default_factory=Executor)
    stores: dict[str, bool] = field(default_factory=dict)

    def store(self, kind: str, *settings: object, essential: bool = False) -> Path:
        """A folder for costly work on single items, shared by every run with the same `settings`.

        It is `essential` if the outputs name files in it, and are useless without it.
        """
        folder = self.workspace.store / f"{kind}-{digest(*settings)}"
        folder.mkdir(parents=True, exist_ok=True)
        self.stores[folder.name] = essential
        return folder


@dataclass
class Result:
    """A finished stage. Its record is written last, so a folder without one is unfinished."""

    folder: Path
    report: Report
    seconds: float
    finished: float
    stores: dict[str, bool]
    digests: dict[str, str] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)

    @classmethod
    def record(cls, job: Job, report: Report, seconds: float) -> "Result":
        shutil.rmtree(job.scratch, ignore_errors=True)
        result = cls(job.folder, report, round(seconds, 2), time.time(), job.stores)
        result.update()
        return result

    def update(self) -> None:
        """Write the record for the outputs as they are now."""
        outputs = [path for path in sorted(self.folder.glob("[!.]*")) if path.name != RECORD]
        self.digests = {path.name: file_digest(path) for path in outputs}
        self.sizes = {path.name: path.stat().st_size for path in outputs}
        fields = {name: value for name, value in asdict(self).items() if name != "folder"}
        write_bytes(self.folder / RECORD, json.dumps(fields, indent=1).encode())

    @classmethod
    def every(cls, stage_folder: Path) -> list["Result"]:
        return [result for folder in stage_folder.glob("*/") if (result := cls.load(folder))]

    @classmethod
    def newest(cls, stage_folder: Path) -> "Result | None":
        return max(cls.every(stage_folder), key=lambda result: result.finished, default=None)

    @classmethod
    def load(cls, folder: Path) -> "Result | None":
        """The result in a folder, unless it is unfinished or something of it is gone or cut off."""
        store = Workspace(folder.parents[2]).store
        try:
            fields = json.loads((folder / RECORD).read_bytes())
            whole = all((folder / name).stat().st_size == size for name, size in fields["sizes"].items())
            whole &= all((store / name).is_dir() for name, essential in fields["stores"].items() if essential)
        except (FileNotFoundError, ValueError):
            return None
        return cls(folder, **{**fields, "report": Report(**fields["report"])}) if whole else None
