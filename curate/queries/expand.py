"""The `queries` stage: attribute names become phrases, and adjectives gain their opposites."""

import re
from collections.abc import Sequence

from curate.labelled.layout import LabelledSet
from curate.labelled.table import read_label_table
from curate.queries.opposites import Opposites
from curate.queries.query_file import Query, celeba_attributes, celeba_queries, write_queries
from curate.settings import QuerySettings
from curate.spreadsheet import folded
from curate.stage import Job, Report

# Nobody tags a photo "wearing hat".
_FILLERS = {"has", "is", "wearing", "wears", "with"}
_NEGATIONS = {"no", "not", "without"}


def expand(
    job: Job, attributes: Sequence[str], labelled: LabelledSet | None, settings: QuerySettings, look_up: bool
) -> Report:
    """Dictionaries are asked only if `look_up` says that there is something to search."""
    if labelled:
        attributes = read_label_table(labelled.table, attributes).attributes
    opposites = Opposites(settings, job.workspace, job.store("dictionaries")) if look_up else None
    built_in = celeba_queries()
    queries: list[Query] = []
    notes = []
    for attribute in attributes or celeba_attributes():
        known = [query for query in built_in if folded(query.attribute) == folded(attribute)]
        found = [query._replace(attribute=attribute) for query in known] or from_name(attribute, opposites)
        queries += found
        if look_up and not known:
            notes.append(_describe(attribute, found))
    if opposites and (failures := opposites.failures()):
        notes.append(
            f"No answer from {' or '.join(failures)}, so opposites may be missing. "
            "Add them to queries.csv, or try again with `facewinnow queries`."
        )
    write_queries(job.folder / "suggested.csv", queries)
    negative = sum(query.polarity == "negative" for query in queries)
    return Report("queries", len(queries), notes=[*notes, f"Opposites: {negative}. You may edit queries.csv."])


def from_name(attribute: str, opposites: Opposites | None) -> list[Query]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", attribute).replace("_", " ").replace("-", " ")
    words = spaced.lower().split()
    words = [word for word in words if word not in _FILLERS] or words
    if len(words) > 1 and words[0] in _NEGATIONS:  # A search for "no glasses" finds glasses.
        return [Query(_with_face(words[1:]), attribute, "negative", "name")]
    queries = [Query(_with_face(words), attribute, "positive", "name")]
    # In "curly hair" the last word is the noun, and the one before it describes it.
    *lead, adjective, noun = words if len(words) > 1 else [*words, "face"]
    if opposites and (opposite := opposites.find(adjective, noun)):
        queries.append(Query(_with_face([*lead, opposite[0], noun]), attribute, "negative", opposite[1]))
    return queries


def _with_face(words: list[str]) -> str:
    return " ".join(words if "face" in words else [*words, "face"])


def _describe(attribute: str, queries: list[Query]) -> str:
    chosen = "; ".join(f'{query.polarity} "{query.query}" ({query.origin})' for query in queries)
    return f"{attribute}: {chosen}" + ("; no opposite" if len(queries) == 1 else "")
