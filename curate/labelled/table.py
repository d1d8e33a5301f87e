"""Reads label tables: CelebA's lists, their CSV copies, and users' spreadsheets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from curate import spreadsheet
from curate.errors import UserError, did_you_mean
from curate.files import is_image_name
from curate.settings import MAX_ATTRIBUTES
from curate.spreadsheet import Line, folded

_FILE_COLUMNS = ("file", "file_name", "file_path", "image", "image_id", "image_name", "image_path", "path", "photo")
_SPLIT_COLUMNS = ("split", "partition")
_PERSON_COLUMNS = ("identity", "person", "person_id")
_REMARK_COLUMNS = ("note", "notes", "remark", "remarks", "comment", "comments", "description")
_WORDS = {
    **dict.fromkeys(["yes", "y", "true"], 1.0),
    **dict.fromkeys(["no", "n", "false"], 0.0),
    **dict.fromkeys(["", "?", "na", "n/a", "#n/a", "nan", "null", "unknown"], math.nan),
}
_SPLITS = {
    **dict.fromkeys(["0", "train", "training"], "train"),
    **dict.fromkeys(["1", "val", "valid", "validation"], "validation"),
    **dict.fromkeys(["2", "test", "testing"], "test"),
}


@dataclass(frozen=True)
class LabelTable:
    files: list[str]
    attributes: list[str]
    labels: NDArray[np.float32]  # [files, attributes]: 1, 0, or NaN for unknown
    splits: dict[str, str]
    people: dict[str, str]


def read_label_table(path: Path, attributes: Sequence[str] = ()) -> LabelTable:
    """Only the columns of `attributes` are read, if any are named."""
    header, lines = _header_and_rows(path)
    file = spreadsheet.find_column(header, _FILE_COLUMNS)
    if file is None:
        file = next((place for place, cell in enumerate(lines[0].cells) if is_image_name(cell)), 0)
    split, person = (spreadsheet.find_column(header, names) for names in (_SPLIT_COLUMNS, _PERSON_COLUMNS))
    remarks = (place for place, name in enumerate(header.cells) if folded(name) in _REMARK_COLUMNS)
    columns = _attribute_columns(header, lines, {file, split, person, *remarks}, attributes, path)

    first_lines: dict[str, Line] = {}
    for line in lines:
        spreadsheet.require_fit(line, header, path)
        if not line.cell(file):
            raise UserError(f"{path}, line {line.number} has labels but names no image.")
        if (first := first_lines.setdefault(line.cell(file), line)).cells != line.cells:
            raise UserError(f"{path}: lines {first.number} and {line.number} disagree on {line.cell(file)}.")
    return LabelTable(
        list(first_lines),
        list(columns),
        _labels(list(first_lines.values()), columns, path),
        {name: _split(line, split, path) for name, line in first_lines.items() if line.cell(split)},
        {name: line.cell(person) for name, line in first_lines.items() if line.cell(person)},
    )


def read_partition(path: Path) -> dict[str, str]:
    return {line.cells[0]: _split(line, 1, path) for line in _pairs(path, "a partition list")}


def read_identities(path: Path) -> dict[str, str]:
    return {line.cells[0]: line.cell(1) for line in _pairs(path, "an identity list")}


def _pairs(path: Path, what: str) -> list[Line]:
    return [line for line in spreadsheet.read_lines(path, what, spaces=True) if is_image_name(line.cells[0])]


def _split(line: Line, column: int | None, path: Path) -> str:
    if (written := line.cell(column).lower()) not in _SPLITS:
        raise UserError(f'{path}, line {line.number}: "{written}" is no split. Write train, validation or test.')
    return _SPLITS[written]


def _header_and_rows(path: Path) -> tuple[Line, list[Line]]:
    """The header stands right above the first row of data. Above it may be titles, or CelebA's count."""
    lines = spreadsheet.read_lines(path, "a label table", spaces=True)
    naming_images = (place for place, line in enumerate(lines[:50]) if any(map(is_image_name, line.cells)))
    with_labels = (
        place for place, line in enumerate(lines) if any(_value(cell) in (-1, 0, 1) for cell in line.cells[1:])
    )
    start = next(naming_images, None) or next(with_labels, None)
    if not start:
        raise UserError(f"{path} needs a header of attribute names, and under it rows of an image and its labels.")
    header = lines[start - 1]
    rows = [line for line in lines[start:] if line.cells != header.cells and not line.cells[0].startswith("# ")]
    has_count_line = start > 1 and lines[start - 2].cells[0].isdigit()
    lacks_a_name = has_count_line or len(rows[0].cells) == len(header.cells) + 1
    if lacks_a_name and spreadsheet.find_column(header, _FILE_COLUMNS) is None and header.cells[0]:
        header = Line(header.number, ["file", *header.cells])  # CelebA gives its first column no name.
        for line in rows:  # Between spaces an empty cell cannot be seen, so a short row is ambiguous.
            if len(line.cells) < len(header.cells):
                raise UserError(
                    f"{path}, line {line.number} has {len(line.cells) - 1} labels for {len(header.cells) - 1} "
                    "attributes. Is the file cut off, or does a name hold a space?"
                )
    return header, rows


def _attribute_columns(
    header: Line, lines: list[Line], others: set[int | None], wanted: Sequence[str], path: Path
) -> dict[str, int]:
    found: dict[str, int] = {}
    for place, name in enumerate(header.cells):
        if place in others or (not name and (wanted or place == 0 or not any(line.cell(place) for line in lines))):
            continue
        if not folded(name) or folded(name) in found:
            problem = f'repeats the name "{name}"' if folded(name) else "has no name"
            raise UserError(f"{path}, line {header.number}: column {place + 1} {problem}.")
        found[folded(name)] = place
    names = [header.cells[place] for place in found.values()]
    for name in wanted:
        if folded(name) not in found:
            raise UserError(f'{path} has no column for the attribute "{name}". {did_you_mean(name, names)}')
    columns = {name: found[folded(name)] for name in wanted or names}
    if not 0 < len(columns) <= MAX_ATTRIBUTES:
        raise UserError(f"{path} has {len(columns)} attributes. It needs 1 to {MAX_ATTRIBUTES}.")
    return columns


def _value(cell: str) -> float | None:
    if cell.lower() in _WORDS:
        return _WORDS[cell.lower()]
    try:
        number = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None
    return number if number in (-1, 0, 1) else None


def _labels(lines: list[Line], columns: dict[str, int], path: Path) -> NDArray[np.float32]:
    labels = np.empty((len(lines), len(columns)), dtype=np.float32)
    for index, (name, place) in enumerate(columns.items()):
        cells = [line.cell(place) for line in lines]
        values = {cell: _value(cell) for cell in dict.fromkeys(cells)}
        for cell, value in values.items():
            if value is None:
                raise UserError(
                    f'{path}, line {lines[cells.index(cell)].number}: "{cell}" under "{name}" is not a label. '
                    "Write 1/0, 1/-1, yes/no or nothing; or leave that column out by naming the `attributes`."
                )
        labels[:, index] = [values[cell] for cell in cells]
    if (labels == 0).any() and (labels == -1).any():
        zero, minus = (lines[np.nonzero(labels == value)[0][0]].number for value in (0, -1))
        raise UserError(
            f'{path} has both 0 (line {zero}) and -1 (line {minus}), so either could mean "unknown". '
            'Use one of them for "no", and leave unknown cells empty.'
        )
    return labels.clip(0, 1)
