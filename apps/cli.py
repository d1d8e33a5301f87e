"""The command line. Heavy libraries are imported by the commands that need them."""

import json
import signal
import sys
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated, Literal, cast

import typer

from apps import summary
from apps.pipeline import Pipeline
from apps.presets import Preset
from apps.stages import STAGES
from apps.summary import command, show_next
from apps.torchrun import run_command
from curate.errors import UserError
from curate.files import readable_size
from curate.progress import console
from curate.workspace import Workspace

app = typer.Typer(
    help="Noisy web photos and a few labelled faces in; a clean dataset and a trained classifier out.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

WorkspacePath = Annotated[Path, typer.Argument(metavar="WS", help="The workspace's folder.")]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a setting for this command.")
]


@app.command()
def init(
    workspace: WorkspacePath,
    source: Annotated[
        list[str], typer.Option(help="yfcc, YFCC metadata, a URL list, a manifest, a folder, or aligned:FOLDER.")
    ],
    labelled: Annotated[Path | None, typer.Option(help="A CelebA folder, or a label table.")] = None,
    labels: Annotated[int | None, typer.Option(help="How many labels to use, validation included.")] = None,
    attributes: Annotated[str, typer.Option(metavar="A,B,...", help="Else the table's columns, or CelebA's 40.")] = "",
    limit: Annotated[int | None, typer.Option(help="Make a pilot of this many photos.")] = None,
    preset: Preset = "default",
) -> None:
    """Make a workspace and its settings file."""
    from apps.init import init

    names = [name.strip() for name in attributes.split(",") if name.strip()]
    made = init(workspace, source, labelled, labels, names, limit, preset)
    console.print(f"Wrote {made.settings_file}.")
    show_next(command("run", workspace))


@app.command()
def run(
    workspace: WorkspacePath,
    until: Annotated[str | None, typer.Option(metavar="STAGE", help="Stop after this stage.")] = None,
    overrides: Overrides = None,
) -> None:
    """Run every stage that is not up to date."""
    _run(workspace, overrides or [], until, again=False)


def _run(workspace: Path, overrides: list[str], until: str | None, again: bool) -> None:
    pipeline = Pipeline(workspace, overrides)
    results = pipeline.run(until, again)
    last = list(results.values())[-1]
    summary.show_metrics(last.report.metrics, pipeline.settings.synthetic)
    console.print(f"The results are in {last.folder}.")
    _suggest(pipeline, workspace, overrides, list(results))


def _suggest(pipeline: Pipeline, workspace: Path, overrides: list[str], done: list[str]) -> None:
    same = [word for override in overrides for word in ("--set", override)]
    steps = [command("run", workspace, *same)] if done != pipeline.stages else []
    if "align" in done:
        steps += [command("review", workspace, *same), command("export", workspace, "OUT", *same)]
    if "finetune" in done:
        steps.append(command("predict", workspace, "PHOTO", "--out", "predictions.csv", *same))
    if done == pipeline.stages and not pipeline.settings.labelled:
        steps.append(f"set `labelled` in {pipeline.workspace.settings_file} and run again, to train")
    show_next(*steps)


def _add_stage_command(name: str, purpose: str) -> None:
    @app.command(name, help=purpose)
    def stage(workspace: WorkspacePath, overrides: Overrides = None) -> None:
        _run(workspace, overrides or [], name, again=True)


for _name, _purpose in STAGES.items():
    _add_stage_command(_name, _purpose)


@app.command()
def status(
    workspace: WorkspacePath,
    as_json: Annotated[bool, typer.Option("--json", help="For programs to read.")] = False,
    overrides: Overrides = None,
) -> None:
    """Show each stage's state, and what it kept and dropped."""
    pipeline = Pipeline(workspace, overrides or [])
    state = pipeline.status()
    if as_json:
        print(json.dumps(state, indent=2))
        return
    summary.show_status(state)
    done = [name for name, stage in state["stages"].items() if stage["state"] == "done"]
    _suggest(pipeline, workspace, overrides or [], done)


@app.command()
def review(
    workspace: WorkspacePath,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="Else 5151, or any free one.")] = None,
    overrides: Overrides = None,
) -> None:
    """Check the faces and their soft labels in FiftyOne, and correct them."""
    from apps.review.session import review_until_interrupted

    review_until_interrupted(Pipeline(workspace, overrides or []), port)
    show_next(command("run", workspace), command("label", workspace) + "  # to relabel with the verdicts first")


