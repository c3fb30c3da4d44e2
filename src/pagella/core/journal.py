"""A JSON Lines file that only grows, so that a crash costs at most the line being written."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from pagella.core.errors import PagellaError

T = TypeVar("T")


@dataclass(frozen=True)
class Journal:
    path: Path

    def read(self, kind: type[T]) -> Iterator[T]:
        """Every sound line. A torn or damaged one is passed over; the caller counts."""
        if not self.path.exists():
            return
        parse = TypeAdapter(kind).validate_json
        with self.path.open("rb") as file:
            for line in file:
                try:
                    yield parse(line)
                except ValidationError:
                    continue

    @contextmanager
    def appending(self) -> Iterator[Callable[[Any], None]]:
        """Lock the file, and give a function that adds one line and hands it to the system."""
        from filelock import FileLock, Timeout

        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path.with_name(f".{self.path.name}.lock")).acquire(timeout=0)
        except Timeout:
            raise PagellaError(
                f"Another process is writing {self.path}: wait for it to end, or stop it."
            ) from None
        with lock, self.path.open("a+b") as file:
            if file.tell():
                file.seek(-1, 2)
                if file.read(1) != b"\n":  # a torn line must not spoil the next
                    file.write(b"\n")

            def append(value: Any) -> None:
                file.write(to_json(value) + b"\n")
                file.flush()

            yield append
