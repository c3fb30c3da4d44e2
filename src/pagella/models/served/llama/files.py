"""Finding a GGUF model's files, on disk or on the Hub, and reading their header.

The `gguf` package maps the whole file, and so cannot read the start of one that is on the Hub.
"""

import re
import struct
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pagella.core import cache
from pagella.core.digests import digest
from pagella.core.errors import InputError, PagellaError, listing
from pagella.core.requests import Identity
from pagella.data.hub import hub_failures
from pagella.models.checkpoint import ModelFiles

# The types of values, by their numbers: github.com/ggml-org/ggml/blob/master/docs/gguf.md
_NUMBERS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_UINT32, _STRING, _ARRAY, _UINT64 = 4, 8, 9, 10
_MAX_LENGTH = 2**27  # bytes or entries of a value; a damaged length must not fill the memory
# The BPE vocabularies, which llama.cpp splits by the rule that the file names. Gemma 4's has its
# own rule, and SentencePiece and the others need none.
_BPE_MODELS = ("gpt2", "hybriddna", "whitespace")
_HEADER_VERSION = 2  # raised when `_parse_header` comes to find or refuse more
_ON_HUB = re.compile(r"(\w[\w.-]*/\w[\w.-]*):(\w[\w./-]*)")
_PART = re.compile(r"-(\d{5})-of-(\d{5})(?=\.gguf$)")


@dataclass(frozen=True)
class Header:
    window: int
    chat_template: str
    bos_token: str
    eos_token: str
    endings: list[str]  # the other tokens that it lists as ending a reply


def _parse_header(read: Callable[[int], bytes], name: str) -> Header:
    try:
        fields = _read_fields(read)
    except (struct.error, KeyError, ValueError):
        raise InputError(f"{name} is not a GGUF file, or is damaged: download it again.") from None
    family, tokens = fields.get("general.architecture"), fields.get("tokenizer.ggml.tokens")
    window = fields.get(f"{family}.context_length")
    is_causal = fields.get(f"{family}.attention.causal", True) and not str(family).startswith("t5")
    if not (window and tokens and is_causal):
        raise InputError(
            f"{name} does not hold a whole causal language model: pass the model's main file, "
            "not an adapter, a projector or an encoder."
        )
    is_bpe = fields.get("tokenizer.ggml.model") in _BPE_MODELS
    if is_bpe and not fields.get("tokenizer.ggml.pre"):
        raise InputError(
            f"{name} does not name its pre-tokenizer (tokenizer.ggml.pre), so llama.cpp would "
            "split text wrongly and degrade every score: download a newer file, convert the model "
            "again with convert_hf_to_gguf.py, or name it with gguf-new-metadata --pre-tokenizer."
        )

    def token(role: str) -> str:
        number = fields.get(f"tokenizer.ggml.{role}_token_id", -1)
        return str(tokens[number]) if 0 <= number < len(tokens) else ""

    template = fields.get("tokenizer.chat_template", "")
    return Header(window, template, token("bos"), token("eos"), [token("eot"), token("eom")])


def _read_fields(read: Callable[[int], bytes]) -> dict[str, Any]:
    def unpack(layout: str) -> tuple[Any, ...]:
        return struct.unpack(f"<{layout}", read(struct.calcsize(f"<{layout}")))

    def length() -> int:
        if (count := int(value(_UINT64))) > _MAX_LENGTH:
            raise ValueError(count)
        return count

    def value(value_type: int) -> Any:
        if value_type == _STRING:
            return unpack(f"{length()}s")[0].decode(errors="replace")
        if value_type != _ARRAY:
            return unpack(_NUMBERS[value_type])[0]
        entry_type, count = value(_UINT32), length()
        if entry_type in _NUMBERS:
            return unpack(f"{count}{_NUMBERS[entry_type]}")
        return [value(entry_type) for _ in range(count)]

    magic, version, _, count = unpack("4sIQQ")
    if magic != b"GGUF" or version not in (2, 3):
        raise ValueError(magic)
    return {value(_STRING): value(value(_UINT32)) for _ in range(count)}


