"""How commands say what they made, and what to run next."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rich.table import Table

from curate.progress import console
from curate.stage import Report, Result

SYNTHETIC = "This data is synthetic: the faces are drawn, so the scores say nothing about real photos."


def show_start(stage: str) -> None:
    console.print(stage, style="bold")


def show_up_to_date(stage: str, result: Result, in_full: bool) -> None:
    console.print(f"{stage} is up to date", style="dim")
    if in_full:
        show_report(result.report)


def show_report(report: Report, seconds: float | None = None) -> None:
    line = f"  {report.kept:,} {report.unit}"
    if report.dropped:
        line += f" kept of {report.read:,}; dropped: {report.reasons}"
    console.print(line + ("" if seconds is None else f" ({seconds:,.1f} s)"))
    for note in report.notes:
        console.print(f"  {note}")


def show_metrics(metrics: Mapping[str, float], synthetic: bool) -> None:
    if metrics:
        scores = (
            f"{name.replace('_', ' ')} {value:{'.2%' if 'accuracy' in name else '.3f'}}"
            for name, value in metrics.items()
        )
        console.print(f"Mean over attributes, on the test faces: {', '.join(scores)}.", style="bold")
    if synthetic:
        console.print(SYNTHETIC, style="yellow")


def show_status(status: Mapping[str, Any]) -> None:
    table = Table("stage", "state", "read", "kept", "", "dropped", "seconds", box=None, header_style="bold")
    for column in (2, 3, 6):
        table.columns[column].justify = "right"
    for name, stage in status["stages"].items():
        if stage["state"] == "pending":
            table.add_row(name, "pending", style="dim")
            continue
        dropped = "\n".join(f"{count:,} {reason}" for reason, count in stage["dropped"].items())
        counts = (f"{stage['read']:,}", f"{stage['kept']:,}", stage["unit"], dropped, f"{stage['seconds']:,.1f}")
        table.add_row(name, stage["state"], *counts, style="yellow" if stage["state"] == "stale" else None)
    console.print(table)
    if faces := status["verdicts"]["faces"]:
        console.print(f"{faces:,} faces have verdicts; {status['verdicts']['lost']:,} of them are no longer found.")
    show_metrics(status["metrics"], status["synthetic"])


def command(name: str, workspace: Path, *arguments: str) -> str:
    return shlex.join(["facewinnow", name, str(workspace), *arguments])


def show_next(*steps: str) -> None:
    console.print("Next: " + "\n  or: ".join(steps), style="green")
