"""Sets up the demo's workspace, and runs the real pipeline in it."""

from pathlib import Path

from apps import summary
from apps.demo.web import MiniatureWeb, serving, write_labelled
from apps.init import write_settings
from apps.pipeline import Pipeline
from curate.errors import UserError
from curate.faces.detection import load_detector
from curate.files import require_empty
from curate.progress import console
from curate.workspace import Workspace

WEB_FACES = 300
LABELLED_FACES = 300
METADATA = "synthetic/yfcc100m_dataset.bz2"


def run_demo(path: Path | str) -> Pipeline:
    """Running it again in the same folder goes on from what is there."""
    workspace = Workspace(path)
    if is_new := not (workspace.settings_file.exists() and workspace.read_settings().get("synthetic")):
        require_empty(workspace.root)
    console.print("Drawing a miniature web of synthetic faces, with copies, dead links and other noise.")
    web = MiniatureWeb.generate(WEB_FACES)
    with serving(web.files) as services:
        if is_new:
            settings = {
                "sources": [METADATA],
                "labelled": "synthetic/labelled/labels.csv",
                "preset": "fast",
                "synthetic": True,
                "queries": {"conceptnet": "", "wiktionary": ""},
                "fetch": services,
                "align": {"detector": _available_detector()},
            }
            write_settings(workspace, settings)
        if not workspace.locate(METADATA).exists():
            write_labelled(workspace.locate("synthetic/labelled"), LABELLED_FACES)
            web.write_metadata(workspace.locate(METADATA))
        # The server has another port each time.
        pipeline = Pipeline(path, [f"fetch.{name}={url}" for name, url in services.items()])
        results = pipeline.run()
    summary.show_metrics(results["evaluate"].report.metrics, synthetic=True)
    console.print(f"The workspace is {workspace.root}.")
    return pipeline


def _available_detector() -> str:
    try:
        load_detector("yunet")
    except UserError:
        console.print("YuNet is not to be had here, so the demo's settings name the weaker cascade detector.")
        return "cascade"
    return "yunet"
