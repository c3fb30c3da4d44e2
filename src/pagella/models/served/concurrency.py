"""Sending several requests at once, and fewer when the server limits their rate."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from math import inf
from queue import SimpleQueue
from threading import Condition, Thread

from pagella.core.errors import InputError, PagellaError
from pagella.core.requests import Output, Request

_MAX_UNANSWERED = 20  # before the server, and not the item, is taken to be at fault


class UnansweredError(PagellaError):
    """The server has no answer for this request, and may well have one for the next."""


def answer_concurrently(
    answer: Callable[[Request], Output], requests: Mapping[str, Request], concurrency: int
) -> Iterator[tuple[str, Output]]:
    """Start the requests in order, and yield each key with its output as it arrives.

    After a failure no request starts, those in flight are still yielded, and then it is raised.
    The threads are daemons: Ctrl-C would have to wait minutes for a ThreadPoolExecutor's.
    """
    finished: SimpleQueue[tuple[str, Output | Exception]] = SimpleQueue()
    waiting, running = iter(requests), 0
    failures: list[tuple[str, Exception]] = []
    unanswered: list[tuple[str, Exception]] = []

    def run(key: str) -> None:
        try:
            finished.put((key, answer(requests[key])))
        except Exception as error:
            finished.put((key, error))

    while True:
        if not failures and len(unanswered) < _MAX_UNANSWERED:
            for key in islice(waiting, concurrency - running):
                Thread(target=run, args=[key], daemon=True).start()
                running += 1
        if not running:
            break
        key, outcome = finished.get()
        running -= 1
        if isinstance(outcome, UnansweredError):
            unanswered.append((key, outcome))
        elif isinstance(outcome, Exception):
            failures.append((key, outcome))
        else:
            yield key, outcome
    if errors := failures or unanswered:
        raise _with_item_name(*errors[0])


def _with_item_name(key: str, error: Exception) -> Exception:
    if isinstance(error, InputError):
        return InputError(f"Item {key}: {error}")
    if isinstance(error, PagellaError):
        remedy = "Finished answers are kept, and the same command resumes."
        return PagellaError(f"Item {key}: {error} {remedy}")
    return error


class Throttle:
    """A limit on the requests in flight. It halves at each 429, and grows back slowly."""

    def __init__(self) -> None:
        self._changed, self._running, self._limit = Condition(), 0, inf

    @contextmanager
    def slot(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: self._running + 1 <= self._limit)
            self._running += 1
        try:
            yield
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify_all()

    def update(self, status: int) -> None:
        with self._changed:
            if status == 429:
                self._limit = max(min(self._limit, self._running) / 2, 1)
            elif status == 200:
                self._limit += 1 / self._limit
