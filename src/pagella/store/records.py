"""A run's records. Each belongs to one request and its answerer, whichever evaluation asked."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import MISSING, Field, dataclass, fields, is_dataclass, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

from pagella.core.digests import digest
from pagella.core.requests import (
    Backend,
    FillRequest,
    GenerateRequest,
    Output,
    Request,
    ScoreRequest,
)
from pagella.store.journal import Journal

T = TypeVar("T")
Index = dict[str, dict[str, str]]  # for each file of records, the key of each request's name
_KEY = re.compile(rb'"key": ?"([^"]*)"')


@dataclass(frozen=True, kw_only=True)
class Record(Generic[T]):
    key: str
    choices: tuple[str, ...] = ()  # the continuations or label words that were scored
    output: T


def record_of(key: str, request: Request, output: Any) -> Record[Any]:
    if isinstance(request, ScoreRequest):
        return Record(key=key, choices=request.continuations, output=output)
    words = request.words if isinstance(request, FillRequest) else ()
    return Record(key=key, choices=words, output=output)


def keys_of(requests: Mapping[str, Request], backend: Backend) -> dict[str, str]:
    identity = sorted((name, part) for name, part in backend.identity.items() if part is not None)

    def key(name: str, request: Request) -> str:
        if isinstance(request, GenerateRequest) and not request.decoding.temperature:
            request = replace(request, seed=0)  # it draws nothing
        item = [name] if backend.by_item else []
        return digest(identity, request.verb, non_default_fields(request), *item)[:32]

    return {name: key(name, request) for name, request in requests.items()}


def non_default_fields(value: Any) -> Any:
    """A dataclass without the fields that are at their default, so a new one changes no key."""
    if not is_dataclass(value):
        return value
    own = ((field, getattr(value, field.name)) for field in fields(value))
    return {field.name: non_default_fields(part) for field, part in own if part != _default(field)}


def _default(field: Field[Any]) -> Any:
    return field.default if field.default_factory is MISSING else field.default_factory()


def read_records(path: Path, keys: Collection[str], kind: Any) -> Iterator[Record[Any]]:
    """Only the lines with these keys are parsed, so a small evaluation opens quickly."""

    def is_wanted(line: bytes) -> bool:
        found = _KEY.search(line, 0, 200)
        return found is not None and found[1].decode(errors="replace") in keys

    return Journal(path).read(Record[kind], is_wanted)


def find_records(folder: Path, keys: Collection[str], first: Sequence[str] = ()) -> dict[str, str]:
    """The file that holds each key that the run has. Those called `first` are tried first."""
    missing, found = set(keys), dict[str, str]()
    others = sorted(path.name for path in folder.glob("*.*.jsonl"))
    for name in dict.fromkeys([*first, *others]):
        if not missing:
            break
        here = {record.key for record in read_records(folder / name, missing, Output)}
        found |= dict.fromkeys(here, name)
        missing -= here
    return found
