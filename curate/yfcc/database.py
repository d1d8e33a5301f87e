"""Downloads the public copy of YFCC100M's metadata, resuming where it stopped."""

from pathlib import Path

import requests
from filelock import FileLock

from curate.errors import UserError
from curate.fetch.connection import retrying_session
from curate.files import file_digest, readable_size, require_space
from curate.progress import console, progress

NAME = "yfcc100m_dataset.sql"
TIMEOUT_SECONDS = 60


def download_database(url: str, md5: str, folder: Path) -> Path:
    path, partial = folder / NAME, folder / f"{NAME}.partial"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):  # Workspaces share the folder.
        if path.exists():
            return path
        partial.touch()
        try:
            _complete(url, partial)
        except requests.RequestException as error:
            raise UserError(
                f"YFCC's metadata could not be downloaded from {url} ({type(error).__name__}). "
                "Run again to resume, or give a copy of your own as the source."
            ) from error
        console.print("  Checking the download.")
        if md5 and file_digest(partial, "md5") != md5:
            partial.unlink()
            raise UserError(f"The file from {url} does not have the MD5 {md5}, so it was deleted. Run again.")
        return partial.rename(path)


def _complete(url: str, partial: Path) -> None:
    session = retrying_session(attempts=4)
    session.headers["Accept-Encoding"] = "identity"
    head = session.head(url, timeout=TIMEOUT_SECONDS, allow_redirects=True)
    head.raise_for_status()
    if not head.headers.get("Content-Length", "").isdigit():
        raise UserError(f"{url} does not state its size, so it cannot be YFCC's metadata. Check metadata.url.")
    size = int(head.headers["Content-Length"])
    missing = size - partial.stat().st_size
    console.print(
        f"  YFCC's metadata has {readable_size(size)}; {readable_size(missing)} to download into {partial.parent}."
    )
    require_space(partial.parent, missing, "YFCC's metadata", "set metadata.folder to a folder on a larger disk")
    with progress("Downloading metadata", missing / 1e6, "MB") as advance:
        while (start := partial.stat().st_size) < size:
            try:
                with session.get(
                    url, headers={"Range": f"bytes={start}-"}, stream=True, timeout=TIMEOUT_SECONDS
                ) as reply:
                    reply.raise_for_status()
                    # A server that ignores Range sends the file from its start.
                    with partial.open("ab" if reply.status_code == 206 else "wb") as file:
                        for chunk in reply.iter_content(1 << 16):
                            advance(file.write(chunk) / 1e6)
            except requests.RequestException:
                if partial.stat().st_size <= start:
                    raise
            if partial.stat().st_size <= start:
                raise requests.ConnectionError
