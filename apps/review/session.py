"""Opens a workspace in the FiftyOne App."""

import os
import signal
import subprocess
import sys
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from apps.pipeline import Pipeline
from apps.results import web_faces
from apps.review.database import LOOPBACK, find_mongod, free_port, given_uri
from curate import tables
from curate.errors import UserError
from curate.files import file_digest
from curate.progress import console

USUAL_PORT = 5151
SECONDS_TO_STOP = 20


@contextmanager
def open_review(pipeline: Pipeline, port: int | None = None) -> Iterator[str]:
    """Yield the App's URL. FiftyOne runs in another process, so that a notebook's own is left alone."""
    workspace = pipeline.workspace
    if not given_uri():
        find_mongod()
    # FiftyOne would attach to whichever of its servers holds the port.
    if not (chosen := free_port(port) if port else free_port(USUAL_PORT) or free_port()):
        raise UserError(f"Port {port} is taken. Choose another, or leave out --port.")
    with workspace.locked("review"):
        faces = web_faces(pipeline, pipeline.require("align")).faces
        file = workspace.review / "faces.parquet"
        tables.write(faces.with_columns(filepath=tables.located(workspace, faces["crop"])), file)
        name = f"facewinnow-{file_digest(file)[:8]}"
        console.print(f"Opening {len(faces):,} faces in FiftyOne.")
        signalled, signaller = os.pipe()
        command = [sys.executable, "-P", "-m", "apps.review.server", workspace.review, name, chosen, signaller]
        server = subprocess.Popen(
            list(map(str, command)), stdin=subprocess.PIPE, pass_fds=[signaller], start_new_session=True
        )
        os.close(signaller)
        is_ready = False
        try:
            with os.fdopen(signalled, "rb") as pipe:
                is_ready = bool(pipe.readline())
            if not is_ready:
                raise UserError("FiftyOne did not start, for the reason above. `facewinnow doctor` may help.")
            yield f"http://{LOOPBACK}:{chosen}/datasets/{name}"
        finally:
            with suppress(subprocess.TimeoutExpired):
                server.communicate(timeout=SECONDS_TO_STOP if is_ready else 0)
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()


def review_until_interrupted(pipeline: Pipeline, port: int | None = None) -> None:
    with open_review(pipeline, port) as url, suppress(KeyboardInterrupt):
        console.print(f"The App is at {url} until you press Ctrl-C.", style="bold")
        # Without a screen, Python would open a text browser over our output.
        if sys.stdout.isatty() and (sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()):
            webbrowser.open(url)
        threading.Event().wait()
    console.print("Closed the App.")
