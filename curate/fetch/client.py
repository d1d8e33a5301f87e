"""Gets one photo from the web, or the reason why not."""

import random
import re
import socket
import string
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote, urljoin, urlsplit

import requests
from urllib3 import BaseHTTPResponse, PoolManager, Retry
from urllib3.exceptions import HTTPError, InvalidHeader
from urllib3.util import Url, parse_url

from curate.fetch import connection
from curate.fetch.throttle import Paused, Throttle
from curate.images import looks_like_image
from curate.settings import FetchSettings

MAX_REDIRECTS = 5
LONGEST_PAUSE_SECONDS = 600
# Failures that say nothing about the photo, and failures that a change of settings may mend.
PASSING = {"unreachable", "timeout", "server_error", "rate_limited"}
RETRYABLE = PASSING | {"private_address", "too_large"}
_OPT_OUTS = {"noai", "noimageai", "noindex", "noimageindex", "none"}
_PLACEHOLDER = re.compile(r"/photo_unavailable[^/]*\.(png|gif|jpg)$")
_RULES_WITH_VALUES = {"max-image-preview", "max-snippet", "max-video-preview", "unavailable_after"}


@dataclass(frozen=True)
class Reply:
    url: str
    reason: str | None = None
    content: bytes = b""
    location: str | None = None


def opts_out(robots_tags: Sequence[str]) -> bool:
    """Whether X-Robots-Tag headers forbid this use, to every robot or to us by name."""
    for header in robots_tags:
        addressee = "facewinnow"
        for rule in header.lower().split(","):
            name, colon, rest = (part.strip() for part in rule.partition(":"))
            if colon and name not in _RULES_WITH_VALUES:
                addressee, name = name, rest
            if addressee in ("facewinnow", "*") and _OPT_OUTS.intersection(name.split()):
                return True
    return False


@dataclass
class _Host:
    throttle: Throttle
    pools: PoolManager
    is_trusted: bool


