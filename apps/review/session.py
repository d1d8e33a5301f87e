"""Opens a workspace for review: in the FiftyOne App, or as a desk for a notebook."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from apps.pipeline import Pipeline, places_of
from apps.review.catalogue import LAYOUT, START_VIEW, catalogue_file
from apps.review.database import LOOPBACK, find_mongod, given_uri
from apps.review.desk import Desk
from curate.errors import UserError
from curate.progress import console

USUAL_PORT = 5151
SECONDS_TO_STOP = 20


@contextmanager
def open_desk(pipeline: Pipeline) -> Iterator[Desk]:
    """Give verdicts from Python, with neither FiftyOne nor MongoDB."""
    workspace, results = pipeline.workspace, pipeline.require("align")
    with workspace.locked("review"):
        yield Desk(
            workspace, catalogue_file(workspace, results), places_of(results), pipeline.settings.targets.thresholds
        )


@contextmanager
def open_review(pipeline: Pipeline, port: int | None = None) -> Iterator[str]:
    """Yield the App's URL. FiftyOne runs in another process, so that a notebook's own is left alone."""
    workspace = pipeline.workspace
    if not given_uri():
        find_mongod()
    with workspace.locked("review"), _listening(port) as listener:
        results = pipeline.require("align")
        console.print(f"Opening {workspace.root} in FiftyOne.")
        catalogue = catalogue_file(workspace, results)
        signalled, signaller = os.pipe()
        order = {
            "workspace": workspace.root,
            "catalogue": catalogue,
            "places": places_of(results),
            "explanations": results["label"].folder if "label" in results else "",
            "thresholds": pipeline.settings.targets.thresholds,
            "listener": listener.fileno(),
            "ready": signaller,
        }
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", "apps.review.server", json.dumps(order, default=str)],
            stdin=subprocess.PIPE,
            pass_fds=[signaller, listener.fileno()],
            start_new_session=True,
        )
        os.close(signaller)
        is_ready = False
        try:
            with os.fdopen(signalled, "rb") as pipe:
                is_ready = bool(pipe.readline())
            if not is_ready:
                raise UserError("FiftyOne did not start, for the reason above. `facewinnow doctor` may help.")
            address = f"http://{LOOPBACK}:{listener.getsockname()[1]}"
            yield f"{address}/datasets/{catalogue.stem}?view={START_VIEW}&workspace={LAYOUT}"
        finally:
            with suppress(subprocess.TimeoutExpired):
                server.communicate(timeout=SECONDS_TO_STOP if is_ready else 0)
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()


def _listening(port: int | None) -> socket.socket:
    """The port is held from the start, so that two reviews cannot both think it free."""
    try:
        return socket.create_server((LOOPBACK, port or USUAL_PORT))
    except OSError as error:
        if port:
            raise UserError(f"Port {port} is taken or forbidden. Choose another, or leave out --port.") from error
        return socket.create_server((LOOPBACK, 0))


def review_until_interrupted(pipeline: Pipeline, port: int | None = None) -> None:
    with open_review(pipeline, port) as url, suppress(KeyboardInterrupt):
        console.print(f"The App is at {url} until you press Ctrl-C.", style="bold")
        # Without a screen, Python would open a text browser over our output.
        if sys.stdout.isatty() and (sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()):
            webbrowser.open(url)
        threading.Event().wait()
    console.print("Closed the App.")
