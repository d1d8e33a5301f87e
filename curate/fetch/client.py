"""Gets one photo from the web, or the reason why not."""

import random
import re
import socket
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urljoin, urlsplit

import requests
from urllib3 import Retry
from urllib3.exceptions import HTTPError, InvalidHeader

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


class Client:
    def __init__(self, settings: FetchSettings) -> None:
        self.settings = settings
        self.stop = threading.Event()
        self.adapter = connection.WatchedAdapter(pool_connections=256, pool_maxsize=settings.per_host)
        contact = f" {settings.contact}" if settings.contact else ""
        self.headers = {"User-Agent": connection.USER_AGENT + contact, "Accept": "image/*"}
        self.services = {urlsplit(url).netloc for url in (settings.commons_url, settings.flickr_url)}
        self.allowed = {host.lower() for host in settings.allow_hosts}
        self._throttles: dict[str, Throttle] = {}
        self._exchanges: dict[int, connection.Exchange] = {}
        self._proxies: dict[str, dict[str, str]] = {}

    def close(self) -> None:
        """End the requests under way, so that an interruption need not wait for them."""
        self.stop.set()
        for exchange in list(self._exchanges.values()):
            exchange.expire()
        self.adapter.close()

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
                request = requests.Request(method, url, self.headers).prepare()
                parts = urlsplit(url := request.url or "")
                if parts.scheme not in ("http", "https") or not parts.hostname:
                    return Reply(url, "bad_url")
                if re.match(r"photo_unavailable.*\.(png|gif|jpg)$", parts.path.rpartition("/")[2]):
                    return Reply(url, "placeholder")
                throttle = self._throttles.get(parts.netloc) or self._throttles.setdefault(
                    parts.netloc, Throttle(self.settings.per_host, LONGEST_PAUSE_SECONDS)
                )
                with throttle.turn(self.stop):
                    started = time.monotonic()
                    reply = self._send(request, throttle, seconds)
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

    def _send(self, request: requests.PreparedRequest, throttle: Throttle, seconds: float) -> Reply:
        url = request.url or ""
        parts = urlsplit(url)
        trusted = parts.netloc in self.services or bool({parts.netloc, parts.hostname} & self.allowed)
        if parts.netloc not in self._proxies:
            self._proxies[parts.netloc] = requests.utils.get_environ_proxies(url)
        proxies = self._proxies[parts.netloc]
        started = time.monotonic()
        with connection.exchange(seconds, public_only=not trusted) as exchange:
            self._exchanges[threading.get_ident()] = exchange
            try:
                if not trusted and requests.utils.select_proxy(url, proxies):
                    with suppress(socket.gaierror):  # Behind a proxy, outside names may not resolve here.
                        connection.public_addresses(parts.hostname or "")
                verify = connection.trusted_certificates()
                with self.adapter.send(
                    request, stream=True, timeout=seconds, verify=verify, proxies=proxies
                ) as response:
                    if response.status_code == 429 or (
                        response.status_code == 503 and "Retry-After" in response.headers
                    ):
                        throttle.slow_down(self._pause(response), started)
                    elif response.status_code not in connection.PASSING_STATUSES:
                        throttle.speed_up()
                    reply = self._read(url, response)
            except connection.PrivateAddress:
                return Reply(url, "private_address")
            except (OSError, HTTPError) as error:
                timed_out = exchange.expired or isinstance(error, requests.Timeout)
                return Reply(url, "timeout" if timed_out else "unreachable")
        # Without a stated length, a body cut short by the deadline looks complete.
        return Reply(url, "timeout") if exchange.expired else reply

    def _pause(self, response: requests.Response) -> float:
        try:
            return Retry().parse_retry_after(response.headers["Retry-After"])
        except (KeyError, InvalidHeader):
            return self.settings.backoff_seconds

    def _read(self, url: str, response: requests.Response) -> Reply:
        status = response.status_code
        if status != 200:
            _body(response, 100_000)  # Only a connection that was read to its end can be used again.
            if response.is_redirect:
                return Reply(url, location=response.headers["Location"])
            if status in connection.PASSING_STATUSES or status > 501:
                return Reply(url, "rate_limited" if status == 429 else "server_error")
            # The bucket answers 403 for a key that it lacks.
            return Reply(url, "not_found" if status in (403, 404, 410) else "refused")
        if opts_out(response.raw.headers.getlist("X-Robots-Tag")):
            return Reply(url, "opted_out")
        content = _body(response, self.settings.max_megabytes * 1e6)
        if content is None:
            return Reply(url, "too_large")
        return Reply(url, content=content) if looks_like_image(content) else Reply(url, "not_an_image")


def _body(response: requests.Response, limit: float) -> bytes | None:
    """The unpacked body, or None as soon as it is known to pass the limit."""
    if (response.raw.length_remaining or 0) > limit:
        return None
    content = bytearray()
    for chunk in response.iter_content(1 << 18):
        content += chunk
        if len(content) > limit:
            return None
    return bytes(content)
