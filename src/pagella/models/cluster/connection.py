"""The client's side of a Dask cluster: starting one on this machine, and using any.

Dask waits for ever by default; nothing here does. Its LocalCluster would run the user's script
again in each worker unless it has a `__main__` guard, and gives all its workers the same GPUs.
"""

import asyncio
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from tempfile import TemporaryDirectory
from typing import Any, TypeVar
from uuid import uuid4

from distributed import Client, Future, KilledWorker

from pagella.core.errors import InputError, PagellaError
from pagella.models.settings import ModelSettings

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
def connect(address: str, wait_for_workers: bool = True) -> Iterator["Connection"]:
    """Connect to a scheduler. Only on a cluster that others started can more workers join."""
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
        connection = Connection(client, address, WORKER_SECONDS if wait_for_workers else 0)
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
        """Wait for at least one worker, and return their addresses."""
        deadline = time.monotonic() + self._patience
        while not (workers := self._call(self._client.nthreads)):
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
        return list(workers)

    def check_versions(self) -> None:
        """Compare versions through the standard library, since a worker may have no Pagella."""
        self.workers()
        ours = version("pagella")
        versions = self._call(self._client.run, version, "pagella", on_error="return")
        for worker, theirs in versions.items():
            if isinstance(theirs, str | PackageNotFoundError) and theirs != ours:
                raise InputError(
                    f"The worker at {worker} does not have Pagella {ours}: "
                    "start the workers from the client's environment."
                )

    def run_on_all(self, job: Callable[[], T]) -> list[T]:
        """Run a job on every worker. One that dies leaves its turn to another."""
        running = [
            self._submit(job, workers=[worker], allow_other_workers=True)
            for worker in self.workers()
        ]
        return list(self._results(running, iter(())))

    def distribute(self, jobs: Iterable[Callable[[], T]]) -> Iterator[T]:
        """Spread jobs over the workers. Dask runs a dead worker's jobs again on the others."""
        return self._results([], iter(jobs))

    def clean_up(self, function: Callable[..., object], *arguments: object) -> None:
        """Tidy up on every worker, without hiding the failure that led to it."""
        with suppress(PagellaError):
            self._call(self._client.run, function, *arguments, on_error="ignore")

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
                try:
                    result = self._fetch(future)
                except TimeoutError:
                    continue  # its worker died with it, so Dask computes it again
                running.remove(future)
                yield result
            if not done:
                time.sleep(_POLL_SECONDS)

    def _submit(self, job: Callable[[], object], **placement: Any) -> Any:
        with self._still_connected():
            return self._client.submit(job, key=f"pagella-{uuid4().hex}", **placement)

    def _fetch(self, future: Future[Any]) -> Any:
        try:
            return future.result(timeout=REPLY_SECONDS)
        except PagellaError:
            raise
        except CancelledError as error:
            raise self._lost_error() from error
        except KilledWorker as error:
            raise PagellaError(
                "Several workers died on the same work, as happens when memory runs out: "
                "give them more, or try --quantize 4bit or --max-length."
            ) from error
        except Exception as error:
            if isinstance(error, TimeoutError) and future.status != "error":
                raise
            reason = str(error).strip().partition("\n")[0]
            raise PagellaError(
                f"The cluster failed with {type(error).__name__} ({reason}): check that the "
                "scheduler and the workers have the client's environment, or see --debug."
            ) from error

    def _call(self, method: Callable[..., Any], *arguments: object, **options: object) -> Any:
        with self._still_connected():
            return method(*arguments, callback_timeout=REPLY_SECONDS, **options)

    @contextmanager
    def _still_connected(self) -> Iterator[None]:
        if self._client.status != "running":
            raise self._lost_error()
        try:
            yield
        except (OSError, CancelledError, RuntimeError) as error:
            raise self._lost_error() from error

    def _lost_error(self) -> PagellaError:
        return PagellaError(
            f"The scheduler at {self._address} no longer answers: "
            "what was finished is kept, and the same command resumes."
        )


def divide_hardware(settings: ModelSettings) -> list[dict[str, str]]:
    """Divide the GPUs and cores among the workers, as environment variables."""
    import torch

    workers = settings.workers or 1
    count = torch.cuda.device_count() if settings.device in ("auto", "cuda") else 0
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = (visible.split(",") if visible else [str(number) for number in range(count)])[:count]
    per_worker = settings.gpus_per_worker or (max(count // workers, 1) if count else 0)
    if per_worker * workers > count:
        raise InputError(
            f"--workers {workers} needs {per_worker * workers} GPUs at {per_worker} each, and "
            f"PyTorch sees {count}: ask for fewer, or use the CPU with --gpus-per-worker 0."
        )
    threads = str(max(torch.get_num_threads() // workers, 1))
    return [
        {
            "CUDA_VISIBLE_DEVICES": ",".join(gpus[number * per_worker : (number + 1) * per_worker]),
            "OMP_NUM_THREADS": threads,
            "MKL_NUM_THREADS": threads,
        }
        for number in range(workers)
    ]


@contextmanager
def launch(environments: Sequence[Mapping[str, str]]) -> Iterator[str]:
    """Start a scheduler with one worker for each environment, and yield its address."""
    with ExitStack() as stack:
        common = {
            **os.environ,
            "PYTHONPATH": os.pathsep.join(sys.path),
            "DASK_TEMPORARY_DIRECTORY": stack.enter_context(TemporaryDirectory(prefix="pagella-")),
            "HF_HUB_DISABLE_PROGRESS_BARS": "1",
        }

        def start(environment: Mapping[str, str], *arguments: str) -> "subprocess.Popen[str]":
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "pagella.models.cluster.serving", *arguments],
                env={**common, **environment},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                start_new_session=True,  # Ctrl-C is for the client, which then ends the others
            )
            stack.enter_context(process)
            stack.callback(process.kill)  # it has nothing to save
            return process

        address = _read_address(start({}), "scheduler")
        for worker in [start(environment, address) for environment in environments]:
            _read_address(worker, "worker")
        yield address


def _read_address(process: "subprocess.Popen[str]", role: str) -> str:
    for line in process.stdout or ():
        if line.startswith(("tcp://", "tls://")):
            return line.strip()
    raise PagellaError(
        f"A Dask {role} ended as it started, with status {process.wait()}: "
        "see its message above, or leave out --workers."
    )
