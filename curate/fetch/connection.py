"""HTTP connections that go only where they may, and end when their time is up."""

import ipaddress
import os
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3 import HTTPConnectionPool, HTTPSConnectionPool, PoolManager, ProxyManager, Retry, make_headers
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.util.connection import create_connection
from urllib3.util.ssl_ import create_urllib3_context

USER_AGENT = f"facewinnow/{version('facewinnow')} (builds face-attribute datasets)"
PASSING_STATUSES = {408, 425, 429, 500, 502, 503, 504}
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


def retrying_session(attempts: int) -> requests.Session:
    """For the few requests to services that the settings name."""
    retry = Retry(
        attempts - 1, backoff_factor=1, status_forcelist=PASSING_STATUSES, raise_on_status=False, retry_after_max=60
    )
    session = requests.Session()
    session.headers["User-Agent"] = USER_AGENT
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(max_retries=retry))
    return session


class PrivateAddress(Exception):
    pass


def require_public(address: str) -> None:
    parsed = ipaddress.ip_address(address)
    if isinstance(parsed, ipaddress.IPv6Address):  # It may stand for an address of version 4.
        translated = ipaddress.IPv4Address(parsed.packed[-4:]) if parsed in _NAT64 else None
        parsed = parsed.ipv4_mapped or parsed.sixtofour or translated or parsed
    if not parsed.is_global or parsed.is_multicast:
        raise PrivateAddress(address)


@dataclass
class Exchange:
    """The request that a thread is making."""

    public_only: bool
    deadline: float
    connection: socket.socket | None = None
    expired: bool = False

    def expire(self) -> None:
        # Timeouts restart with every byte, so a server that drips can only be stopped from outside.
        self.expired = True
        if self.connection:
            with suppress(OSError):
                socket.socket.shutdown(self.connection, socket.SHUT_RDWR)


_thread = threading.local()


class Watch:
    """Ends each exchange at its deadline, and all of them once `stop` is set."""

    def __init__(self) -> None:
        self.stop = threading.Event()
        self._exchanges: dict[int, Exchange] = {}
        threading.Thread(target=self._patrol, daemon=True).start()

    @contextmanager
    def exchange(self, seconds: float, public_only: bool) -> Iterator[Exchange]:
        _thread.exchange = self._exchanges[threading.get_ident()] = Exchange(public_only, time.monotonic() + seconds)
        try:
            yield _thread.exchange
        finally:
            del self._exchanges[threading.get_ident()]

    def _patrol(self) -> None:
        is_over = False
        while not is_over:
            is_over = self.stop.wait(0.05)
            for exchange in list(self._exchanges.values()):
                if is_over or time.monotonic() > exchange.deadline:
                    exchange.expire()


class _Watched(HTTPConnection):
    def _new_conn(self) -> socket.socket:
        if not _thread.exchange.public_only or self.proxy:
            return super()._new_conn()
        # Connect to the very addresses that were checked: a second look-up might give others.
        addresses = public_addresses(self.host)
        for address in addresses[:-1]:
            with suppress(OSError):
                return self._connect_to(address)
        return self._connect_to(addresses[-1])

    def _connect_to(self, address: str) -> socket.socket:
        return create_connection((address, self.port), self.timeout, socket_options=self.socket_options)

    def getresponse(self) -> Any:
        _thread.exchange.connection = self.sock
        if _thread.exchange.expired:
            raise TimeoutError
        return super().getresponse()


def public_addresses(host: str) -> list[str]:
    addresses = [str(info[4][0]) for info in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]
    for address in addresses:
        require_public(address)
    return addresses


class _WatchedTls(_Watched, HTTPSConnection):
    pass


class _Pool(HTTPConnectionPool):
    ConnectionCls = _Watched


class _TlsPool(HTTPSConnectionPool):
    ConnectionCls = _WatchedTls


def watched_pools(proxy: str | None, per_host: int) -> PoolManager:
    """For use inside an exchange. Unlike a session of requests, they send no cookies or .netrc logins."""
    options: dict[str, Any] = {"num_pools": 256, "maxsize": per_host, "ssl_context": _tls(_trusted_certificates())}
    if proxy:
        proxy = proxy if "://" in proxy else f"http://{proxy}"
        login = ":".join(requests.utils.get_auth_from_url(proxy)).strip(":")
        options["proxy_headers"] = make_headers(proxy_basic_auth=login or None)
    manager = ProxyManager(proxy, **options) if proxy else PoolManager(**options)
    manager.pool_classes_by_scheme = {"http": _Pool, "https": _TlsPool}
    return manager


def _trusted_certificates() -> str:
    return (
        os.environ.get("REQUESTS_CA_BUNDLE")
        or os.environ.get("CURL_CA_BUNDLE")
        or requests.utils.DEFAULT_CA_BUNDLE_PATH
    )


@cache
def _tls(certificates: str) -> ssl.SSLContext:
    """Loading the certificates takes as long as fifty downloads, so all connections share them."""
    context = create_urllib3_context()
    context.load_verify_locations(*((None, certificates) if Path(certificates).is_dir() else (certificates,)))
    return context
