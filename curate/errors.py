"""The error that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """A problem that the user can fix. The message names the thing, the cause and the way out."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known word."""
    by_folded = {name.casefold(): name for name in known}
    nearest = get_close_matches(word.casefold(), by_folded, n=1, cutoff=0)
    return f'Did you mean "{by_folded[nearest[0]]}"?' if nearest else ""