@app.command()
def predict(
    workspace: WorkspacePath,
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Photos, or folders of them.")],
    out: Annotated[Path, typer.Option(metavar="FILE.csv", dir_okay=False)],
    aligned: Annotated[bool, typer.Option("--aligned", help="The images have CelebA's framing.")] = False,
    overrides: Overrides = None,
) -> None:
    """Write each attribute's probability for every face in some photos."""
    from apps import results
    from curate.tables import account

    results.require_replaceable(out)
    predictions = results.predict(Pipeline(workspace, overrides or []), paths, aligned)
    results.write_predictions(predictions, out)
    console.print(f"Wrote {out}:")
    summary.show_report(account(predictions, "faces"))
    for file, reason in predictions.select("file", "reason").drop_nulls().head(10).iter_rows():
        console.print(f"  {reason}: {file}")
    show_next(f"open {out}")


@app.command()
def export(
    workspace: WorkspacePath,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A new or empty folder.")],
    format: Literal["folder", "celeba", "webdataset", "manifest", "onnx"] = "folder",
    share: Annotated[bool, typer.Option("--share", help="Leave out what may not be passed on.")] = False,
    overrides: Overrides = None,
) -> None:
    """Write the web faces with their credits and soft labels, or the model as ONNX."""
    from apps import results

    report = results.export(Pipeline(workspace, overrides or []), out, format, share)
    console.print(f"Wrote {out}:")
    summary.show_report(report)
    show_next(f"read {out / 'README.md'} before you use or share it")


@app.command()
def cluster(
    path: Annotated[
        str, typer.Argument(help="A folder of images, a Parquet file, a workspace, cifar10, cifar100-20 or stl10.")
    ],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="A workspace needs none.")] = None,
    classes: Annotated[int | None, typer.Option(min=2, max=1000, help="Else 10, or 40 in a workspace.")] = None,
    overrides: Overrides = None,
) -> None:
    """Group any images without labels, or a workspace's web faces for review."""
    from apps.cluster import cluster, is_workspace

    folder, _ = cluster(path, out, classes, overrides or [])
    console.print(f"The results are in {folder}.")
    show_next(*[command("review", Path(path))] * is_workspace(path), f"open {folder / 'prototypes.png'}")


@app.command()
def compare(workspace: WorkspacePath, overrides: Overrides = None) -> None:
    """Run VCL-PL's tables on this workspace's faces. The settings under `compare` pick methods, budgets and seeds."""
    from apps.compare.run import compare

    tables = compare(workspace, overrides or []) / "tables.md"
    console.print(tables.read_text(encoding="utf-8").partition("## Table III")[0].strip())
    show_next(f"open {tables}")


@app.command()
def forget(
    workspace: WorkspacePath,
    names: Annotated[list[str], typer.Argument(metavar="ID...", help="Photo, face or owner ids, URLs or paths.")],
) -> None:
    """Remove photos or owners from the workspace, and keep them out."""
    from apps.forget import forget

    report = forget(Workspace(workspace), names)
    console.print("Forgot, with their known copies:")
    summary.show_report(report)
    show_next(command("run", workspace))


@app.command()
def prune(workspace: WorkspacePath, overrides: Overrides = None) -> None:
    """Delete the results of other settings."""
    from apps.prune import prune

    console.print(f"Freed {readable_size(prune(Pipeline(workspace, overrides or [])))}.")
    show_next(command("status", workspace))


@app.command()
def demo(workspace: WorkspacePath = Path("demo-workspace")) -> None:
    """Run everything on a miniature web of drawn faces."""
    from apps.demo.run import run_demo

    run_demo(workspace)
    if sys.stdin.isatty() and sys.stdout.isatty():
        review(workspace)
    else:
        show_next(command("review", workspace))


@app.command()
def doctor() -> None:
    """Check that this machine has what each part needs."""
    from apps.doctor import examine

    problems = 0
    for part, works, detail in examine():
        console.print(f"{'ok' if works else 'FAIL':<5}{part:<15}{detail}", style=None if works else "red")
        problems += not works
    show_next("mend the lines marked FAIL, and run `facewinnow doctor` again" if problems else "facewinnow demo")
    raise typer.Exit(min(problems, 1))


def main() -> None:
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="replace")  # A name must not stop a run by being printed.
    try:
        run_command(app)
    except UserError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error}. Finished work is kept, so run again once that is mended.")
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # While Python shuts down, Ctrl-C would print a traceback.
