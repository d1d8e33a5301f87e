"""A source as the settings name it, and a stamp that changes when it does."""

import os
from dataclasses import dataclass
from pathlib import Path

from curate.files import digest, image_stamps, is_image_name, named_stamp
from curate.workspace import Workspace
from curate.yfcc.forms import is_metadata

PUBLIC_YFCC = "yfcc"
ALIGNED_PREFIX = "aligned:"
MANIFEST = "manifest.csv"


@dataclass(frozen=True)
class Source:
    """A file or folder, or with no path the public copy of YFCC100M."""

    path: Path | None
    aligned: bool = False

    @classmethod
    def named(cls, name: str, workspace: Workspace) -> "Source":
        if name == PUBLIC_YFCC:
            return cls(None)
        return cls(workspace.locate(name.removeprefix(ALIGNED_PREFIX)), name.startswith(ALIGNED_PREFIX))

    def metadata_files(self) -> list[Path]:
        """The YFCC metadata that this source is, or holds at its top."""
        files = self._other_files()
        # A folder of photos may hold a million captions, so a sample decides, with any file named like YFCC's.
        sample = files[:: len(files) // 20 + 1] + [file for file in files if file.name.startswith("yfcc")]
        return list(filter(is_metadata, files)) if any(map(is_metadata, sample)) else []

    def is_searched(self) -> bool:
        return not self.path or bool(self.metadata_files())

    def fingerprint(self) -> str:
        if not self.path:
            return PUBLIC_YFCC
        files = [*self.metadata_files(), self.path / MANIFEST] if self.path.is_dir() else [self.path]
        photos = image_stamps(self.path) if self.path.is_dir() else []
        # Only photos are known by their path.
        return digest(list(map(named_stamp, files)), photos and [str(self.path), self.aligned, photos])

    def _other_files(self) -> list[Path]:
        if not self.path or not self.path.exists():
            return []
        folder = self.path if self.path.is_dir() else self.path.parent
        names = [entry.name for entry in os.scandir(folder)] if self.path.is_dir() else [self.path.name]
        others = sorted(name for name in names if not (is_image_name(name) or name[0] == "."))
        return [folder / name for name in others if (folder / name).is_file()]