class Client:
    def __init__(self, settings: FetchSettings) -> None:
        self.settings, self.watch = settings, connection.Watch()
        self.stop = self.watch.stop
        contact = f" {settings.contact}" if settings.contact else ""
        self.headers = {"User-Agent": connection.USER_AGENT + contact, "Accept": "image/*"}
        self.services = {urlsplit(url).netloc for url in (settings.commons_url, settings.flickr_url)}
        self.allowed = {host.lower() for host in settings.allow_hosts}
        self._hosts: dict[tuple[str | None, str | None], _Host] = {}
        self._throttles: dict[str | None, Throttle] = {}
        self._pools: dict[str | None, PoolManager] = {}

    def close(self) -> None:
        """End the requests under way, so that an interruption need not wait for them."""
        self.stop.set()
        for pools in list(self._pools.values()):
            pools.clear()

    def get(self, mirrors: Sequence[str]) -> Reply:
        """Try each mirror in turn, then again those that failed for a passing reason."""
        replies: dict[str, Reply] = {}
        for attempt in range(self.settings.attempts):
            pending = [url for url in mirrors if url not in replies or replies[url].reason in PASSING]
            backoff = self.settings.backoff_seconds * 2 ** (attempt - 1) * random.uniform(1, 1.5)
            if not pending or (attempt and self.stop.wait(backoff)):
                break
            for url in pending:
                replies[url] = reply = self.follow(url)
                if reply.reason in (None, "opted_out"):  # Another mirror must not get around an opt-out.
                    return reply
        failures = list(replies.values()) or [Reply("", "bad_url")]
        return next((reply for reply in failures if reply.reason in RETRYABLE), failures[-1])

    def follow(self, url: str, method: str = "GET") -> Reply:
        """One attempt, with one deadline for all of its redirects. Waiting for a turn does not count."""
        seconds = self.settings.deadline_seconds
        for _ in range(MAX_REDIRECTS + 1):
            try:
                parts = parse_url(url.strip())._replace(auth=None, fragment=None)
                if parts.scheme not in ("http", "https") or not parts.host:
                    return Reply(url, "bad_url")
                if _PLACEHOLDER.search(parts.path or ""):
                    return Reply(url, "placeholder")
                host = self._hosts.get((parts.scheme, parts.netloc)) or self._meet(parts)
                with host.throttle.turn(self.stop):
                    started = time.monotonic()
                    reply = self._send(method, parts, host, seconds)
                if not reply.location:
                    return reply
                url = urljoin(url, reply.location)
            except ValueError:
                return Reply(url, "bad_url")
            except Paused:
                return Reply(url, "rate_limited")
            if (seconds := seconds - (time.monotonic() - started)) <= 0:
                return Reply(url, "timeout")
        return Reply(url, "redirect_loop")

    def _meet(self, parts: Url) -> _Host:
        proxy = requests.utils.select_proxy(parts.url, requests.utils.get_environ_proxies(parts.url))
        pools = self._pools.setdefault(proxy, connection.watched_pools(proxy, self.settings.per_host))
        throttle = self._throttles.setdefault(parts.netloc, Throttle(self.settings.per_host, LONGEST_PAUSE_SECONDS))
        is_trusted = parts.netloc in self.services or bool({parts.netloc, _bare(parts)} & self.allowed)
        return self._hosts.setdefault((parts.scheme, parts.netloc), _Host(throttle, pools, is_trusted))

    def _send(self, method: str, parts: Url, host: _Host, seconds: float) -> Reply:
        url, started = parts.url, time.monotonic()
        with self.watch.exchange(seconds, public_only=not host.is_trusted) as exchange:
            try:
                if not host.is_trusted and host.pools.proxy:
                    with suppress(socket.gaierror):  # Behind a proxy, outside names may not resolve here.
                        connection.public_addresses(_bare(parts))
                response = host.pools.urlopen(
                    method, url, False, headers=self.headers, retries=False, preload_content=False, timeout=seconds
                )
                try:
                    if response.status == 429 or (response.status == 503 and "Retry-After" in response.headers):
                        host.throttle.slow_down(self._pause(response), started)
                    elif response.status not in connection.PASSING_STATUSES:
                        host.throttle.speed_up()
                    reply = self._read(url, response)
                finally:
                    response.close()
                    response.release_conn()
            except connection.PrivateAddress:
                return Reply(url, "private_address")
            except (OSError, HTTPError):
                return Reply(url, "timeout" if time.monotonic() >= exchange.deadline else "unreachable")
        # Without a stated length, a body cut short by the deadline looks complete.
        return Reply(url, "timeout") if exchange.expired else reply

    def _pause(self, response: BaseHTTPResponse) -> float:
        try:
            return Retry().parse_retry_after(response.headers["Retry-After"])
        except (KeyError, InvalidHeader):
            return self.settings.backoff_seconds

    def _read(self, url: str, response: BaseHTTPResponse) -> Reply:
        status = response.status
        if status != 200:
            _body(response, 100_000)  # Only a connection that was read to its end can be used again.
            if location := response.get_redirect_location():
                # Headers are read as Latin-1, and servers send UTF-8.
                return Reply(url, location=quote(location, safe=string.punctuation, encoding="latin-1"))
            if status in connection.PASSING_STATUSES or status > 501:
                return Reply(url, "rate_limited" if status == 429 else "server_error")
            # The bucket answers 403 for a key that it lacks.
            return Reply(url, "not_found" if status in (403, 404, 410) else "refused")
        if opts_out(response.headers.getlist("X-Robots-Tag")):
            return Reply(url, "opted_out")
        content = _body(response, self.settings.max_megabytes * 1e6)
        if content is None:
            return Reply(url, "too_large")
        return Reply(url, content=content) if looks_like_image(content) else Reply(url, "not_an_image")


def _bare(parts: Url) -> str:
    return (parts.host or "").strip("[]")


def _body(response: BaseHTTPResponse, limit: float) -> bytes | None:
    """The unpacked body, or None as soon as it is known to pass the limit."""
    if (response.length_remaining or 0) > limit:
        return None
    chunks, size = [], 0
    for chunk in response.stream(1 << 20):
        chunks.append(chunk)
        if (size := size + len(chunk)) > limit:
            return None
    return b"".join(chunks)
