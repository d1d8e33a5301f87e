"""queries.csv, which users may edit."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from curate import spreadsheet
from curate.errors import UserError
from curate.files import file_digest, write_bytes
from curate.spreadsheet import folded
from curate.workspace import Workspace

MAX_QUERIES, MAX_BYTES = 5_000, 5_000_000
_POLARITIES = {
    **dict.fromkeys(["positive", "+", "1", "+1", "yes", "true", ""], "positive"),
    **dict.fromkeys(["negative", "-", "-1", "0", "no", "false"], "negative"),
}


class Query(NamedTuple):
    query: str
    attribute: str
    polarity: str
    origin: str


def read_queries(path: Path, origin: str = "user") -> list[Query]:
    found = spreadsheet.below_header(spreadsheet.read_lines(path, "a query file", most_bytes=MAX_BYTES), ["query"])
    if not found:
        raise UserError(f"{path} has no header with a `query` column. Delete it to have it written anew.")
    header, lines = found
    if len(lines) > MAX_QUERIES:
        raise UserError(f"{path} has {len(lines):,} queries, and the limit is {MAX_QUERIES:,}.")
    columns = [spreadsheet.find_column(header, [name]) for name in Query._fields]
    queries: dict[tuple[str, str], Query] = {}
    for line in lines:
        if line.cells[0].startswith("#"):
            continue
        text, attribute, polarity, written_origin = map(line.cell, columns)
        where = f"{path}, line {line.number}"
        spreadsheet.require_fit(line, header, path)
        if not folded(text):
            raise UserError(f"{where}: the query has no words. Fill it in or delete the line.")
        if polarity.lower() not in _POLARITIES:
            raise UserError(f'{where}: the polarity is "{polarity}". Write positive or negative.')
        query = Query(" ".join(text.split()), attribute, _POLARITIES[polarity.lower()], written_origin or origin)
        queries.setdefault((query.query, attribute), query)
    return list(queries.values())


def write_queries(path: Path, queries: Iterable[Query]) -> None:
    spreadsheet.write_csv(path, Query._fields, queries)


@dataclass(frozen=True)
class QueryFile:
    workspace: Workspace

    def fingerprint(self) -> str:
        path = self.workspace.queries_file
        return file_digest(path) if path.exists() else "missing"

    def read(self) -> list[Query]:
        return read_queries(self.workspace.queries_file)

    def offer(self, suggested: Path) -> None:
        """Bring new suggestions into the user's file, keeping every edit made there."""
        editable, offered = self.workspace.queries_file, self.workspace.root / ".queries-offered.csv"
        if editable.exists() and offered.exists() and offered.read_bytes() == suggested.read_bytes():
            return
        queries = read_queries(suggested)
        if editable.exists():
            before, current = set(read_queries(offered) if offered.exists() else []), self.read()
            withdrawn, known = before.difference(queries), before.union(current)
            queries = [
                *(query for query in current if query not in withdrawn),
                *(query for query in queries if query not in known),
            ]
        write_queries(editable, queries)
        write_bytes(offered, suggested.read_bytes())


def celeba_queries() -> list[Query]:
    return read_queries(Path(__file__).with_name("celeba.csv"), origin="built-in")


def celeba_attributes() -> list[str]:
    return list(dict.fromkeys(query.attribute for query in celeba_queries()))
