"""Backends that replay outputs made elsewhere."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import get_args

from pagella.core.digests import digest, file_digest
from pagella.core.requests import Backend, Identity, Output, Request, Verb


@dataclass
class Replay(Backend):
    """The outputs in a file of predictions."""

    path: Path
    outputs: Mapping[str, Output]
    verbs: frozenset[Verb] = frozenset(get_args(Verb))
    by_item = True

    @cached_property
    def identity(self) -> Identity:
        checksum = file_digest(self.path)[:16]
        # Any file may join any run of imported predictions: a system submits one for each task.
        return {"name": self.path.name, "label": self.path.stem, "origin": "", "file": checksum}

    def answer(self, requests: Mapping[str, Request]) -> Iterator[tuple[str, Output]]:
        return ((key, self.outputs[key]) for key in requests)


@dataclass
class LoggedReplay(Backend):
    """A model's outputs as another tool logged them."""

    name: str
    files: Sequence[Path]
    outputs: Mapping[str, Output]
    verbs: frozenset[Verb] = frozenset(get_args(Verb))
    by_item = True

    @cached_property
    def identity(self) -> Identity:
        label = f"{self.name.rstrip('/').rpartition('/')[2]}-lm-eval"
        checksum = digest(list(map(file_digest, self.files)))[:16]
        return {
            "name": self.name,
            "label": label,
            "origin": f"lm-eval {self.name}",
            "lm-eval": checksum,
        }

    def answer(self, requests: Mapping[str, Request]) -> Iterator[tuple[str, Output]]:
        return ((key, self.outputs[key]) for key in requests)
