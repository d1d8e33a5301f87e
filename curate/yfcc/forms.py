"""Reads YFCC100M's metadata, in any of its forms, as blocks of tab-separated lines."""

import lzma
import re
import shutil
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from xopen import xopen

from curate.errors import UserError
from curate.files import require_space
from curate.progress import Advance

COLUMNS = (
    *("photoid", "uid", "unickname", "datetaken", "dateuploaded", "capturedevice", "title", "description"),
    *("usertags", "machinetags", "longitude", "latitude", "accuracy", "pageurl", "downloadurl"),
    *("licensename", "licenseurl", "serverid", "farmid", "secret", "secretoriginal", "ext", "marker"),
)
# The single-file form has a line number before the photo's id and a hash after it.
WIDTHS = (len(COLUMNS), len(COLUMNS) + 2)
USED = (
    *("photoid", "uid", "unickname", "title", "description"),
    *("usertags", "pageurl", "downloadurl", "licenseurl", "marker"),
)
BLOCK_BYTES = 16_000_000
MAX_LINE_BYTES = 1_000_000
# Counting the database's rows would read all of it, so progress assumes the public copy's average.
_DATABASE_ROW_BYTES = 656
_SQLITE = b"SQLite format 3\0"
_DAMAGE = (EOFError, OSError, lzma.LZMAError, zlib.error, sqlite3.DatabaseError)


def is_metadata(path: Path) -> bool:
    try:
        with xopen(path, "rb", threads=0) as file:
            head = file.read(100_000)
    except _DAMAGE:
        return path.name.startswith("yfcc100m_dataset")
    rows = (line for line in head.splitlines() if re.fullmatch(rb"\d+\t.*\thttps?://.*\t[01]", line))
    return head.startswith(_SQLITE) or any(row.count(b"\t") + 1 in WIDTHS for row in rows)


def blocks(path: Path, scratch: Path, advance: Advance) -> Iterator[bytes]:
    """Whole lines, a few megabytes at a time. Progress is counted in the file's bytes."""
    try:
        with xopen(path, "rb", threads=0) as file:
            is_database = file.read(len(_SQLITE)) == _SQLITE
        if not is_database:
            yield from _text_blocks(path, advance)
            return
        with _unpacked(path, scratch) as database:
            row_bytes = _DATABASE_ROW_BYTES * path.stat().st_size / database.stat().st_size
            for rows in _database_rows(database):
                yield b"\n".join([row[0] for row in rows])
                advance(len(rows) * row_bytes)
    except _DAMAGE as error:
        raise UserError(f"{path} cannot be read as YFCC metadata: {error}. Download it again.") from error


def _text_blocks(path: Path, advance: Advance) -> Iterator[bytes]:
    with path.open("rb") as raw, xopen(raw, "rb", threads=0) as file:
        rest, position = b"", 0
        while chunk := file.read(BLOCK_BYTES):
            whole, _, rest = (rest + chunk).rpartition(b"\n")
            if len(rest) > MAX_LINE_BYTES:
                raise UserError(f"{path} is not YFCC metadata: a line has over {MAX_LINE_BYTES:,} bytes.")
            yield whole
            advance(raw.tell() - position)
            position = raw.tell()
        yield rest


@contextmanager
def _unpacked(path: Path, scratch: Path) -> Iterator[Path]:
    """SQLite can only read a plain file."""
    with path.open("rb") as raw:
        is_plain = raw.read(len(_SQLITE)) == _SQLITE
    if is_plain:
        yield path
        return
    require_space(scratch, 5 * path.stat().st_size, f"Unpacking {path.name}", "unpack it elsewhere")
    with TemporaryDirectory(dir=scratch) as folder:
        plain = Path(folder, "metadata.sql")
        with xopen(path, "rb", threads=0) as packed, plain.open("wb") as out:
            shutil.copyfileobj(packed, out)
        yield plain


def _database_rows(path: Path) -> Iterator[list[tuple[bytes]]]:
    line = " || char(9) || ".join(f"ifnull({name}, '')" if name in USED else "''" for name in COLUMNS)
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro&immutable=1", uri=True)) as database:
        database.text_factory = bytes
        cursor = database.execute(f"select {line} from yfcc100m_dataset")
        while rows := cursor.fetchmany(BLOCK_BYTES // _DATABASE_ROW_BYTES):
            yield rows
