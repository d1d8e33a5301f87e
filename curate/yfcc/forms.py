"""The forms of YFCC100M's metadata, and how each is cut into pieces that can be read apart."""

import lzma
import re
import shutil
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

from xopen import xopen

from curate.errors import UserError
from curate.files import named_stamp, require_space, written_atomically
from curate.yfcc import bzip2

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
PIECE_BYTES, BLOCK_BYTES = 128_000_000, 8_000_000
MAX_LINE_BYTES = 1_000_000
_BZIP2_RATIO = 4
_SQLITE, _GZIP, _XZ = b"SQLite format 3\0", b"\x1f\x8b", b"\xfd7zXZ"
_DAMAGE = (EOFError, OSError, ValueError, lzma.LZMAError, zlib.error, sqlite3.DatabaseError)


class Piece(NamedTuple):
    """`read` gives its rows as blocks of whole tab-separated lines. `size` is its share of the file's bytes."""

    path: Path
    number: int
    size: float
    read: Callable[[], Iterable[bytes]]

    def blocks(self) -> Iterator[bytes]:
        with _explained(self.path):
            yield from self.read()


def is_metadata(path: Path) -> bool:
    try:
        with xopen(path, "rb", threads=0) as file:
            head = file.read(100_000)
    except _DAMAGE:
        return path.name.startswith("yfcc100m_dataset")
    rows = (line for line in head.splitlines() if re.fullmatch(rb"\d+\t.*\thttps?://.*\t[01]", line))
    return head.startswith(_SQLITE) or any(row.count(b"\t") + 1 in WIDTHS for row in rows)


def pieces(path: Path, scratch: Path) -> Iterator[Piece]:
    size = path.stat().st_size
    with _explained(path):
        with path.open("rb") as raw, xopen(path, "rb", threads=0) as file:
            head, is_database = raw.read(len(_SQLITE)), file.read(len(_SQLITE)) == _SQLITE
        if is_database:
            parts = _database_parts(path if head == _SQLITE else _unpacked(path, scratch), size)
        elif head.startswith((_GZIP, _XZ)):
            parts = _stream_parts(path)
        else:
            is_bzip2 = head.startswith(bzip2.MAGIC)
            step = PIECE_BYTES // _BZIP2_RATIO**2 if is_bzip2 else PIECE_BYTES
            ranges = pairwise([*range(0, size, step), size])
            parts = ((stop - start, partial(_lines_between, path, is_bzip2, start, stop)) for start, stop in ranges)
        for number, part in enumerate(parts):
            yield Piece(path, number, *part)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        if getattr(error, "errno", None):  # The disk is at fault, and not the file.
            raise
        raise UserError(f"{path} cannot be read as YFCC metadata: {error}. Download it again.") from error


Parts = Iterator[tuple[float, Callable[[], Iterable[bytes]]]]


def _lines_between(path: Path, is_bzip2: bool, start: int, stop: int) -> Iterator[bytes]:
    """A piece ends with the first line break past its end, and the next begins after that."""
    with path.open("rb") as file:

        def plain() -> Iterator[tuple[int, bytes]]:
            file.seek(place := start)
            while chunk := file.read(min(BLOCK_BYTES, stop - place) if place < stop else 1 << 14):
                yield place, chunk
                place += len(chunk)

        def own() -> Iterator[bytes]:
            for place, chunk in bzip2.unpack_from(file, start) if is_bzip2 else plain():
                end = chunk.find(b"\n") + 1 if place >= stop else 0
                yield chunk[:end] if end else chunk
                if end:
                    return

        yield from _whole_lines(own(), skip_first=start > 0)


def _whole_lines(chunks: Iterable[bytes], skip_first: bool = False) -> Iterator[bytes]:
    pending: list[memoryview] = []
    unbroken = 0
    for chunk in chunks:
        after_first, after_last = chunk.find(b"\n") + 1, chunk.rfind(b"\n") + 1
        unbroken = len(chunk) - after_last + (0 if after_last else unbroken)
        if unbroken > MAX_LINE_BYTES:
            raise ValueError(f"a line has over {MAX_LINE_BYTES:,} bytes")
        if skip_first and not after_first:
            continue
        start, skip_first = after_first if skip_first else 0, False
        if after_last and sum(map(len, pending)) + len(chunk) >= BLOCK_BYTES:
            yield b"".join([*pending, memoryview(chunk)[start:after_last]])
            pending, start = [], after_last
        pending.append(memoryview(chunk)[start:])
    yield b"".join(pending)


def _stream_parts(path: Path) -> Parts:
    """gzip and xz can only be read from the start, so their pieces travel with their lines."""
    with path.open("rb") as raw, xopen(raw, "rb", threads=0) as file:
        position = 0
        blocks = _whole_lines(iter(partial(file.read, BLOCK_BYTES), b""))
        while some := list(islice(blocks, 1 + PIECE_BYTES // BLOCK_BYTES // 4)):
            yield -position + (position := raw.tell()), partial(list, some)


def _unpacked(path: Path, scratch: Path) -> Path:
    """SQLite can only read a plain file."""
    if not (plain := scratch / f"{named_stamp(path)}.sql").exists():
        require_space(scratch, 5 * path.stat().st_size, f"Unpacking {path.name}", "unpack it elsewhere")
        with (
            written_atomically(plain) as unfinished,
            xopen(path, "rb", threads=0) as packed,
            unfinished.open("wb") as out,
        ):
            shutil.copyfileobj(packed, out)
    return plain


def _connect(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro&immutable=1", uri=True)
    database.text_factory = bytes
    return database


def _database_parts(path: Path, size: int) -> Parts:
    """Even ranges of the row ids, since counting the rows would read all of them."""
    with closing(_connect(path)) as database:
        low, high = (
            database.execute(f"select {end}(rowid) from yfcc100m_dataset").fetchone()[0] for end in ("min", "max")
        )
    count = 0 if low is None else 1 + path.stat().st_size // PIECE_BYTES
    for part in range(count):
        first, past = (low + (high + 1 - low) * border // count for border in (part, part + 1))
        yield size / count, partial(_database_lines, path, first, past - 1)


def _database_lines(path: Path, first: int, last: int) -> Iterator[bytes]:
    cells = "\t".join("%s" if name in USED else "" for name in COLUMNS)
    line = f"printf('{cells}\n', {', '.join(name for name in COLUMNS if name in USED)})"
    rows = (
        f"select rowid as id, {line} as line from yfcc100m_dataset where rowid between ? and ? order by rowid limit ?"
    )
    with closing(_connect(path)) as database:
        while first <= last:
            query = f"select max(id), group_concat(line, '') from ({rows})"
            reached, block = database.execute(query, [first, last, 1 + BLOCK_BYTES // 400]).fetchone()
            if reached is None:
                break
            yield block
            first = reached + 1
