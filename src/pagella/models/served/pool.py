"""Requests side by side, on threads that Ctrl-C need not wait for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from queue import SimpleQueue
from threading import Thread
from typing import TypeVar

from pagella.core.errors import InputError, PagellaError

Job = TypeVar("Job")
Done = TypeVar("Done")
_MOST_UNANSWERED = 20  # before the server, and not the item, is taken to be at fault


class UnansweredError(PagellaError):
    """The server has no answer for this request, and may well have one for the next."""


def answered(
    work: Callable[[Job], Done], requests: Mapping[str, Job], at_once: int
) -> Iterator[tuple[str, Done]]:
    """Each request's key with its output. They start in their order, and a fault names its item."""

    unanswered: list[PagellaError] = []

    def ask(key: str) -> tuple[str, Done] | None:
        try:
            return key, work(requests[key])
        except InputError as error:
            raise InputError(f"Item {key}: {error}") from None
        except PagellaError as error:
            kept = "Finished answers are kept, and the same command resumes."
            unanswered.append(failure := PagellaError(f"Item {key}: {error} {kept}"))
            if isinstance(error, UnansweredError) and len(unanswered) < _MOST_UNANSWERED:
                return None
            raise failure from None

    yield from filter(None, as_completed(ask, list(requests), at_once))
    if unanswered:
        raise unanswered[0]


def as_completed(work: Callable[[Job], Done], jobs: Sequence[Job], at_once: int) -> Iterator[Done]:
    """After a failure no job starts, those under way are still yielded, and then it is raised.

    Python joins a ThreadPoolExecutor's threads at exit, and a reply can take minutes.
    """
    finished: SimpleQueue[Done | Exception] = SimpleQueue()
    waiting = iter(jobs)

    def run(job: Job) -> None:
        try:
            finished.put(work(job))
        except Exception as error:
            finished.put(error)

    def start(count: int) -> int:
        threads = [Thread(target=run, args=[job], daemon=True) for job in islice(waiting, count)]
        for thread in threads:
            thread.start()
        return len(threads)

    running, failure = start(at_once), None
    while running:
        outcome = finished.get()
        running -= 1
        if isinstance(outcome, Exception):
            failure = failure or outcome
            continue
        if failure is None:
            running += start(1)
        yield outcome
    if failure:
        raise failure
