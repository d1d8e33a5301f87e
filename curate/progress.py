"""What the user sees while work is under way."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TextColumn
from rich.text import Text

# Markup and emoji codes are off, so that users' text stays text.
console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
SECONDS_BETWEEN_LOG_LINES = 15

Advance = Callable[[float], None]


class _Pace(ProgressColumn):
    def render(self, task: Task) -> Text:
        text = f"{task.completed:,.0f}/{task.total:,.0f} {task.fields['unit']}"
        if task.completed and task.elapsed and task.total:
            rate = task.speed or task.completed / task.elapsed
            left = timedelta(seconds=round(max(task.total - task.completed, 0) / rate))
            text += f", {rate:,.1f}/s, {left} left"
        return Text(text)


@contextmanager
def progress(activity: str | None, total: float, unit: str) -> Iterator[Advance]:
    """Yield a function to call with each amount done. A terminal gets a bar; a log, a line now and then."""
    if not activity or not total:
        yield lambda amount: None
        return
    pace = _Pace()
    columns = TextColumn("  {task.description}", markup=False), BarColumn(), pace
    live = console.is_terminal or console.is_jupyter
    with Progress(*columns, console=console, transient=True, disable=not live) as bar:
        task = bar.add_task(activity, total=total, unit=unit)
        logged = time.monotonic()

        def advance(amount: float) -> None:
            nonlocal logged
            bar.advance(task, amount)
            if not live and time.monotonic() - logged > SECONDS_BETWEEN_LOG_LINES:
                logged = time.monotonic()
                console.print(f"  {activity}: {pace.render(bar.tasks[0])}")

        yield advance
