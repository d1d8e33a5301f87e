"""Frees the space taken by the results of other settings."""

import shutil

from apps.pipeline import Pipeline
from curate.errors import UserError
from curate.files import remove_leftovers
from curate.stage import Result


def prune(pipeline: Pipeline) -> int:
    """Delete what the current results do not use, and return its size in bytes. Downloads always stay."""
    workspace = pipeline.workspace
    with workspace.locked():
        current = pipeline.current()
        if behind := [name for name in pipeline.stages if name not in current]:
            raise UserError(
                f"`{behind[0]}` is not up to date, so earlier results may still be needed. Use `run` first."
            )
        kept = [*current.values(), *filter(None, [Result.newest(workspace.stages / "cluster")])]
        used = {result.folder for result in kept} | {
            workspace.store / name for result in kept for name in result.stores
        }
        folders = [*workspace.stages.glob("*/*"), *workspace.store.glob("*")]
        unused = [folder for folder in folders if folder.is_dir() and folder not in used]
        freed = sum(path.stat().st_size for folder in unused for path in folder.rglob("*") if path.is_file())
        for folder in unused:
            shutil.rmtree(folder)
        remove_leftovers(workspace.root)
    return freed
