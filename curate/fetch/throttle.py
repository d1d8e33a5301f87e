"""How hard one host may be asked."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from queue import SimpleQueue


class Paused(Exception):
    """The host has asked for a longer pause than is worth waiting for, at once or in many refusals."""


class Throttle:
    """A limit on parallel requests and on their rate. A 429 halves both, and successes win them back."""

    def __init__(self, most: int, longest_pause: float) -> None:
        self.most, self.longest_pause = most, longest_pause
        self.limit = float(most)
        self.gap = 0.0
        self._next_start = self._slowed_at = 0.0
        self._refusing_since: float | None = None
        # While all is well a request takes no lock, for which threads would queue longer than for a fast server.
        self._lock, self._withheld = threading.Lock(), 0
        self._places: SimpleQueue[None] = SimpleQueue()
        for _ in range(most):
            self._places.put(None)

    @contextmanager
    def turn(self, stop: threading.Event) -> Iterator[None]:
        self._places.get()
        try:
            if self._slowed_at or stop.is_set():
                self._wait(stop)
            yield
        finally:
            self._give_back()

    def speed_up(self) -> None:
        if self._slowed_at:
            with self._lock:
                self._refusing_since = None
                self.limit = min(self.limit + 1 / self.limit, self.most)
                self.gap = self.gap * 0.95 if self.gap > 0.001 else 0

    def slow_down(self, pause: float, request_started: float) -> None:
        with self._lock:
            self._refusing_since = self._refusing_since or time.monotonic()
            self._next_start = max(self._next_start, time.monotonic() + pause)
            if request_started > self._slowed_at:  # Requests that were under way together count once.
                self._slowed_at = time.monotonic()
                self.limit = max(self.limit / 2, 1)
                self.gap = min(max(self.gap * 2, 0.01), pause)

    def _wait(self, stop: threading.Event) -> None:
        while not stop.is_set():
            with self._lock:
                if (wait := self._next_start - time.monotonic()) <= 0:
                    self._next_start = time.monotonic() + self.gap
                    return
                if max(wait, self._next_start - (self._refusing_since or self._next_start)) > self.longest_pause:
                    break
            stop.wait(wait)
        raise Paused

    def _give_back(self) -> None:
        free = 1
        if self._slowed_at:
            with self._lock:
                free = max(0, self._withheld + 1 - (self.most - int(self.limit)))
                self._withheld += 1 - free
        for _ in range(free):
            self._places.put(None)
