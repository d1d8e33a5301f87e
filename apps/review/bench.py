"""All that the server holds for its one review."""

from dataclasses import dataclass, field
from typing import NamedTuple

from apps.review.desk import Desk
from apps.review.explanations import Explanations
from apps.review.samples import Chips


class Question(NamedTuple):
    """An action on a whole view, waiting to be confirmed."""

    title: str
    faces: int
    view: str


@dataclass
class Place:
    """Where the reviewer is. The App's own panel state would lag behind a click, and bring back the page before."""

    attribute: str | None = None
    view: str | None = "All faces"
    question: Question | None = None
    shows_map: bool = False
    selected: list[str] = field(default_factory=list)
    listed: list[str] = field(default_factory=list)


@dataclass
class Bench:
    desk: Desk
    chips: Chips
    explanations: Explanations
    place: Place = field(default_factory=Place)
