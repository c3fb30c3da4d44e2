"""Finding a task's files in what --data names: a file, a folder, an archive or the Hub."""

import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path, PurePath
from typing import Any

from pagella.core import limits
from pagella.core.cache import cache_folder, write_whole
from pagella.core.digests import digest, file_digest
from pagella.core.errors import InputError, MissingDataError, listing
from pagella.data.data_sets import is_data_set, preferred_files, save_dataset
from pagella.data.hub import dataset_files, is_gated
from pagella.data.tables import is_table

ANY_TABLE = "*"
FRAMES = "frames"  # the part of the cache in which data frames and Datasets are saved
_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")


@dataclass(frozen=True)
class Source:
    name: str  # as the user gave it, or where it was downloaded from
    files: tuple[Path, ...]
    subsets: tuple[str, ...] = ()  # of each file, where the subsets have files of their own

    @property
    def folder(self) -> Path:
        """The folder that paths in the cells start from: the working one, for a data frame."""
        parent = self.files[0].parent
        return Path() if parent.parent == cache_folder(FRAMES) else parent

    @property
    def is_gated(self) -> bool | None:
        return is_gated(self.name)

    def checksums(self) -> dict[str, str]:
        folders = [f"{subset}/" for subset in self.subsets] or [""] * len(self.files)
        pairs = zip(folders, self.files, strict=True)
        return {folder + file.name: file_digest(file) for folder, file in pairs}


def data_location(data: Any) -> str | None:
    """Turn a path, an address, a data frame or a `datasets.Dataset` into what --data takes.

    Rows in memory are saved as one file in the cache, and then read as any file is.
    """
    if data is None:
        return None
    if isinstance(data, str | PathLike):
        return str(fspath(data))
    if hasattr(data, "iloc"):
        rows = data.to_json(orient="records", lines=True, date_format="iso", double_precision=15)
        path = cache_folder(FRAMES, digest(rows)[:16], "data-frame.jsonl")
        write_whole(path, [rows.encode()])
        return str(path)
    if not hasattr(data, "save_to_disk"):
        raise InputError(
            f"A {type(data).__name__} cannot be read as data: pass a path, an hf: address, "
            "a pandas data frame or a datasets.Dataset."
        )
    if isinstance(data, dict):
        raise InputError(f"This DatasetDict has the splits {listing(data)}: pass one of them.")
    return str(save_dataset(data, cache_folder(FRAMES)))


def locate(data: str, names: Sequence[str], split: str | None = None) -> Source:
    """Find the files that `data` names. In a folder, the first of `names` that matches wins.

    A folder that is a data set gives its `split`, or else its only one.
    """
    if data.startswith("hf:"):
        return Source(data, dataset_files(data))
    if parts := _several_files(data):
        return Source(data, parts)
    path = unpack(data)
    if path.is_file():
        return Source(data, (path,))
    if Path(names[0]).stem in (ANY_TABLE, path.stem) and is_data_set(path):
        return Source(data, preferred_files(path, split))
    for name in names:
        files = find_files(path, name)
        if name == ANY_TABLE:
            files = list(filter(is_table, files))
        if len({file_digest(file) for file in files}) > 1:
            choices = listing(file.relative_to(path) for file in files)
            raise InputError(f"{data} has several files that fit ({choices}): pass one of them.")
        if files:
            return Source(data, (files[0],))
    wanted = "table" if names[0] == ANY_TABLE else f"file called {names[0]}"
    raise MissingDataError(f"{data} has no {wanted}: pass the file itself.")


def find_files(folder: Path, pattern: str) -> list[Path]:
    """Find files at any depth that match a pattern in any letter case, except hidden ones."""
    return sorted(
        path
        for path in folder.rglob("*")
        if PurePath(str(path.absolute()).lower()).match(pattern.lower())
        and not any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
        and path.is_file()
    )


def _several_files(data: str) -> tuple[Path, ...]:
    """Split `a.en,a.it`, as parallel text is named, if each part is a file."""
    parts = tuple(Path(part.strip()).expanduser() for part in data.split(","))
    return parts if parts[1:] and all(map(Path.is_file, parts)) else ()


def unpack(data: str) -> Path:
    """Unpack an archive into the cache and return that folder. Return any other path as it is."""
    path = next(iter(_several_files(data)), Path(data).expanduser())
    if not path.exists():
        raise InputError(f"{data} does not exist: check the path.")
    if path.is_dir() or not path.name.lower().endswith(_ARCHIVES):
        return path
    limits.enforce(path, path.stat().st_size, limits.ARCHIVE_BYTES, "bytes")
    folder = cache_folder("archives", file_digest(path)[:16])
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            draft = Path(scratch, "contents")
            draft.mkdir()
            _extract(path, draft)
            if not folder.exists():
                shutil.move(draft, folder)
    return folder


def _extract(path: Path, folder: Path) -> None:
    def check(files: int, size: int) -> None:
        limits.enforce(path, files, limits.ARCHIVE_FILES, "files")
        limits.enforce(path, size, limits.ARCHIVE_BYTES, "bytes once unpacked")

    try:
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive:
                members = archive.infolist()
                check(len(members), sum(member.file_size for member in members))
                archive.extractall(folder)
        else:
            with tarfile.open(path) as tar:
                size = 0
                for count, member in enumerate(tar, 1):
                    size += member.size
                    check(count, size)
                tar.extractall(folder, filter="data")
    except (zipfile.BadZipFile, tarfile.TarError, EOFError, RuntimeError) as error:
        raise InputError(
            f"{path} cannot be unpacked ({error}): unpack it yourself and pass the folder."
        ) from None
