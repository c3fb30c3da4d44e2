"""A run's records. Each belongs to one request and its model, whichever evaluation asked."""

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
    return Record(key=key, choices=choices_of(request), output=output)


def choices_of(request: Request) -> tuple[str, ...]:
    if isinstance(request, ScoreRequest):
        return request.continuations
    return request.words if isinstance(request, FillRequest) else ()


def keys_of(requests: Mapping[str, Request], backend: Backend) -> dict[str, str]:
    """Compute each request's record key: a checksum of the request and of the model's identity."""

    def key(name: str, request: Request) -> str:
        identity = sorted(
            pair for pair in backend.identity_for(request).items() if pair[1] is not None
        )
        if isinstance(request, GenerateRequest) and not request.decoding.temperature:
            request = replace(request, seed=0)  # it draws nothing
        item = [name] if backend.by_item else []
        return digest(identity, request.verb, non_default_fields(request), *item)[:32]

    return {name: key(name, request) for name, request in requests.items()}


def non_default_fields(value: Any) -> Any:
    """Drop a dataclass's fields that are at their default, so that a new one changes no key."""
    if not is_dataclass(value):
        return value
    parts = ((field, getattr(value, field.name)) for field in fields(value))
    return {f.name: non_default_fields(part) for f, part in parts if part != _default(f)}


def _default(field: Field[Any]) -> Any:
    return field.default if field.default_factory is MISSING else field.default_factory()


def read_records(path: Path, keys: Collection[str], output_type: Any) -> Iterator[Record[Any]]:
    """Read the records with these keys. No other line is parsed, so a sample opens quickly."""

    def has_key(line: bytes) -> bool:
        match = _KEY.search(line, 0, 200)
        return match is not None and match[1].decode(errors="replace") in keys

    return Journal(path).read(Record[output_type], has_key)


def find_records(folder: Path, keys: Collection[str], first: Sequence[str] = ()) -> dict[str, str]:
    """Map each key that the run has to its file. The files named in `first` are tried first."""
    missing, file_by_key = set(keys), dict[str, str]()
    others = sorted(path.name for path in folder.glob("*.*.jsonl"))
    for name in dict.fromkeys([*first, *others]):
        if not missing:
            break
        present = {record.key for record in read_records(folder / name, missing, Output)}
        file_by_key |= dict.fromkeys(present, name)
        missing -= present
    return file_by_key
