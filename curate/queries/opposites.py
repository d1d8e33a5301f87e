"""Chooses the opposite of an adjective from what the two dictionaries offer."""

from functools import cached_property
from pathlib import Path

from curate.queries import conceptnet, wiktionary
from curate.queries.lookup import Lookup
from curate.settings import QuerySettings
from curate.workspace import Workspace


class Opposites:
    def __init__(self, settings: QuerySettings, workspace: Workspace, cache: Path) -> None:
        self.settings, self.workspace, self.cache = settings, workspace, cache
        self.lookups = {"ConceptNet": Lookup(cache), "Wiktionary": Lookup(cache)}

    def find(self, word: str, noun: str) -> tuple[str, str] | None:
        """The opposite of `word` as said of `noun`, and its origin. Only adjectives have one."""
        base_url = self.settings.wiktionary
        entries = wiktionary.entries(word, base_url, self.lookups["Wiktionary"]) if base_url else []
        edges = self._edges(word)
        if not (wiktionary.adjectives(entries) if entries else conceptnet.is_adjective(word, edges)):
            return None
        about_noun, of_first_sense = wiktionary.antonyms_by_sense(entries, noun)
        mutual = conceptnet.antonyms(word, edges)
        candidates = about_noun or of_first_sense
        if agreed := [other for other in mutual if other in candidates]:
            return agreed[0], "conceptnet+wiktionary"
        if candidates:
            return candidates[0], "wiktionary"
        return (mutual[0], "conceptnet") if mutual else None

    def failures(self) -> list[str]:
        return [f"{name} ({lookup.failure})" for name, lookup in self.lookups.items() if lookup.failure]

    def _edges(self, word: str) -> list[conceptnet.Edge]:
        if self.settings.conceptnet.startswith(("http://", "https://")):
            return conceptnet.edges_from_api(word, self.settings.conceptnet, self.lookups["ConceptNet"])
        return self._dump if self.settings.conceptnet else []

    @cached_property
    def _dump(self) -> list[conceptnet.Edge]:
        return conceptnet.edges_from_dump(self.workspace.locate(self.settings.conceptnet), self.cache)
