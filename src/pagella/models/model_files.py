"""A model's files, in a folder or on the Hub: listing, downloading and checksums."""

import glob
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from pagella.core import cache
from pagella.core.digests import digest, file_digest
from pagella.core.errors import PagellaError
from pagella.data.hub import TIMEOUT, hub_error, hub_failures


@dataclass(frozen=True)
class ModelFiles:
    name: str
    folder: Path
    files: Mapping[str, int]  # sizes in bytes, whether or not they are downloaded yet
    commit: str | None = None  # on the Hub
    hub_checksums: Mapping[str, str] = field(default_factory=dict)  # of the large files
    listing_error: Exception | None = None  # why the cache stands in for the Hub

    @classmethod
    def on_hub(cls, name: str, revision: str | None) -> Self:
        """List a repository's files. If the Hub fails, use what was listed or downloaded before."""
        from huggingface_hub import constants, model_info, resolve_revision
        from huggingface_hub.errors import RevisionResolutionError

        failures: tuple[type[Exception], ...] = *hub_failures(), ValueError, RevisionResolutionError
        listing_error = None
        try:
            info = model_info(name, revision=revision, files_metadata=True, timeout=TIMEOUT)
        except failures as error:
            listing_error = error
        else:
            files = info.siblings or []
            cache.put(f"{name}@{info.sha}", {file.rfilename: file.size or 0 for file in files})
            checksums = {file.rfilename: file.lfs.sha256 for file in files if file.lfs}
            cache.put(f"checksums of {name}@{info.sha}", checksums)
        try:  # online, this also notes the branch's commit for offline runs
            offline = listing_error is not None
            commit = resolve_revision(name, revision=revision, local_files_only=offline).resolved
        except failures as error:
            raise hub_error(f"the model {name}", listing_error or error) from error
        repository = Path(constants.HF_HUB_CACHE, "models--" + name.replace("/", "--"))
        folder = repository.resolve() / "snapshots" / commit
        # A download that stopped short of the chat template, say, must not pass for the model.
        if not (sizes := cache.get(f"{name}@{commit}") or file_sizes(folder)) and listing_error:
            raise hub_error(f"the model {name}", listing_error) from listing_error
        checksums = cache.get(f"checksums of {name}@{commit}") or {}
        return cls(name, folder, sizes, commit, checksums, listing_error)

    def absent(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if not (self.folder / name).exists()]

    def fetch(self, names: Iterable[str]) -> None:
        """Download those of the files that are not in the folder yet."""
        if not self.commit or not (absent := self.absent(names)):
            return
        from huggingface_hub import snapshot_download

        if self.listing_error:
            raise self.download_error(self.listing_error)
        try:
            patterns = list(map(glob.escape, absent))
            snapshot_download(self.name, revision=self.commit, allow_patterns=patterns)
        except hub_failures() as error:
            raise self.download_error(error) from error
        if self.absent(absent):  # without a network, the library settles for what the cache has
            raise self.download_error(ConnectionError())

    def download_error(self, cause: Exception) -> PagellaError:
        part = "all of " if self.folder.exists() else ""
        return hub_error(f"{part}the model {self.name}", cause)

    def checksum(self, name: str) -> str:
        """Compute a file's SHA-256. Weights are large, so it is cached until the file changes."""
        path = self.folder / name
        stat = path.stat()
        state = stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
        key = f"checksum of {digest(str(path), state)}"
        return str(cache.get_or_compute(key, lambda: file_digest(path)))


def file_sizes(folder: Path) -> dict[str, int]:
    return {path.name: path.stat().st_size for path in folder.glob("*") if path.is_file()}
