"""HTTP connections that go only where they may, and end when their time is up."""

import ipaddress
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3 import HTTPConnectionPool, HTTPSConnectionPool, PoolManager, Retry
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.util.connection import create_connection

USER_AGENT = f"facewinnow/{version('facewinnow')} (builds face-attribute datasets)"
PASSING_STATUSES = {408, 425, 429, 500, 502, 503, 504}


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
    parsed = getattr(parsed, "ipv4_mapped", None) or parsed
    if not parsed.is_global or parsed.is_multicast:
        raise PrivateAddress(address)


@dataclass
class Exchange:
    """The request that a thread is making."""

    public_only: bool
    connection: socket.socket | None = None
    expired: bool = False

    def expire(self) -> None:
        # Timeouts restart with every byte, so a server that drips can only be stopped from outside.
        self.expired = True
        if self.connection:
            with suppress(OSError):
                socket.socket.shutdown(self.connection, socket.SHUT_RDWR)


_thread = threading.local()


@contextmanager
def exchange(seconds: float, public_only: bool) -> Iterator[Exchange]:
    _thread.exchange = current = Exchange(public_only)
    timer = threading.Timer(seconds, current.expire)
    timer.daemon = True
    timer.start()
    try:
        yield current
    finally:
        timer.cancel()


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


class WatchedAdapter(HTTPAdapter):
    """Pooled connections for use inside `exchange`. Unlike a session, it sends no cookies or .netrc logins."""

    def init_poolmanager(self, *args: Any, **kwargs: Any) -> None:
        super().init_poolmanager(*args, **kwargs)
        _watch(self.poolmanager)

    def proxy_manager_for(self, proxy: str, **kwargs: Any) -> PoolManager:
        return _watch(super().proxy_manager_for(proxy, **kwargs))


def _watch(manager: PoolManager) -> PoolManager:
    manager.pool_classes_by_scheme = {"http": _Pool, "https": _TlsPool}
    return manager


def trusted_certificates() -> str | bool:
    return os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE") or True
