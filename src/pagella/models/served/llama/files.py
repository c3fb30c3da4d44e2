"""A GGUF model's files, on disk or on the Hub, known without loading them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path

from pagella.core import cache
from pagella.core.digests import digest, file_digest
from pagella.core.errors import InputError, PagellaError, listing
from pagella.core.requests import Identity
from pagella.data.hub import TIMEOUT, hub_error, hub_failures
from pagella.models.checkpoint import file_state
from pagella.models.served.llama.header import HEADER_VERSION, Header, read_header

_ON_HUB = re.compile(r"(\w[\w.-]*/\w[\w.-]*):(\w[\w./-]*)")
_PART = re.compile(r"-(\d{5})-of-(\d{5})(?=\.gguf$)")


def names_gguf(name: str) -> bool:
    path = Path(name).expanduser()
    if path.is_file():  # Ollama's have no suffix
        with path.open("rb") as file:
            return file.read(4) == b"GGUF" or path.suffix.lower() == ".gguf"
    # Many repositories' names end in .GGUF, and files' names do not.
    return not path.is_dir() and (path.suffix == ".gguf" or _ON_HUB.fullmatch(name) is not None)


def find_gguf(name: str, revision: str | None) -> "Gguf":
    path = Path(name).expanduser()
    if not path.exists() and (found := _ON_HUB.fullmatch(name)):
        return OnHub(found[1], found[2], revision)
    if revision:
        raise InputError(f"--revision has no effect on the file {name}: leave it out.")
    return OnDisk(path.absolute())


class Gguf:
    names: Identity
    checksums: Sequence[str]  # the SHA-256 of each part

    @property
    def checksum(self) -> str:
        return self.checksums[0] if len(self.checksums) == 1 else digest(*self.checksums)

    @cached_property
    def header(self) -> Header:
        question = f"header {HEADER_VERSION} of {self.checksum}"
        if cache.get(question) is None:
            cache.put(question, asdict(self._read_header()))
        return Header(**cache.get(question))

    def missing_bytes(self) -> int:
        return 0

    def download(self) -> Path:
        """The first part, with the others beside it."""
        raise NotImplementedError

    def _read_header(self) -> Header:
        with self.download().open("rb") as file:
            return read_header(file.read, self.names["name"])


class OnDisk(Gguf):
    def __init__(self, path: Path) -> None:
        self._paths = [path.with_name(name) for name in _parts(path.name)]
        if missing := [each for each in self._paths if not each.is_file()]:
            raise InputError(
                f"There is no file {missing[0]}: check the path, or name a file on the Hub as in "
                "owner/name:Q4_K_M."
            )
        name = _PART.sub("", path.name)
        origin = self._paths[0].parent.resolve() / name
        self.names = {"name": name, "label": name.removesuffix(".gguf"), "origin": str(origin)}
        self.checksums = list(map(_checksum, self._paths))

    def download(self) -> Path:
        if list(map(_checksum, self._paths)) != self.checksums:
            raise PagellaError(f"{self._paths[0]} has changed since this command began: run again.")
        return self._paths[0]


class OnHub(Gguf):
    def __init__(self, repository: str, tag: str, revision: str | None) -> None:
        self._repository, self._what = repository, f"the model {repository}:{tag}"
        self._commit, files = self._listed(revision)
        self._files = {name: files[name] for name in _tagged(repository, files, tag)}
        at = f"@{revision}" if revision and revision != "main" else ""
        name = f"{repository}:{tag if tag.endswith('.gguf') else tag.upper()}{at}"
        self.names = {"name": name, "label": name.partition("/")[2]}
        self.checksums = [
            stated or _checksum(self._fetched(name)) for name, (_, stated) in self._files.items()
        ]

    def missing_bytes(self) -> int:
        return sum(size for name, (size, _) in self._files.items() if not self._cached(name))

    def download(self) -> Path:
        paths = list(map(self._fetched, self._files))
        for path, checksum in zip(paths, self.checksums, strict=True):
            if _checksum(path) != checksum:
                raise PagellaError(f"{path.resolve()} is damaged: delete it, and run again.")
        return paths[0]

    def _listed(self, revision: str | None) -> tuple[str, dict[str, tuple[int, str | None]]]:
        """The commit, and each GGUF file's size and checksum."""
        from huggingface_hub import HfApi

        question = f"GGUF files of {self._repository}@{revision or 'main'}"
        try:
            info = HfApi().model_info(
                self._repository, revision=revision, files_metadata=True, timeout=TIMEOUT
            )
        except hub_failures() as error:
            if cache.get(question) is None:
                raise hub_error(self._what, error) from error
        else:
            files = {
                file.rfilename: [file.size or 0, file.lfs.sha256 if file.lfs else None]
                for file in info.siblings or ()
                if file.rfilename.endswith(".gguf")
            }
            cache.put(question, [info.sha, files])
        commit, listed = cache.get(question)
        return commit, listed

    def _cached(self, name: str) -> Path | None:
        from huggingface_hub import try_to_load_from_cache

        found = try_to_load_from_cache(self._repository, name, revision=self._commit)
        return Path(found) if isinstance(found, str) else None

    def _fetched(self, name: str) -> Path:
        from huggingface_hub import hf_hub_download

        try:
            return self._cached(name) or Path(
                hf_hub_download(self._repository, name, revision=self._commit)
            )
        except hub_failures() as error:
            raise hub_error(self._what, error) from error

    def _read_header(self) -> Header:
        """A dry run fetches no weights: the download ends where the header does."""
        from huggingface_hub import get_session, hf_hub_url, hf_raise_for_status, utils

        if not self.missing_bytes():
            return super()._read_header()
        url = hf_hub_url(self._repository, next(iter(self._files)), revision=self._commit)
        headers = utils.build_hf_headers()  # type: ignore[attr-defined]
        try:
            with get_session().stream(
                "GET", url, headers=headers, follow_redirects=True, timeout=TIMEOUT
            ) as response:
                hf_raise_for_status(response)
                return read_header(_Stream(response.iter_bytes()).read, self.names["name"])
        except hub_failures() as error:
            raise hub_error(self._what, error) from error


