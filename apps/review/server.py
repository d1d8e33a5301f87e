"""The process that holds MongoDB and the App. It ends when its input closes, however its parent ended."""

import os
import sys
from contextlib import ExitStack
from pathlib import Path

from apps.review.database import LOOPBACK, URI_VARIABLE, given_uri, running_mongod
from curate import tables
from curate.errors import UserError


def serve(folder: Path, name: str, port: int, ready: int) -> None:
    """Show the faces in `folder`, and write a line to the descriptor `ready` once the App answers."""
    with ExitStack() as stack:
        if is_ours := not given_uri():
            os.environ[URI_VARIABLE] = stack.enter_context(running_mongod(folder / "database"))
        # FiftyOne reads its settings when it is imported.
        os.environ.update(FIFTYONE_DO_NOT_TRACK="true", FIFTYONE_LOGGING_LEVEL="WARNING", FIFTYONE_APP_GRID_ZOOM="2")
        import fiftyone as fo

        from apps.review.samples import build_dataset

        for outdated in set(fo.list_datasets() if is_ours else []) - {name}:
            fo.delete_dataset(outdated)
        dataset = fo.load_dataset(name) if fo.dataset_exists(name) else None
        if dataset is None or not dataset.info.get("complete"):
            dataset = build_dataset(name, tables.read(folder / "faces.parquet"))
        dataset.persistent = is_ours
        if not is_ours:
            stack.callback(dataset.delete)
        fo.launch_app(dataset, port=port, address=LOOPBACK, remote=True)
        stack.callback(fo.close_app)
        os.write(ready, b"\n")
        sys.stdin.read()


if __name__ == "__main__":
    try:
        serve(Path(sys.argv[1]), sys.argv[2], *map(int, sys.argv[3:]))
    except UserError as error:
        print(error, file=sys.stderr)
    else:
        # FiftyOne's exit handlers would wait for the database that has just been stopped.
        os._exit(0)
