"""Antonyms from ConceptNet 5, through its API or its dump."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode, urljoin

from xopen import xopen

from curate.errors import UserError
from curate.files import named_stamp, write_bytes
from curate.queries.lookup import Lookup

MAX_PAGES = 10


class Node(NamedTuple):
    word: str
    part_of_speech: str

    @classmethod
    def parse(cls, uri: str) -> "Node":
        word, part_of_speech, *_ = [*uri.removeprefix("/c/en/").split("/"), ""]
        return cls(word.replace("_", " "), part_of_speech)


class Edge(NamedTuple):
    start: Node
    end: Node
    weight: float


def _english(edges: Iterable[tuple[str, str, float]]) -> list[Edge]:
    return [
        Edge(Node.parse(start), Node.parse(end), weight)
        for start, end, weight in edges
        if start.startswith("/c/en/") and end.startswith("/c/en/")
    ]


def edges_from_api(word: str, base_url: str, lookup: Lookup) -> list[Edge]:
    parameters = {"node": f"/c/en/{word}", "rel": "/r/Antonym", "other": "/c/en", "limit": 1000}
    url = f"{base_url.rstrip('/')}/query?{urlencode(parameters)}"
    edges = []
    for _ in range(MAX_PAGES):
        page = json.loads(lookup.get(url) or "{}")
        for edge in page.get("edges", []):
            # Only a node's "@id" has its part of speech.
            start, end = (edge[side].get("@id") or edge[side]["term"] for side in ("start", "end"))
            edges.append((start, end, edge["weight"]))
        if not (following := page.get("view", {}).get("nextPage")):
            break
        url = urljoin(url, following)
    return _english(edges)


def edges_from_dump(dump: Path, cache: Path) -> list[Edge]:
    """Every English antonym edge. The dump has 34 million lines, so it is read once."""
    cached = cache / f"{named_stamp(dump)}.json"
    if not cached.exists():
        if not dump.is_file():
            raise UserError(f"queries.conceptnet names {dump}, which is neither a URL nor a file.")
        write_bytes(cached, json.dumps(list(_antonym_lines(dump))).encode())
    return _english(json.loads(cached.read_bytes()))


def _antonym_lines(dump: Path) -> Iterator[tuple[str, str, float]]:
    with xopen(dump, "rt", encoding="utf-8", threads=0) as lines:
        for line in lines:
            if "/r/Antonym\t/c/en/" in line:
                start, end, details = line.split("\t")[-3:]
                parsed = json.loads(details)  # Extracts of the dump keep the weight alone.
                yield start, end, parsed["weight"] if isinstance(parsed, dict) else parsed


def is_adjective(word: str, edges: list[Edge]) -> bool:
    return any(Node(word, "a") in (edge.start, edge.end) for edge in edges)


def antonyms(word: str, edges: list[Edge]) -> list[str]:
    """Trustworthy antonyms of an adjective, strongest first.

    Weights do not tell good edges from bad. Wrong senses (straight/gay, heavy/glad) are stated in
    one direction only, so an antonym must be stated in both, or be the word's plain negation.
    """
    forward: dict[str, float] = defaultdict(float)
    backward: dict[str, float] = defaultdict(float)
    adjectives = set()
    for start, end, weight in edges:
        if word in (start.word, end.word):
            stated, other = (forward, end.word) if start.word == word else (backward, start.word)
            stated[other] += weight
            if {start.part_of_speech, end.part_of_speech} <= {"a", ""}:
                adjectives.add(other)
    mutual = sorted(adjectives & forward.keys() & backward.keys(), key=lambda w: (-forward[w] - backward[w], w))
    negations = [f"{prefix}{word}" for prefix in ("un", "non", "in", "im", "a")]
    return mutual + [other for other in negations if other in adjectives]
