"""Pagella's own cache, and files that appear whole or not at all."""

import os
from collections.abc import Iterable
from pathlib import Path
from uuid import uuid4


def cache_folder(*parts: str) -> Path:
    from platformdirs import user_cache_dir

    return Path(os.environ.get("PAGELLA_CACHE") or user_cache_dir("pagella"), *parts)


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
