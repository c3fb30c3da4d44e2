"""Checksums, and seeded draws that are the same on every machine and Python version."""

import hashlib
import heapq
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from pydantic_core import to_json

T = TypeVar("T")


def digest(*values: object) -> str:
    """The SHA-256 of JSON values and dataclasses."""
    return digest_each(values)


def digest_each(values: Iterable[object]) -> str:
    checksum = hashlib.sha256()
    for value in values:
        checksum.update(to_json(value) + b"\n")
    return checksum.hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def without_addresses(text: str) -> str:
    """Drop the memory addresses in objects' names, which would change a checksum at every run."""
    return re.sub(r" at 0x[0-9a-fA-F]+", "", text)


def draw(seed: int, *purpose: object) -> int:
    """Draw a number below 2^31, which every server accepts as a seed."""
    return int(digest(seed, *purpose)[:8], 16) >> 1


def shuffled(values: Sequence[T], seed: int, *purpose: object) -> list[T]:
    order = sorted(range(len(values)), key=lambda position: digest(seed, *purpose, position))
    return [values[position] for position in order]


def sample(values: Iterable[T], limit: int | None, seed: int) -> list[T]:
    """Sample `limit` values, and keep their order. A larger limit includes a smaller one.

    Only the sample is held in memory.
    """
    if limit is None:
        return list(values)
    chosen = heapq.nsmallest(limit, enumerate(values), lambda pair: digest(seed, "limit", pair[0]))
    return [value for _, value in sorted(chosen, key=lambda pair: pair[0])]
