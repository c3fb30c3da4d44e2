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
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,14})(?:\.\d{1,15})?")  # not 007, which is a code
_DECODER = json.JSONDecoder(strict=False)  # which lets a string hold a line break


class JsonFieldScorer(Scorer):
    metrics = (Metric("json_fields"), Metric("json_valid", is_binary=True))
    always = ("json_valid",)
    note = (
        "json_fields is the share of the gold's fields that the reply's JSON object has right, "
        "apart from letter case and the order of lists. A reply without a valid object has none."
    )

    def check_items(self, dataset: Dataset[Item]) -> Dataset[Item]:
        rows = [item.row for item in dataset.items if not all(map(_fields, item.gold))]
        if len(rows) == len(dataset.items):
            raise InputError(
                f"json_fields needs golds that are JSON objects, and {dataset.source.name} has "
                "none: correct the data, or choose another metric."
            )
        items = [item for item in dataset.items if all(map(_fields, item.gold))]
        warnings = [rows_warning("skipped: its gold is not a JSON object", rows)] if rows else []
        return replace(dataset, items=items, warnings=[*dataset.warnings, *warnings])

    def language_of(self, sample: Sample) -> None:
        """An object's keys are often English, and its values are names."""

    def score(self, sample: Sample) -> ItemScore:
        if (fields := _fields(sample.reply)) is None:
            return ItemScore({"json_fields": 0.0, "json_valid": 0.0}, correct=False)
        golds = [_fields(gold) or {} for gold in sample.golds]
        # A field that is left out says as much as one that is null.
        wrong = [
            [path for path, value in gold.items() if fields.get(path) != value] for gold in golds
        ]
        share, paths = max((1 - len(w) / len(g), w) for w, g in zip(wrong, golds, strict=True))
        details = {"wrong_fields": ", ".join(map(".".join, paths))} if paths else {}
        return ItemScore({"json_fields": share, "json_valid": 1.0}, not paths, details=details)


def _fields(text: str) -> dict[Path, Hashable] | None:
    """Read the object that starts at a text's first brace, with any words or fence around it."""
    try:
        return dict(_leaves(_DECODER.raw_decode(text, text.index("{"))[0]))
    except (ValueError, RecursionError):
        return None


def _leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Hashable]]:
    if isinstance(value, dict) and (value or not path):
        for key, part in value.items():
            yield from _leaves(part, (*path, _folded(key)))
    else:
        yield path, _comparable(value)


def _comparable(value: Any) -> Hashable:
    match value:
        case bool():  # which would equal 1 or 0
            return str(value).lower()
        case str():
            return float(value) if _NUMBER.fullmatch(value.strip()) else _folded(value)
        case list():
            return frozenset(Counter(map(_comparable, value)).items())
        case dict():
            return frozenset(_leaves(value))
    number: Hashable = value
    return number


def _folded(text: str) -> str:
    return " ".join(normalise(storable(text)).casefold().split())
