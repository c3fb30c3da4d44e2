"""The program that `launch` starts: a worker of the scheduler it is given, or a scheduler."""

import asyncio
import logging
import os
import sys
import threading

import dask.config
from distributed import Scheduler, Worker

# Given no host, Dask listens on every interface, and aims a socket at 8.8.8.8 to learn its own.
_HOST = "127.0.0.1"
_NO_ROUTES: dict[str, list[str]] = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


async def serve(scheduler: str | None) -> None:
    http = f"{_HOST}:0"
    server: Scheduler | Worker
    if scheduler is None:
        server = Scheduler(host=_HOST, port=0, dashboard=False, dashboard_address=http)
    else:
        # Without a memory limit, since Dask would pause a worker that a model nearly fills.
        server = Worker(
            scheduler,
            host=_HOST,
            dashboard_address=http,
            nthreads=1,
            memory_limit=0,
            death_timeout=60,
        )
    async with server:
        server.http_server.stop()  # Dask opens it even without a dashboard
        print(server.address, flush=True)
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # the parent reads no more
        await server.finished()


def _end_with_parent() -> None:
    """The parent's end of the pipe closes however it ends, by kill -9 too."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    dask.config.set(_NO_ROUTES)
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # the client reports failures
    asyncio.run(serve(sys.argv[1] if sys.argv[1:] else None))
