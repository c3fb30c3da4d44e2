"""The backend that parses Italian text into dependency trees, with Stanza."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import Any

from pagella.core.cache import cache_folder
from pagella.core.digests import digest, file_digest
from pagella.core.errors import InputError, PagellaError, require_full_install
from pagella.core.requests import Backend, Identity, Parsed, ParseRequest, Request

MAX_WORDS = 1_000  # in one sentence; the dependency parser's memory grows with the square of this
_BATCH = 128
_PROCESSORS = "tokenize,mwt,pos,lemma,depparse"


@dataclass
class Parser(Backend):
    folder: str | None = None  # None: Stanza's official Italian models, downloaded once
    splits: bool = False  # whether a text is split into sentences, or is one sentence
    verbs = frozenset({"parse"})

    def __post_init__(self) -> None:
        require_full_install("stanza", "Parsing, which constraints puts off with --parser none,")

    @cached_property
    def identity(self) -> Identity:
        # A release of Stanza fixes its official files, and checks them whenever it loads them.
        models = "official" if self.folder is None else _checksum(self._directory())
        return {"name": "stanza", "version": version("stanza"), "models": models}

    def download(self) -> None:
        self.prepare()

    def prepare(self) -> None:
        _ = self._pipeline

    def answer(self, requests: Mapping[str, Request]) -> Iterator[tuple[str, Parsed]]:
        keys: dict[str, list[str]] = {}
        for key, request in requests.items():
            assert isinstance(request, ParseRequest)
            # A blank line would split a text even where splitting is off.
            keys.setdefault(" ".join(request.text.split()), []).append(key)
        yield from ((key, Parsed("")) for key in keys.pop("", []))
        texts = list(keys)
        for start in range(0, len(texts), _BATCH):
            batch = texts[start : start + _BATCH]
            for text, conllu in zip(batch, self._parse(batch), strict=True):
                yield from ((key, Parsed(conllu)) for key in keys[text])

    def _parse(self, texts: list[str]) -> list[str]:
        documents = self._pipeline.bulk_process(texts, processors="tokenize,mwt")
        for sentence in chain.from_iterable(document.sentences for document in documents):
            if len(sentence.words) > MAX_WORDS:
                raise InputError(
                    f"The sentence that starts {sentence.text[:40]!r} goes past the limit of "
                    f"{MAX_WORDS:,} words: break it with a full stop or a blank line."
                )
        documents = self._pipeline.bulk_process(documents, processors="pos,lemma,depparse")
        return [f"{document:C}\n\n" if document.sentences else "" for document in documents]

    @cached_property
    def _pipeline(self) -> Any:
        directory = self._directory()
        import stanza

        try:
            return stanza.Pipeline(
                "it",
                dir=str(directory),
                processors=_PROCESSORS,
                tokenize_no_ssplit=not self.splits,
                # Stanza's default asks GitHub for news at every start, which fails offline.
                download_method="reuse_resources" if self.folder is None else None,
                logging_level="ERROR",
            )
        except Exception as error:  # Stanza, torch, pickle and requests each have their own
            reason = f"{type(error).__name__}: {error}".splitlines()[0][:160]
            raise self._load_error(reason) from error

    def _directory(self) -> Path:
        if self.folder is None:
            return cache_folder("stanza", version("stanza"))
        directory = Path(self.folder).expanduser()
        if not (directory / "resources.json").is_file() or not (directory / "it").is_dir():
            raise self._load_error("it should hold resources.json and a folder called it")
        return directory

    def _load_error(self, reason: str) -> PagellaError:
        remedy = (
            "pass --parser FOLDER, where stanza.download('it', FOLDER) has put them, "
            "or run constraints with --parser none and parse later."
        )
        if self.folder is None:
            problem = f"Stanza's Italian models could not be fetched ({reason})"
            return PagellaError(f"{problem}: {remedy}")
        problem = f"{self.folder} has no usable Stanza models for Italian ({reason})"
        return InputError(f"{problem}: {remedy}")


def _checksum(directory: Path) -> str:
    """Hash the Italian models and the index that picks among them, but not their location."""
    index = directory / "resources.json"
    try:
        italian = json.loads(index.read_bytes())["it"]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{index} lists no Italian models: download them again.") from None
    models = sorted((directory / "it").glob("*/*.pt"))
    return digest(italian, [(m.parent.name, m.name, file_digest(m)) for m in models])[:16]
