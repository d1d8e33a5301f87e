"""The folder that holds everything made for one dataset."""

import tomllib
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from curate.errors import UserError
from curate.files import SETTINGS_FILE, fanned_out, locked

FORMAT = 1


class Workspace:
    def __init__(self, root: Path | str) -> None:
        self.root = Path(root).expanduser().resolve()
        self.settings_file = self.root / SETTINGS_FILE
        self.queries_file = self.root / "queries.csv"
        self.forgotten_file = self.root / "forgotten.txt"
        self.verdicts_file = self.root / "verdicts.sqlite"
        self.downloads = self.root / "photos"
        self.stages = self.root / "stages"
        self.store = self.root / "store"
        self.review = self.root / "review"
        self.comparison = self.root / "compare"

    def read_settings(self) -> dict[str, Any]:
        """The settings file as written, once its format is known to be ours."""
        try:
            written = tomllib.loads(self.settings_file.read_text(encoding="utf-8-sig"))
        except (FileNotFoundError, NotADirectoryError):
            raise UserError(
                f"{self.root} is not a workspace: it has no {SETTINGS_FILE}. Make one with `facewinnow init`."
            ) from None
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise UserError(f"{self.settings_file} is not valid TOML in UTF-8: {error}.") from None
        if (found := written.pop("format", FORMAT)) != FORMAT:
            raise UserError(
                f"{self.root} has format {found!r}, and this facewinnow reads format {FORMAT}. Upgrade facewinnow."
            )
        return written

    def locate(self, path: Path | str) -> Path:
        """Paths in tables and settings start at the workspace, unless they are absolute."""
        return self.root / Path(path).expanduser()

    def relative(self, path: Path) -> str:
        """How tables name a file of the workspace, so that the workspace can move."""
        return path.relative_to(self.root).as_posix()

    def download_of(self, photo_id: str) -> Path:
        return fanned_out(self.downloads, f"{photo_id}.jpg")

    def locked(self, activity: str = "run") -> AbstractContextManager[None]:
        return locked(self.root, activity)
