"""Finds pretrained weights: in FACEWINNOW_MODELS, else on the Hugging Face hub."""

import os
from dataclasses import dataclass
from pathlib import Path

from curate.errors import UserError
from curate.files import file_digest

MODELS_VARIABLE = "FACEWINNOW_MODELS"


@dataclass(frozen=True)
class ModelFile:
    repository: str
    name: str
    local_name: str
    revision: str | None = None
    sha256: str | None = None

    def locate(self) -> Path:
        path = self._supplied() or self._from_hub()
        if self.sha256 and file_digest(path) != self.sha256:
            raise UserError(f"{path} is damaged: its SHA-256 is not {self.sha256}. Download it again.")
        return path

    def _supplied(self) -> Path | None:
        folder = os.environ.get(MODELS_VARIABLE)
        return path if folder and (path := Path(folder, self.local_name)).is_file() else None

    def _from_hub(self) -> Path:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        if isinstance(cached := try_to_load_from_cache(self.repository, self.name, revision=self.revision), str):
            return Path(cached)
        try:
            return Path(hf_hub_download(self.repository, self.name, revision=self.revision))
        except Exception as error:  # The hub's client passes on its HTTP library's errors too.
            raise UserError(
                f"{self.name} could not be downloaded from {self.repository} on the Hugging Face hub "
                f"({type(error).__name__}). Get it elsewhere, save it as {self.local_name}, "
                f"and name its folder in {MODELS_VARIABLE}."
            ) from error
