"""Requests side by side, on threads that Ctrl-C need not wait for."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from queue import SimpleQueue
from threading import Thread
from typing import TypeVar

Job = TypeVar("Job")
Done = TypeVar("Done")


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
