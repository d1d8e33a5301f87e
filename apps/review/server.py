"""The process that holds MongoDB and the App. It ends when its input closes, however its parent ended."""

import asyncio
import json
import logging
import os
import socket
import sys
import threading
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from apps.review.database import LOOPBACK, URI_VARIABLE, given_uri, running_mongod
from curate.errors import UserError
from curate.workspace import Workspace

# FiftyOne reads its settings when it is imported.
_ENVIRONMENT = {
    "FIFTYONE_DO_NOT_TRACK": "true",
    "FIFTYONE_LOGGING_LEVEL": "WARNING",
    "FIFTYONE_PLUGINS_CACHE_ENABLED": "true",
    "FIFTYONE_SERVER": "1",
}


def serve(order: dict[str, Any]) -> None:
    """Show what `open_review` has ordered, and write a line to the descriptor `ready` once the App answers."""
    workspace, catalogue = Workspace(order["workspace"]), Path(order["catalogue"])
    with ExitStack() as stack:
        if is_ours := not given_uri():
            os.environ[URI_VARIABLE] = stack.enter_context(running_mongod(workspace.review / "database"))
        os.environ.update(_ENVIRONMENT)
        import fiftyone as fo

        from apps.review.bench import Bench
        from apps.review.desk import Desk
        from apps.review.explanations import Explanations
        from apps.review.panel import ReviewPanel
        from apps.review.samples import Chips, build_dataset

        desk, name = Desk(workspace, catalogue, list(map(Path, order["places"])), order["thresholds"]), catalogue.stem
        for outdated in set(fo.list_datasets() if is_ours else []) - {name}:
            fo.delete_dataset(outdated)
        dataset = fo.load_dataset(name) if fo.dataset_exists(name) else None
        if dataset is None or not dataset.info.get("complete"):
            dataset = build_dataset(name, desk)
        dataset.persistent = True
        if not is_ours:
            stack.callback(dataset.delete)
        ReviewPanel.bench = Bench(desk, Chips(dataset, desk), Explanations(desk, Path(order["explanations"])))

        # FiftyOne has one folder for plugins, so this one leads to the user's and to ours.
        plugins = Path(stack.enter_context(TemporaryDirectory()))
        (plugins / "facewinnow").symlink_to(Path(__file__).with_name("plugin"))
        if fo.config.plugins_dir:
            (plugins / "own").symlink_to(Path(fo.config.plugins_dir).absolute())
        fo.config.plugins_dir = str(plugins)
        _run_app(socket.socket(fileno=order["listener"]))
        os.write(order["ready"], b"\n")
        sys.stdin.read()


def _run_app(listener: socket.socket) -> None:
    """In this process, since FiftyOne's own would import it all again, and be far from the desk."""
    from fiftyone.server.app import app
    from fiftyone.server.events import set_port
    from hypercorn.asyncio import serve
    from hypercorn.config import Config
    from starlette.middleware.trustedhost import TrustedHostMiddleware

    logging.getLogger("fiftyone.operators.store").setLevel(logging.ERROR)  # It warns of any single MongoDB server.
    set_port(listener.getsockname()[1])
    config = Config.from_mapping(bind=[f"fd://{listener.detach()}"], loglevel="WARNING")
    # The App can read any file, so a web page that points its own name at loopback must get no answer.
    guarded: Any = TrustedHostMiddleware(app, [LOOPBACK, "localhost"])
    serving = serve(guarded, config, shutdown_trigger=asyncio.Future)
    threading.Thread(target=asyncio.run, args=[serving], daemon=True).start()


if __name__ == "__main__":
    try:
        serve(json.loads(sys.argv[1]))
    except UserError as error:
        print(error, file=sys.stderr)
    else:
        # FiftyOne's exit handlers would wait for the database that has just been stopped.
        os._exit(0)