class Gguf:
    """One GGUF model, which may be split into several parts."""

    def __init__(self, source: ModelFiles, parts: list[str], names: Identity) -> None:
        self._source, self._parts, self.names = source, parts, names
        source.fetch(part for part in parts if part not in source.hub_checksums)
        self._checksums = [source.hub_checksums.get(p) or source.checksum(p) for p in parts]
        self.checksum = self._checksums[0] if len(parts) == 1 else digest(*self._checksums)

    @cached_property
    def header(self) -> Header:
        key = f"header {_HEADER_VERSION} of {self.checksum}"
        return Header(**cache.get_or_compute(key, lambda: asdict(self._read_header())))

    def missing_bytes(self) -> int:
        return sum(self._source.files[part] for part in self._source.absent(self._parts))

    def download(self) -> Path:
        """Download and verify all parts, and return the path of the first."""
        self._source.fetch(self._parts)
        for part, checksum in zip(self._parts, self._checksums, strict=True):
            if self._source.checksum(part) != checksum:
                path = (self._source.folder / part).resolve()
                if self._source.commit:
                    raise PagellaError(f"{path} is damaged: delete it, and run again.")
                raise PagellaError(f"{path} has changed since this command began: run again.")
        return self._source.folder / self._parts[0]

    def _read_header(self) -> Header:
        if not self.missing_bytes():
            with self.download().open("rb") as file:
                return _parse_header(file.read, self.names["name"])
        from huggingface_hub import HfFileSystem

        path = f"{self._source.name}@{self._source.commit}/{self._parts[0]}"
        try:  # as a stream, so that a dry run fetches no weights
            with HfFileSystem().open(path, block_size=0) as stream:
                return _parse_header(stream.read, self.names["name"])
        except hub_failures() as error:
            raise self._source.download_error(error) from error


def names_gguf(name: str) -> bool:
    """Whether `-m` names a GGUF file, on disk or as owner/name:TAG."""
    path = Path(name).expanduser()
    if path.is_file():  # Ollama's have no suffix
        with path.open("rb") as file:
            return file.read(4) == b"GGUF" or path.suffix.lower() == ".gguf"
    # Many repositories' names end in .GGUF, and files' names do not.
    return not path.is_dir() and (path.suffix == ".gguf" or _ON_HUB.fullmatch(name) is not None)


def find_gguf(name: str, revision: str | None) -> Gguf:
    path = Path(name).expanduser()
    if not path.exists() and (match := _ON_HUB.fullmatch(name)):
        return _on_hub(match[1], match[2], revision)
    if revision:
        raise InputError(f"--revision has no effect on the file {name}: leave it out.")
    return _on_disk(path.absolute())


def _on_disk(path: Path) -> Gguf:
    name, parts = _PART.sub("", path.name), _all_parts(path.name)
    source = ModelFiles(name, path.parent, files={})
    if absent := source.absent(parts):
        raise InputError(
            f"There is no file {path.with_name(absent[0])}: check the path, or name a file on the "
            "Hub as in owner/name:Q4_K_M."
        )
    label, origin = name.removesuffix(".gguf"), str(path.parent.resolve() / name)
    return Gguf(source, parts, {"name": name, "label": label, "origin": origin})


def _on_hub(repository: str, tag: str, revision: str | None) -> Gguf:
    source = ModelFiles.on_hub(repository, revision)
    parts = _files_for_tag(repository, source.files, tag)
    suffix = f"@{revision}" if revision and revision != "main" else ""
    name = f"{repository}:{tag if tag.endswith('.gguf') else tag.upper()}{suffix}"
    return Gguf(source, parts, {"name": name, "label": name.partition("/")[2]})


def _files_for_tag(repository: str, files: Iterable[str], tag: str) -> list[str]:
    """Find the parts of the one model whose name ends in the tag, or else has it as a word."""
    names = [name for name in files if name.endswith(".gguf") and "mmproj" not in name.lower()]
    models = {_PART.sub("", name): name for name in names}
    word = rf"(^|[-./]|_(?=[IT]?Q\d|B?F\d)){re.escape(tag.removesuffix('.gguf'))}"
    patterns = [rf"^{re.escape(tag)}$", rf"(?<!-UD){word}\.gguf$", rf"{word}[-./]"]
    for pattern in patterns:
        matches = [model for model in models if re.search(pattern, model, re.IGNORECASE)]
        if len(matches) > 1:
            raise InputError(
                f"{repository} has several files for {tag} ({listing(matches)}): "
                f"name one, as in {repository}:{matches[0]}."
            )
        if matches:
            if missing := set(parts := _all_parts(models[matches[0]])) - set(names):
                raise InputError(f"{repository} lacks {listing(sorted(missing))}: choose another.")
            return parts
    raise InputError(
        f"{repository} has no GGUF file for {tag}: it has {listing(models, 30) or 'none at all'}."
    )


def _all_parts(name: str) -> list[str]:
    if (part := _PART.search(name)) is None:
        return [name]
    return [_PART.sub(f"-{n:05}-of-{part[2]}", name) for n in range(1, int(part[2]) + 1)]
