"""How hard one host may be asked."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Paused(Exception):
    """The host has asked for a longer pause than is worth waiting for, at once or in many refusals."""


class Throttle:
    """A limit on parallel requests and on their rate. A 429 halves both, and successes win them back."""

    def __init__(self, most: int, longest_pause: float) -> None:
        self.most, self.longest_pause = most, longest_pause
        self.limit = float(most)
        self.gap = 0.0
        self._active = 0
        self._next_start = self._slowed_at = 0.0
        self._refusing_since: float | None = None
        self._changed = threading.Condition()

    @contextmanager
    def turn(self, stop: threading.Event) -> Iterator[None]:
        with self._changed:
            while True:
                wait = self._next_start - time.monotonic()
                refused_for = 0 if self._refusing_since is None else self._next_start - self._refusing_since
                if (wait > 0 and max(wait, refused_for) > self.longest_pause) or stop.is_set():
                    raise Paused
                if wait <= 0 and self._active < int(self.limit):
                    break
                self._changed.wait(min(wait, 0.5) if wait > 0 else 0.5)
            self._active += 1
            self._next_start = time.monotonic() + self.gap
        try:
            yield
        finally:
            with self._changed:
                self._active -= 1
                self._changed.notify()

    def speed_up(self) -> None:
        with self._changed:
            self._refusing_since = None
            self.limit = min(self.limit + 1 / self.limit, self.most)
            self.gap = self.gap * 0.95 if self.gap > 0.001 else 0

    def slow_down(self, pause: float, request_started: float) -> None:
        with self._changed:
            self._refusing_since = self._refusing_since or time.monotonic()
            self._next_start = max(self._next_start, time.monotonic() + pause)
            if request_started > self._slowed_at:  # Requests that were under way together count once.
                self._slowed_at = time.monotonic()
                self.limit = max(self.limit / 2, 1)
                self.gap = min(max(self.gap * 2, 0.01), pause)
