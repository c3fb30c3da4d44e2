"""Name an export's files, and write them where --out says."""

import re
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from pathlib import Path

from pagella.core.cache import write_whole
from pagella.core.digests import file_digest
from pagella.core.errors import InputError

_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".conllu", ".md")
# How an earlier export of scores is recognised, by the ending of its name.
_PATTERNS = {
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
    """Turn a model's name into one part of a path."""
    return re.sub(r"[^\w.@-]+", "-", name).strip("-.")[:60] or "model"


def write_files(files: Sequence[File], out: str, data: Container[str]) -> list[Path]:
    """Write a lone file as `out`, unless that is a folder or ends in a slash, and others into it.

    `data` are the checksums of the files that the runs read.
    """
    by_name: dict[str, File] = {}
    for file in files:
        if by_name.setdefault(file.name.casefold(), file) != file:
            raise InputError(
                f"Two evaluations would both be written as {file.name}: "
                "export their runs one at a time, to different folders."
            )
    target, count = Path(out), len(by_name)
    is_folder = target.is_dir() or out.endswith(("/", "\\"))
    is_lone_file = count == 1 and not is_folder
    if not (is_folder or is_lone_file) and (target.exists() or target.suffix.lower() in _SUFFIXES):
        raise InputError(f"This export has {count} files: pass a folder as --out, not {out}.")
    by_path = {target if is_lone_file else target / file.name: file for file in by_name.values()}
    contents = {path: _new_content(path, file, data) for path, file in by_path.items()}
    for path, content in contents.items():
        write_whole(path, [content])
    return list(contents)


def _new_content(path: Path, file: File, data: Container[str]) -> bytes:
    """Refuse to replace all but an export, so a slip in --out costs no README, paper or data."""
    if not (path.is_file() and path.stat().st_size):
        return file.content
    patterns = (pattern for endings, pattern in _PATTERNS.items() if file.name.endswith(endings))
    if file_digest(path) not in data:
        if file.merged:
            return file.merged(path)
        if all(pattern.search(path.read_bytes()) for pattern in patterns):
            return file.content
    raise InputError(f"{path} is not an earlier export: delete it, or choose another --out.")