class _Stream:
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._held = chunks, bytearray()

    def read(self, count: int) -> bytes:
        while len(self._held) < count and (chunk := next(self._chunks, None)) is not None:
            self._held += chunk
        taken = bytes(self._held[:count])
        del self._held[:count]
        return taken


def _tagged(repository: str, files: Iterable[str], tag: str) -> list[str]:
    """The parts of the one model whose name ends in the tag, or else has it as a word."""
    names = [name for name in files if "mmproj" not in name.lower()]
    models = {_PART.sub("", name): name for name in names}
    word = rf"(^|[-./]|_(?=[IT]?Q\d|B?F\d)){re.escape(tag.removesuffix('.gguf'))}"
    patterns = [rf"^{re.escape(tag)}$", rf"(?<!-UD){word}\.gguf$", rf"{word}[-./]"]
    for pattern in patterns:
        found = [model for model in models if re.search(pattern, model, re.IGNORECASE)]
        if len(found) > 1:
            raise InputError(
                f"{repository} has several files for {tag} ({listing(found)}): "
                f"name one, as in {repository}:{found[0]}."
            )
        if found:
            if missing := set(parts := _parts(models[found[0]])) - set(names):
                raise InputError(f"{repository} lacks {listing(sorted(missing))}: choose another.")
            return parts
    raise InputError(
        f"{repository} has no GGUF file for {tag}: it has {listing(models, 30) or 'none at all'}."
    )


def _parts(name: str) -> list[str]:
    if (part := _PART.search(name)) is None:
        return [name]
    return [_PART.sub(f"-{n:05}-of-{part[2]}", name) for n in range(1, int(part[2]) + 1)]


def _checksum(path: Path) -> str:
    """Reading every weight takes a while, so it is done again only when the file has changed."""
    question = f"checksum of {digest(str(path), file_state(path))}"
    if cache.get(question) is None:
        cache.put(question, file_digest(path))
    return str(cache.get(question))
