"""Parts of speech and antonyms from Wiktionary, as kaikki.org serves it parsed."""

import json
import re
from typing import Any
from urllib.parse import quote

from curate.queries.lookup import Lookup

Entry = dict[str, Any]

_UNSUITABLE = {
    *("archaic", "dated", "derogatory", "dialectal", "figuratively"),
    *("obsolete", "offensive", "rare", "slang", "slur", "vulgar"),
}


def entries(word: str, base_url: str, lookup: Lookup) -> list[Entry]:
    path = "/".join(quote(part, safe="") for part in (word[0], word[:2], word))
    return [json.loads(line) for line in lookup.get(f"{base_url.rstrip('/')}/{path}.jsonl").splitlines() if line]


def adjectives(found: list[Entry]) -> list[Entry]:
    return [entry for entry in found if entry.get("pos") == "adj"]


def antonyms_by_sense(found: list[Entry], noun: str) -> tuple[list[str], list[str]]:
    """Antonyms of the senses that speak of `noun`, and antonyms of the first, which is the commonest."""
    about_noun: list[str] = []
    of_first: list[str] = []
    mentions_noun = re.compile(rf"\b{re.escape(noun.removesuffix('s'))}s?\b", re.IGNORECASE).search
    for position, entry in enumerate(adjectives(found)):
        senses = [
            (" ".join(sense.get("raw_glosses") or sense.get("glosses", [])), sense.get("antonyms", []))
            for sense in entry.get("senses", [])
            if _suitable(sense)
        ]
        for groups in (senses, _grouped(entry.get("antonyms", []))):
            for number, (gloss, links) in enumerate(groups):
                words = [link["word"] for link in links if _suitable(link) and link["word"].isalpha()]
                about_noun += words if mentions_noun(gloss) else []
                of_first += words if position == number == 0 else []
    return about_noun, of_first


def _suitable(item: Entry) -> bool:
    return not _UNSUITABLE.intersection(item.get("tags", []))


def _grouped(links: list[Entry]) -> list[tuple[str, list[Entry]]]:
    """In an entry's own list of antonyms, only the first of each sense names that sense."""
    groups: list[tuple[str, list[Entry]]] = []
    for link in links:
        gloss = f"{link.get('sense', '')} {link.get('english', '')}".strip()
        if not groups or (gloss and gloss != groups[-1][0]):
            groups.append((gloss, []))
        groups[-1][1].append(link)
    return groups
