"""The `cluster` command, for any images or for a workspace."""

import shutil
import time
from collections.abc import Sequence
from pathlib import Path

from platformdirs import user_cache_path

from apps import summary
from apps.pipeline import Pipeline
from apps.settings import load_settings
from apps.stages import Call, Output, Uncounted
from curate.errors import UserError
from curate.files import SETTINGS_FILE, explained_if_full, locked, require_empty
from curate.stage import Report

USUAL_CLASSES, USUAL_GROUPS = 10, 40
# Holds the features and checkpoints, and marks a folder as one that `cluster` may write into again.
WORK = ".facewinnow-cluster"


def is_workspace(path: Path | str) -> bool:
    return Path(path, SETTINGS_FILE).expanduser().is_file()


def cluster(
    path: Path | str, out: Path | str | None = None, classes: int | None = None, overrides: Sequence[str] = ()
) -> tuple[Path, Report]:
    """The folder with the results, and their summary."""
    if out and not Path(out, WORK).is_dir():
        require_empty(Path(out))
    if is_workspace(path):
        return _cluster_workspace(Pipeline(path, overrides), Path(out) if out else None, classes or USUAL_GROUPS)
    if not out:
        raise UserError(f"{path} is no workspace, so name a folder for the results with --out.")
    from learn.clustering.collection import NAMED, open_collection
    from learn.clustering.stage import cluster_images

    settings, started, out = load_settings(None, overrides), time.monotonic(), Path(out)
    collection = open_collection(str(path), user_cache_path("facewinnow") / "datasets", settings.workers, skip=out)
    classes = classes or NAMED.get(str(path), USUAL_CLASSES)
    (work := out / WORK).mkdir(parents=True, exist_ok=True)
    with locked(work, "cluster"), explained_if_full(out):
        report = cluster_images(collection, out, work, classes, settings.cluster, settings.seed, settings.device)
    summary.show_report(report, time.monotonic() - started)
    return out, report


def _cluster_workspace(pipeline: Pipeline, out: Path | None, groups: int) -> tuple[Path, Report]:
    from learn.clustering.outputs import FILES

    settings, results = pipeline.settings, pipeline.run("align")
    # The teacher's backbone has seen these faces, or will have to.
    shared = {"backbone": settings.train.backbone} if settings.cluster.pretrained else {}
    call = Call(
        "learn.clustering.stage:cluster_faces",
        faces=Output("align", "faces.parquet"),
        classes=groups,
        settings=settings.cluster.model_copy(update=shared),
        seed=settings.seed,
        device=Uncounted(settings.device),
    )
    with pipeline.workspace.locked():
        result = pipeline.ensure("cluster", call, results)
        result.finished = time.time()  # Review shows the groups that were asked for last.
        result.update()
    if out:
        (out / WORK).mkdir(parents=True, exist_ok=True)
        for name in FILES:
            shutil.copy(result.folder / name, out)
    return out or result.folder, result.report
