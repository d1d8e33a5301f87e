"""Text tables as people and spreadsheets save them, and as spreadsheets can safely open them."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from charset_normalizer import from_bytes

from curate.errors import UserError
from curate.files import readable_size, written_atomically

MAX_BYTES, MAX_LINE_BYTES, MAX_COLUMNS = 2_000_000_000, 1_000_000, 2_000
# A spreadsheet would run such a cell as a formula. A leading apostrophe keeps it text.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


class Line(NamedTuple):
    number: int
    cells: list[str]

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


def folded(name: str) -> str:
    """A name without the differences that people do not mean: case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def read_text(path: Path, what: str, most_bytes: int = MAX_BYTES) -> str:
    if (size := path.stat().st_size) > most_bytes:
        raise UserError(f"{path} has {readable_size(size)}, and {what} may have {readable_size(most_bytes)}. Split it.")
    with path.open("rb") as file:
        if max(map(len, file.read(2 * MAX_LINE_BYTES).splitlines()), default=0) > MAX_LINE_BYTES:
            raise UserError(f"{path} has a line of over {MAX_LINE_BYTES:,} bytes, so it cannot be {what}.")
    text = str(from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best())
    if "\0" in text or (size and text == "None"):
        raise UserError(f"{path} is not a text file, so it cannot be {what}. Save it as CSV in UTF-8.")
    if re.match(r"\s*<(!doctype|html)", text, re.IGNORECASE):
        title = re.search(r"<title>([^<]{1,200})", text, re.IGNORECASE)
        named = f' ("{title[1]}")' if title else ""
        raise UserError(f"{path} is a web page{named}, not {what}. Download it again.")
    return text


def split_lines(text: str, path: Path, spaces: bool = False) -> list[Line]:
    """The lines that hold something, as trimmed cells. The delimiter is the one that most lines have.

    With `spaces`, these separate the cells if nothing else does.
    """
    sample = [line for line in re.sub(r'"[^"]*"', "_", text[:200_000]).splitlines() if line.strip()][:50]
    lines_with = {mark: sum(mark in line for line in sample) for mark in "\t;,|"}
    delimiter = max(lines_with, key=lines_with.__getitem__) if any(lines_with.values()) else ","
    if spaces and lines_with[delimiter] < min(2, len(sample)):
        delimiter = " "
    # With spaces as the delimiter, those at a line's ends would make empty cells.
    source = (line.strip(" \r\n") + "\n" for line in io.StringIO(text, newline=None))
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True)
    lines = []
    try:
        for row in reader:
            while row and not row[-1] and len(row) > MAX_COLUMNS:  # A spreadsheet may save all of its empty columns.
                row.pop()
            if len(row) > MAX_COLUMNS:
                raise UserError(f"{path}, line {reader.line_num} has {len(row):,} cells. The limit is {MAX_COLUMNS:,}.")
            lines.append(Line(reader.line_num, [_unguarded(cell.strip()) for cell in row]))
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: {error}. Is a quotation mark left open?") from None
    return [line for line in lines if any(line.cells)]


def read_lines(path: Path, what: str, spaces: bool = False, most_bytes: int = MAX_BYTES) -> list[Line]:
    return split_lines(read_text(path, what, most_bytes), path, spaces)


def find_column(header: Line, names: Iterable[str]) -> int | None:
    """The position of the first of `names` that the header has."""
    present = [folded(cell) for cell in header.cells]
    return next((present.index(folded(name)) for name in names if folded(name) in present), None)


def below_header(lines: list[Line], names: Collection[str]) -> tuple[Line, list[Line]] | None:
    """The header that has one of `names`, past any title rows, and the lines under it."""
    for position, line in enumerate(lines[:20]):
        if find_column(line, names) is not None:
            return line, [other for other in lines[position + 1 :] if other.cells != line.cells]
    return None


def require_fit(line: Line, header: Line, path: Path) -> None:
    """Refuse a line whose cells have slipped past the header."""
    if any(line.cells[len(header.cells) :]):
        raise UserError(
            f"{path}, line {line.number} has {len(line.cells)} cells under a header of {len(header.cells)}. "
            "Put quotation marks around a cell that holds the delimiter."
        )


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with written_atomically(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_guarded, header))
        writer.writerows(map(_guarded, row) for row in rows)


def _guarded(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _unguarded(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell
