"""Finds the files of a labelled set: a CelebA folder, or a label table with its images beside it."""

from dataclasses import dataclass
from pathlib import Path

from curate.errors import UserError
from curate.files import digest, image_stamps, named_stamp

_TABLE_SUFFIXES = (".txt", ".csv", ".tsv")


@dataclass(frozen=True)
class LabelledSet:
    path: Path

    @property
    def folder(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent

    @property
    def table(self) -> Path:
        if self.path.is_file():
            return self.path
        if not self.path.exists():
            raise UserError(f"The labelled set {self.path} does not exist.")
        others = [path for path in self._tables() if path not in (self.partition, self.identities)]
        if found := self._named("list_attr") or (others[0] if len(others) == 1 else None):
            return found
        raise UserError(f"{self.path} has no list_attr_celeba.txt. Name the label table itself instead.")

    @property
    def partition(self) -> Path | None:
        return self._named("list_eval_partition")

    @property
    def identities(self) -> Path | None:
        return self._named("identity_celeba")

    def fingerprint(self) -> str:
        try:
            files = [self.table, self.partition, self.identities]
        except UserError:
            return "missing"
        return digest([named_stamp(file) for file in files if file], image_stamps(self.folder))

    def _tables(self) -> list[Path]:
        # The official download keeps its lists in these two subfolders.
        folders = [folder for name in ("", "Anno", "Eval") if (folder := self.folder / name).is_dir()]
        paths = (path for folder in folders for path in folder.iterdir() if not path.name.startswith("."))
        return sorted(path for path in paths if path.suffix.lower() in _TABLE_SUFFIXES)

    def _named(self, start: str) -> Path | None:
        return next((path for path in self._tables() if path.name.lower().startswith(start)), None)
