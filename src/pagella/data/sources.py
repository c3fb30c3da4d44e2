"""Finding a task's files in what --data names: a file, a folder, an archive or the Hub."""

import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from pagella.core import limits
from pagella.core.cache import cache_folder
from pagella.core.digests import file_digest
from pagella.core.errors import InputError, MissingDataError, listing
from pagella.data.hub import dataset_files
from pagella.data.tables import TABLE_SUFFIXES

ANY_TABLE = "*"
FRAMES = "frames"  # the part of the cache in which data frames are saved
_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")


@dataclass(frozen=True)
class Source:
    name: str  # as the user gave it, or where it was downloaded from
    files: tuple[Path, ...]
    subsets: tuple[str, ...] = ()  # of each file, where the subsets have files of their own

    @property
    def folder(self) -> Path:
        """Where the paths in its cells start. A data frame's file only stands in for it."""
        beside = self.files[0].parent
        return Path() if beside.parent == cache_folder(FRAMES) else beside

    def checksums(self) -> dict[str, str]:
        folders = [f"{subset}/" for subset in self.subsets] or [""] * len(self.files)
        named = zip(folders, self.files, strict=True)
        return {folder + file.name: file_digest(file) for folder, file in named}


def locate(data: str, names: Sequence[str]) -> Source:
    """The file that `data` is, or the one in it that has the first found of these names."""
    if data.startswith("hf:"):
        return Source(data, dataset_files(data))
    place = unpacked(data)
    if place.is_file():
        return Source(data, (place,))
    for name in names:
        found = find_files(place, name)
        if name == ANY_TABLE:
            found = [file for file in found if file.suffix.lower() in TABLE_SUFFIXES]
        if len({file_digest(file) for file in found}) > 1:
            choices = listing(file.relative_to(place) for file in found)
            raise InputError(f"{data} has several files that fit ({choices}): pass one of them.")
        if found:
            return Source(data, (found[0],))
    wanted = "table" if names[0] == ANY_TABLE else f"file called {names[0]}"
    raise MissingDataError(f"{data} has no {wanted}: pass the file itself.")


def find_files(folder: Path, pattern: str) -> list[Path]:
    """Files at any depth whose path ends as the pattern does, in any case, but no hidden ones."""
    return sorted(
        path
        for path in folder.rglob("*")
        if PurePath(str(path.absolute()).lower()).match(pattern.lower())
        and not any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
        and path.is_file()
    )


def unpacked(data: str) -> Path:
    """The file or folder itself, or a folder in the cache with the archive's contents."""
    path = Path(data).expanduser()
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
