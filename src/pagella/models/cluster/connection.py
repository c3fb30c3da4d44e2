"""The client's side of a Dask cluster. Dask waits for ever by default; nothing here does."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any, TypeVar
from uuid import uuid4

from distributed import Client, Future, KilledWorker

from pagella.core.errors import InputError, PagellaError

T = TypeVar("T")

CONNECT_SECONDS = 10
REPLY_SECONDS = 60
WORKER_SECONDS = 30  # long enough for a nanny to restart one
_POLL_SECONDS = 0.05
_JOBS_A_WORKER = 2  # one at work and one waiting


class _Client(Client):
    async def _ensure_connected(self, timeout: float | None = None) -> None:
        """Dask's timeout leaves out the handshake, which another service's port never answers."""
        await asyncio.wait_for(super()._ensure_connected(timeout), timeout)


@contextmanager
def connected(address: str, own: bool = False) -> Iterator["Connection"]:
    """`own`: the cluster is this process's, so no worker will come but those that are there."""
    try:
        client = _Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"--scheduler {address} cannot be used ({error}): give it as tcp://HOST:PORT."
        ) from error
    except OSError as error:
        raise PagellaError(
            f"No Dask scheduler answers at {address}: check the address, and that it is running."
        ) from error
    try:
        connection = Connection(client, address, 0 if own else WORKER_SECONDS)
        connection.check_versions()
        yield connection
    finally:
        with suppress(OSError):
            client.close(timeout=CONNECT_SECONDS)


class Connection:
    def __init__(self, client: Client, address: str, patience: float) -> None:
        self._client, self._address, self._patience = client, address, patience
        self._had_workers = not patience

    def workers(self) -> list[str]:
        """Their addresses, once there is at least one."""
        deadline = time.monotonic() + self._patience
        while not (found := self._ask(self._client.nthreads)):
            if time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
            elif self._had_workers:
                raise PagellaError(
                    "All the workers have died, as happens when memory or a job's time runs out: "
                    "what was finished is kept, and the same command resumes."
                )
            else:
                raise PagellaError(
                    f"The scheduler at {self._address} has had no workers for "
                    f"{self._patience:g} seconds: start some, or wait until their jobs run."
                )
        self._had_workers = True
        return list(found)

    def check_versions(self) -> None:
        """Asked through the standard library, since a worker may have no Pagella at all."""
        self.workers()
        own = version("pagella")
        found = self._ask(self._client.run, version, "pagella", on_error="return")
        for worker, theirs in found.items():
            if isinstance(theirs, str | PackageNotFoundError) and theirs != own:
                raise InputError(
                    f"The worker at {worker} does not have Pagella {own}: "
                    "start the workers from the client's environment."
                )

    def on_each(self, job: Callable[[], T]) -> list[T]:
        """Run a job on every worker. One that dies leaves its turn to another."""
        running = [
            self._submit(job, workers=[worker], allow_other_workers=True)
            for worker in self.workers()
        ]
        return list(self._results(running, iter(())))

    def share(self, jobs: Iterable[Callable[[], T]]) -> Iterator[T]:
        """Each job's result, once. Dask runs a dead worker's jobs again on the others."""
        return self._results([], iter(jobs))

    def tell_all(self, function: Callable[..., object], *arguments: object) -> None:
        """For tidying up, which must not hide the failure that led to it."""
        with suppress(PagellaError):
            self._ask(self._client.run, function, *arguments, on_error="ignore")

    def _results(self, running: list[Future[Any]], jobs: Iterator[Callable[[], T]]) -> Iterator[T]:
        upcoming = next(jobs, None)
        while running or upcoming:
            # Few at a time, so that a worker that joins late finds work.
            room = _JOBS_A_WORKER * len(self.workers())
            while upcoming and len(running) < room:
                running.append(self._submit(upcoming))
                upcoming = next(jobs, None)
            done = [future for future in running if future.done()]
            for future in sorted(done, key=lambda future: future.status != "finished"):
                for result in self._fetched(future):
                    running.remove(future)
                    yield result
            if not done:
                time.sleep(_POLL_SECONDS)

    def _submit(self, job: Callable[[], object], **placement: Any) -> Future[Any]:
        with self._still_connected():
            future: Future[Any] = self._client.submit(
                job, key=f"pagella-{uuid4().hex}", **placement
            )
        return future

    def _fetched(self, future: Future[Any]) -> list[Any]:
        """The result, or nothing if its worker died with it and it has to be computed again."""
        try:
            return [future.result(timeout=REPLY_SECONDS)]
        except PagellaError:
            raise
        except CancelledError as error:
            raise self._lost() from error
        except KilledWorker as error:
            raise PagellaError(
                "Several workers died on the same work, as happens when memory runs out: "
                "give them more, or try --quantize 4bit or --max-length."
            ) from error
        except Exception as error:
            if isinstance(error, TimeoutError) and future.status != "error":
                return []
            reason = str(error).strip().partition("\n")[0]
            raise PagellaError(
                f"The cluster failed with {type(error).__name__} ({reason}): check that the "
                "scheduler and the workers have the client's environment, or see --debug."
            ) from error

    def _ask(self, question: Callable[..., Any], *arguments: object, **options: object) -> Any:
        with self._still_connected():
            return question(*arguments, callback_timeout=REPLY_SECONDS, **options)

    @contextmanager
    def _still_connected(self) -> Iterator[None]:
        if self._client.status != "running":
            raise self._lost()
        try:
            yield
        except (OSError, CancelledError, RuntimeError) as error:
            raise self._lost() from error

    def _lost(self) -> PagellaError:
        return PagellaError(
            f"The scheduler at {self._address} no longer answers: "
            "what was finished is kept, and the same command resumes."
        )
