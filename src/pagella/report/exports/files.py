"""An export's files: their names, and where --out puts them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pagella.core.cache import write_whole
from pagella.core.errors import InputError

# How a table starts in Markdown, in LaTeX and in CSV.
_EXPORT = re.compile(rb"\A((\*\*.*\*\*\n\n)?\| Model \||% Needs |.*run,model,task,evaluation)")


@dataclass(frozen=True)
class File:
    name: str  # its path within --out, where that is a folder
    content: bytes
    merged: Callable[[Path], bytes] | None = None  # with a file that is there, which it then keeps


def file_safe(name: str) -> str:
    """A model's name as one part of a path."""
    return re.sub(r"[^\w.@-]+", "-", name).strip("-.")[:60] or "model"


def write_files(files: Sequence[File], out: str) -> list[Path]:
    """A lone file is written as `out`, unless that is a folder or ends in a slash."""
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
    elif place.exists() or place.suffix.lower() in (
        ".csv",
        ".tsv",
        ".txt",
        ".json",
        ".conllu",
        ".md",
    ):
        raise InputError(f"This export has {len(files)} files: pass a folder as --out, not {out}.")
    else:
        paths = [place / file.name for file in files]
    contents = list(map(_in_place_of, paths, files))
    for path, content in zip(paths, contents, strict=True):
        write_whole(path, [content])
    return paths


def _in_place_of(path: Path, file: File) -> bytes:
    """Only an earlier export is replaced, so a slip in --out costs no README, paper or data."""
    if not (path.is_file() and path.stat().st_size):
        return file.content
    if file.merged:
        return file.merged(path)
    with path.open("rb") as earlier:
        if file.name.endswith((".md", ".tex", "scores.csv", "items.csv")) and not _EXPORT.search(
            earlier.read(4096)
        ):
            raise InputError(
                f"{path} is not an earlier export: delete it, or choose another --out."
            )
    return file.content
