"""Cached requests to a dictionary that may be down."""

from pathlib import Path

import requests

from curate.fetch.connection import retrying_session
from curate.files import digest, write_bytes


class Lookup:
    def __init__(self, cache: Path) -> None:
        self.cache = cache
        self.failure: str | None = None
        self.session = retrying_session(attempts=2)

    def get(self, url: str) -> bytes:
        """The reply, which must be JSON. It is empty for an unknown word, and once the service has failed."""
        cached = self.cache / f"{digest(url)}.json"
        if not cached.exists() and not self.failure:
            try:
                reply = self.session.get(url, timeout=10)
            except requests.RequestException as error:
                self.failure = type(error).__name__
            else:
                if reply.status_code == 404:
                    write_bytes(cached, b"")
                elif reply.ok and reply.content.lstrip().startswith(b"{"):
                    write_bytes(cached, reply.content)
                else:
                    self.failure = "no JSON" if reply.ok else f"HTTP {reply.status_code}"
        return cached.read_bytes() if cached.exists() else b""
