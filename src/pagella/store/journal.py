"""A JSON Lines file that only grows, so that a crash costs at most the line being written."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from pagella.core.errors import PagellaError

T = TypeVar("T")
_adapter: Any = cache(TypeAdapter)  # making one takes longer than reading a short file


@dataclass(frozen=True)
class Journal:
    path: Path

    def lines(self) -> Iterator[bytes]:
        if self.path.exists():
            with self.path.open("rb") as file:
                yield from file

    def read(self, line_type: type[T], keep: Callable[[bytes], object] = bool) -> Iterator[T]:
        """Parse the lines that pass `keep`, and skip any that is torn or damaged."""
        parse = _adapter(line_type).validate_json
        for line in filter(keep, self.lines()):
            with suppress(ValidationError):
                yield parse(line)

    @contextmanager
    def appending(
        self, timeout: float = 0, shared: bool = False
    ) -> Iterator[Callable[[Any], None]]:
        """Lock the file, and yield a function that appends one line and flushes it.

        A `shared` file can be added to by every user who may write in its folder.
        """
        for path in (self.path, _lock_path(self.path)) if shared else ():
            _share(path)
        with locked(self.path, timeout), self.path.open("a+b") as file:
            if file.tell():
                file.seek(-1, 2)
                if file.read(1) != b"\n":  # a torn line must not spoil the next
                    file.write(b"\n")

            def append(value: Any) -> None:
                file.write(to_json(value) + b"\n")
                file.flush()

            yield append


@contextmanager
def locked(path: Path, timeout: float = 0) -> Iterator[None]:
    """Hold the right to write `path`. The system lets go of it when a process dies."""
    from filelock import FileLock, Timeout

    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(_lock_path(path)).acquire(timeout)
    except Timeout:
        message = f"Another process is writing {path}: wait for it to end, or stop it."
        raise PagellaError(message) from None
    with lock:
        yield


def _lock_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.lock")


def _share(path: Path) -> None:
    """Give a file its folder's group and permissions, whatever the user's group and umask."""
    folder = path.parent.stat()
    with suppress(FileExistsError):
        path.touch(exist_ok=False)
    if os.name != "posix" or path.is_symlink() or not path.is_file():
        return
    with suppress(PermissionError):  # only its owner can, and only for a group of theirs
        os.chown(path, -1, folder.st_gid)
    if path.stat().st_gid == folder.st_gid or folder.st_mode & 0o002:
        with suppress(PermissionError):
            path.chmod(path.stat().st_mode | folder.st_mode & 0o666)
