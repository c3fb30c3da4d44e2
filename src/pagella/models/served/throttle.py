"""Fewer requests in flight while a server says that they are too many."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from threading import Condition


class Throttle:
    """The limit halves at each refusal, and grows by one with each limit's worth of answers."""

    def __init__(self) -> None:
        self._changed, self._running, self._limit = Condition(), 0, inf

    @contextmanager
    def turn(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: self._running + 1 <= self._limit)
            self._running += 1
        try:
            yield
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify_all()

    def note(self, status: int) -> None:
        with self._changed:
            if status == 429:
                self._limit = max(min(self._limit, self._running) / 2, 1)
            elif status == 200:
                self._limit += 1 / self._limit
