"""Names, stamps and safe writes for files."""

import hashlib
import json
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout

from curate.errors import UserError

SETTINGS_FILE = "facewinnow.toml"
IMAGE_SUFFIXES = (
    *(".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif"),
    *(".jpe", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"),
)
_NO_ROOM = re.compile("No space left|quota exceeded|File too large|disk is full|disk I/O error")


def content_digest(content: bytes) -> str:
    """A 16-digit name for some bytes."""
    return hashlib.sha256(content).hexdigest()[:16]


def digest(*parts: object) -> str:
    """A 16-digit name for any values that JSON can hold."""
    return content_digest(json.dumps(parts, sort_keys=True).encode())


def file_digest(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def stamp(path: Path | os.DirEntry[str]) -> str:
    """What changes when a file does, without reading it."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return "missing"
    return f"{status.st_size}-{status.st_mtime_ns}-{status.st_mode}"


def ends_with(path: Path, ending: bytes) -> bool:
    try:
        with path.open("rb", buffering=0) as file:
            file.seek(-len(ending), os.SEEK_END)
            return file.read() == ending
    except OSError:
        return False


def fanned_out(folder: Path, name: str) -> Path:
    """Where a file with a hexadecimal name goes, so that no folder holds a million."""
    return folder / name[:2] / name


@contextmanager
def written_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary name that becomes `path` only if the block succeeds."""
    if not path.parent.is_dir():
        path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        yield partial
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


@contextmanager
def filled_atomically(folder: Path) -> Iterator[Path]:
    """Yield a temporary folder whose content moves into `folder` only if the block succeeds."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder.parent, prefix=".export-") as partial:
        yield Path(partial)
        folder.mkdir(exist_ok=True)
        for path in Path(partial).iterdir():
            path.rename(folder / path.name)


@contextmanager
def locked(folder: Path, activity: str) -> Iterator[None]:
    """Keep out others of the same activity. The system frees the lock if this process dies."""
    lock = FileLock(folder / f".{activity}.lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise UserError(f"Another facewinnow {activity} is under way in {folder}. Wait for it, or stop it.") from None
    try:
        yield
    finally:
        lock.release()


def write_bytes(path: Path, content: bytes) -> None:
    with written_atomically(path) as partial:
        partial.write_bytes(content)


def is_image_name(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def walk_images(folder: Path) -> Iterator[os.DirEntry[str]]:
    """Every image below a folder in a fixed order, outside hidden folders and workspaces."""
    seen: set[Path] = set()
    pending = [folder]
    while pending:
        current = pending.pop()
        if (real := current.resolve()) in seen:
            continue
        seen.add(real)
        with os.scandir(current) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        for entry in entries:
            if entry.name.startswith(".") or (entry.is_symlink() and not Path(entry).exists()):
                continue
            if entry.is_file() and is_image_name(entry.name):
                yield entry
            elif entry.is_dir() and not Path(entry, SETTINGS_FILE).exists():
                pending.append(Path(entry))


def image_stamps(folder: Path) -> list[tuple[str, str]]:
    """Each image's path from the folder, and its stamp."""
    return [(entry.path.removeprefix(str(folder)), stamp(entry)) for entry in walk_images(folder)]


def named_stamp(path: Path) -> str:
    """Tells one file from another wherever it lies, so that a move costs no work."""
    return digest(path.name, stamp(path))


def readable_size(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"


def require_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} is in use, and nothing in it will be overwritten. Name a new or empty folder.")


def require_space(folder: Path, needed: int, purpose: str, way_out: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    free = shutil.disk_usage(folder).free
    if free < needed:
        raise UserError(
            f"{purpose} needs about {readable_size(needed)} in {folder}, "
            f"which has {readable_size(free)} free. Make room, or {way_out}."
        )


@contextmanager
def explained_if_full(folder: Path) -> Iterator[None]:
    """Each library that writes has its own kind of error for a full disk."""
    try:
        yield
    except Exception as error:
        if isinstance(error, UserError) or not _NO_ROOM.search(str(error)):
            raise
        raise UserError(
            f"Writing into {folder} failed, most likely for lack of room ({error}). "
            "Finished work is kept: make room, and run again."
        ) from error


def remove_leftovers(folder: Path) -> None:
    """What writes were under way when a process was killed."""
    for path in folder.rglob(".*.partial"):
        path.unlink(missing_ok=True)
