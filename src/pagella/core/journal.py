"""A JSON Lines file that only grows, so that a crash costs at most the line being written."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from pagella.core.locks import locked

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
    def appending(self, patience: float = 0) -> Iterator[Callable[[Any], None]]:
        """Lock the file, and give a function that adds one line and hands it to the system."""
        with locked(self.path, patience), self.path.open("a+b") as file:
            if file.tell():
                file.seek(-1, 2)
                if file.read(1) != b"\n":  # a torn line must not spoil the next
                    file.write(b"\n")

            def append(value: Any) -> None:
                file.write(to_json(value) + b"\n")
                file.flush()

            yield append
