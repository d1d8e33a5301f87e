"""A list of URLs, one to a line, or a table with a column of them."""

import re
from pathlib import Path

import polars as pl

from curate import spreadsheet, tables
from curate.errors import UserError
from curate.spreadsheet import Line

URL_COLUMNS = ("url", "urls", "image_url", "photo_url", "download_url", "link", "source")
_CREDIT_COLUMNS = {
    "licence": ("licence", "license", "license_url", "licence_url"),
    "owner": ("owner", "author", "creator", "photographer"),
    "owner_name": ("owner_name", "author", "creator", "photographer"),
    "title": ("title", "caption"),
    "page_url": ("page_url",),
}
_URL = re.compile(r"https?://", re.IGNORECASE)


def list_urls(path: Path) -> pl.DataFrame:
    header, lines = _read(path)
    columns = {"source": URL_COLUMNS, **_CREDIT_COLUMNS}
    places = {name: spreadsheet.find_column(header, names) for name, names in columns.items()}
    rows = [[line.cell(place) or None for place in places.values()] for line in lines]
    table = pl.DataFrame(rows, schema=dict.fromkeys(columns, pl.String), orient="row").drop_nulls("source")
    if not any(map(_URL.match, table["source"])):
        raise UserError(
            f"{path} has no http or https URL. A source is `yfcc`, YFCC metadata (23 or 25 tab-separated "
            "columns), a list of URLs, a table with a `url` column, or a folder of photos."
        )
    return table.with_columns(kind=pl.lit("url"))


def _read(path: Path) -> tuple[Line, list[Line]]:
    if path.suffix.lower() == ".parquet":
        if not tables.is_whole(path):
            raise UserError(f"{path} is no Parquet file, or is cut off.")
        table = tables.read(path).select(~pl.selectors.nested() & ~pl.selectors.binary())
        cells = table.cast(pl.String).fill_null("").iter_rows()
        return Line(0, table.columns), [Line(number, list(row)) for number, row in enumerate(cells, 1)]
    text = spreadsheet.read_text(path, "a list of URLs")
    lines = spreadsheet.split_lines(text, path)
    found = spreadsheet.below_header(lines, URL_COLUMNS)
    if found and len(found[0].cells) > 1:
        for line in found[1]:
            spreadsheet.require_fit(line, found[0], path)
        return found[0], [line for line in found[1] if not line.cells[0].startswith("#")]
    return Line(0, ["url"]), _one_to_a_line(text, path)


def _one_to_a_line(text: str, path: Path) -> list[Line]:
    """Whole lines, because a URL may hold commas. Lines above the first URL are a title or a header."""
    lines: list[Line] = []
    for number, written in enumerate(text.splitlines(), 1):
        url = written.strip().strip('"')
        if url.startswith("#") or not url.strip(",;"):
            continue
        if _URL.search(url) and ("\t" in url or not _URL.match(url) or re.search(r"(?i)\.(jpe?g|png)\"?[,; ]", url)):
            raise UserError(f"{path}, line {number} has more than a URL. Add a header that names the `url` column.")
        if lines or "://" in url:
            lines.append(Line(number, [url]))
    return lines
