"""Pagella's own cache, and files that appear whole or not at all."""

import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from uuid import uuid4

from pagella.core.digests import digest


def cache_folder(*parts: str) -> Path:
    from platformdirs import user_cache_dir

    return Path(os.environ.get("PAGELLA_CACHE") or user_cache_dir("pagella"), *parts)


def get(key: str) -> Any:
    """The value that was stored under `key`, or None."""
    return json.loads(path.read_bytes()) if (path := _entry(key)).exists() else None


def put(key: str, value: object) -> None:
    """Store a small JSON value, such as a listing from the Hub that offline runs will need."""
    if get(key) != value:
        write_whole(_entry(key), [json.dumps(value).encode()])


def get_or_compute(key: str, compute: Callable[[], object]) -> Any:
    if get(key) is None:
        put(key, compute())
    return get(key)


def _entry(key: str) -> Path:
    return cache_folder("hub", digest(key)[:16] + ".json")


def write_whole(path: Path, chunks: Iterable[bytes]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid4().hex}")
    try:
        with draft.open("wb") as file:
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
