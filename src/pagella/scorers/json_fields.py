"""Extraction as JSON: the share of the gold's fields that a reply's object has right."""

import json
import re
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Any

from pagella.core.errors import InputError, rows_warning
from pagella.data.dataset import Dataset
from pagella.data.text import normalise, storable
from pagella.results.items import ItemScore
from pagella.scorers.base import Sample, Scorer
from pagella.stats.metric import Metric
from pagella.task.items import Item

Path = tuple[str, ...]  # the keys that lead to a field
Object = dict[str, Any]
# Not 007, which is a code, nor 1.250, whose dot may group thousands.
_NUMBER = re.compile(r"-?(?![1-9]\d{0,2}\.\d{3}\Z)(?:0|[1-9]\d{0,14})(?:\.\d{1,15})?")
_MAX_DEPTH = 100
_DECODER = json.JSONDecoder(strict=False)  # which lets a string hold a line break


class JsonFieldScorer(Scorer):
    metrics = (Metric("json_fields"), Metric("json_valid", is_binary=True))
    always = ("json_valid",)
    note = (
        "json_fields is the share of the gold's fields that the reply's JSON object has right, "
        "apart from letter case and the order of lists. A reply without a valid object has none."
    )

    def check_items(self, dataset: Dataset[Item]) -> Dataset[Item]:
        rows = [item.row for item in dataset.items if not all(map(_object_in, item.gold))]
        if len(rows) == len(dataset.items):
            raise InputError(
                f"json_fields needs golds that are JSON objects, and {dataset.source.name} has "
                "none: correct the data, or choose another metric."
            )
        skipped = set(rows)
        items = [item for item in dataset.items if item.row not in skipped]
        warnings = [rows_warning("skipped: its gold is not a JSON object", rows)] if rows else []
        return replace(dataset, items=items, warnings=[*dataset.warnings, *warnings])

    def language_of(self, sample: Sample) -> None:
        """An object's keys are often English, and its values are names."""

    def score(self, sample: Sample) -> ItemScore:
        # The object may have been opened for the model, unless a chat API wrote it all again.
        start = self.options.cue or sample.question.reply
        if (reply := _object_in(start + sample.reply)) is None and start:
            reply = _object_in(sample.reply)
        if reply is None:
            return ItemScore({"json_fields": 0.0, "json_valid": 0.0}, correct=False)
        share, wrong = max(_compare(reply, _object_in(gold) or {}) for gold in sample.golds)
        details = {"wrong_fields": ", ".join(map(".".join, wrong))} if wrong else {}
        return ItemScore({"json_fields": share, "json_valid": 1.0}, not wrong, details=details)


def _object_in(text: str) -> Object | None:
    """Read the object that starts at a text's first brace, with any words or fence around it."""
    try:
        found: Object = _normalised(_DECODER.raw_decode(text, text.index("{"))[0])
    except (ValueError, RecursionError):
        return None
    return found


def _normalised(value: Any, depth: int = 0) -> Any:
    if depth > _MAX_DEPTH:
        raise RecursionError
    match value:
        case bool():  # which would equal 1 or 0
            return str(value).lower()
        case str():
            return float(value) if _NUMBER.fullmatch(value.strip()) else _folded(value)
        case list():
            return [_normalised(part, depth + 1) for part in value]
        case dict():
            return {_folded(key): _normalised(part, depth + 1) for key, part in value.items()}
    return value


def _compare(reply: Object, gold: Object) -> tuple[float, list[Path]]:
    """Return the share of the gold's fields that are right, and the wrong ones."""
    fields = dict(_check_fields(reply, gold))
    wrong = [path for path, is_right in fields.items() if not is_right]
    return 1 - len(wrong) / len(fields), wrong


def _check_fields(reply: Any, gold: Any, path: Path = ()) -> Iterator[tuple[Path, bool]]:
    if isinstance(gold, dict) and gold:
        for key, part in gold.items():
            given = reply.get(key) if isinstance(reply, dict) else None
            yield from _check_fields(given, part, (*path, key))
    else:
        keys = set(_keys_in(gold))
        yield path, _comparable(reply, keys) == _comparable(gold, keys)


def _keys_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    for part in value if isinstance(value, list) else ():
        yield from _keys_in(part)


def _comparable(value: Any, keys: set[str]) -> Hashable:
    """Drop the order of lists, the fields that are null, and those that the gold has no key for."""
    if isinstance(value, list):
        return "list", frozenset(Counter(_comparable(part, keys) for part in value).items())
    if isinstance(value, dict):
        fields = ((key, part) for key, part in value.items() if key in keys and part is not None)
        return frozenset((key, _comparable(part, keys)) for key, part in fields)
    plain: Hashable = value
    return plain


def _folded(text: str) -> str:
    return " ".join(normalise(storable(text)).casefold().split())
