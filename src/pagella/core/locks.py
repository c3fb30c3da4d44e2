"""One writer at a time. The system lets go of a lock when its process dies."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pagella.core.errors import PagellaError


@contextmanager
def locked(path: Path, patience: float = 0) -> Iterator[None]:
    """Hold the right to write `path`, waiting up to `patience` seconds for it."""
    from filelock import FileLock, Timeout

    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path.with_name(f".{path.name}.lock")).acquire(patience)
    except Timeout:
        raise PagellaError(
            f"Another process is writing {path}: wait for it to end, or stop it."
        ) from None
    with lock:
        yield
