"""What FiftyOne looks for. It runs this file afresh and under another name, so the panel lives outside it."""

from typing import Any

from apps.review.panel import ReviewPanel


def register(plugin: Any) -> None:
    plugin.register(ReviewPanel)
