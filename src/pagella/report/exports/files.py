"""An export's files: their names, and where --out puts them."""

import re
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from pathlib import Path

from pagella.core.cache import write_whole
from pagella.core.digests import file_digest
from pagella.core.errors import InputError

_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".conllu", ".md")
# What an export of scores holds, by the ending of its name.
_SIGNS = {
    (".md", ".tex"): re.compile(rb"\A(\*\*|\| Model|% Needs ).*In brackets: 95", re.DOTALL),
    ("scores.csv", "items.csv"): re.compile(rb"\A.*run,model,task,evaluation"),
    (".json", ".jsonl"): re.compile(rb'"schema_version"'),
}


@dataclass(frozen=True)
class File:
    name: str  # its path within --out, where that is a folder
    content: bytes
    merged: Callable[[Path], bytes] | None = None  # with a file that is there, which it then keeps


def file_safe(name: str) -> str:
    """A model's name as one part of a path."""
    return re.sub(r"[^\w.@-]+", "-", name).strip("-.")[:60] or "model"


def write_files(files: Sequence[File], out: str, data: Container[str]) -> list[Path]:
    """A lone file is written as `out`, unless that is a folder or ends in a slash.

    `data` are the checksums of the files that the runs read.
    """
    by_name: dict[str, File] = {}
    for file in files:
        if by_name.setdefault(file.name.casefold(), file) != file:
            raise InputError(
                f"Two evaluations would both be written as {file.name}: "
                "export their runs one at a time, to different folders."
            )
    place, files = Path(out), list(by_name.values())
    if place.is_dir() or out.endswith(("/", "\\")):
        paths = [place / file.name for file in files]
    elif len(files) == 1:
        paths = [place]
    elif place.exists() or place.suffix.lower() in _SUFFIXES:
        raise InputError(f"This export has {len(files)} files: pass a folder as --out, not {out}.")
    else:
        paths = [place / file.name for file in files]
    contents = [_in_place_of(*each, data) for each in zip(paths, files, strict=True)]
    for path, content in zip(paths, contents, strict=True):
        write_whole(path, [content])
    return paths


def _in_place_of(path: Path, file: File, data: Container[str]) -> bytes:
    """Only an earlier export is replaced, so a slip in --out costs no README, paper or data."""
    if not (path.is_file() and path.stat().st_size):
        return file.content
    if file.merged and file_digest(path) not in data:
        return file.merged(path)
    signs = (sign for endings, sign in _SIGNS.items() if file.name.endswith(endings))
    if file_digest(path) in data or not all(sign.search(path.read_bytes()) for sign in signs):
        raise InputError(f"{path} is not an earlier export: delete it, or choose another --out.")
    return file.content
