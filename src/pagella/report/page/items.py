"""Every item with every model's answer, packed for packing.js.

What filters need is unpacked when the page opens, as columns of numbers. Models share prompts, and
prompts share passages, so each column, text and line of a text is stored once. What only an open
item shows lies in batches, of which one is unpacked when it is needed.
"""

import base64
import gzip
import json
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pagella.report.page.entries import Entry, Subject
from pagella.report.page.links import READINGS
from pagella.report.page.naming import metric_name
from pagella.report.page.terms import Glossary
from pagella.results.items import ScoredItem
from pagella.stats.metric import ACCURACY_REVIEWED

_BATCH = 200  # items
# Of an item's extra fields. The page shows these in other ways.
_NOT_LISTED = (
    *("span", "columns", "prompt_number", "pictures", "correct_calibrated"),
    *("accuracy", "accuracy_norm", "accuracy_asked_again"),
    *("accuracy_paper_matcher", "prediction_paper_matcher"),
)

Column = Sequence[ScoredItem | None]  # one model's, with None for an item that it was not asked


@dataclass(frozen=True)
class Packed:
    index: str
    batches: Sequence[str]


class _Shelf:
    def __init__(self) -> None:
        self.lines: dict[str, int] = {}
        self.texts: list[list[int]] = []
        self.columns: dict[tuple[int | None, ...], int] = {}
        self._numbers: dict[str, int] = {}

    def text(self, text: str | None) -> int | None:
        if text is None:
            return None
        if (known := self._numbers.get(text)) is None:
            known = self._numbers[text] = len(self.texts)
            lines = self.lines
            self.texts.append([lines.setdefault(line, len(lines)) for line in text.split("\n")])
        return known

    def column(self, numbers: Iterable[int | None]) -> int:
        return self.columns.setdefault(tuple(numbers), len(self.columns))

    def of_texts(self, texts: Iterable[str | None]) -> int:
        return self.column(map(self.text, texts))


def packed_items(subjects: Sequence[Subject], glossary: Glossary) -> Packed:
    shelf, tasks, batches, details = _Shelf(), [], list[str](), set[str]()
    for subject in subjects:
        columns = _aligned(subject)
        tasks.append(_task(subject, columns, shelf) | {"batch": len(batches)})
        for start in range(0, len(columns[0]), _BATCH):
            batch = [
                [each and _particulars(entry, each) for each in own[start : start + _BATCH]]
                for entry, own in zip(subject.entries, columns, strict=True)
            ]
            details.update(name for own in batch for each in own if each for name in each[-1])
            batches.append(packed(list(zip(*batch, strict=True))))
    terms = {name: [metric_name(name), glossary.term(name).anchor] for name in sorted(details)}
    index = {
        "tasks": tasks,
        "batchSize": _BATCH,
        "terms": terms | {name: [name, glossary.term(name).anchor] for name in ("options",)},
        "lines": list(shelf.lines),
        "texts": shelf.texts,
        "columns": list(shelf.columns),
    }
    return Packed(packed(index), batches)


def packed(data: object) -> str:
    """JSON, compressed, in Base64: nothing in it can end the element that holds it."""
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    return base64.b64encode(gzip.compress(text.encode(errors="replace"), 6, mtime=0)).decode()


def _aligned(subject: Subject) -> list[Column]:
    """A column for each entry, in which the same item has the same place."""
    found: list[dict[object, ScoredItem]] = []
    for entry in subject.entries:
        own, seen = dict[object, ScoredItem](), Counter[object]()
        for outcome in entry.result.items:
            same = (
                outcome.key,
                outcome.gold,
                outcome.slice.get("label"),
                outcome.slice.get("prompt"),
            )
            seen[same] += 1  # a file may hold an item twice
            own[same, seen[same]] = outcome
        found.append(own)
    items = dict.fromkeys(item for own in found for item in own)
    return [list(map(own.get, items)) for own in found]


def _task(subject: Subject, columns: Sequence[Column], shelf: _Shelf) -> dict[str, Any]:
    by_item = [list(filter(None, each)) for each in zip(*columns, strict=True)]
    first, entries = [each[0] for each in by_item], subject.entries

    def slice_value(outcomes: Sequence[ScoredItem], key: str) -> str | None:
        """One run may have been sliced by a column, and another not."""
        return next((str(each.slice[key]) for each in outcomes if key in each.slice), None)

    keys = dict.fromkeys(key for entry in entries for key in entry.slice_keys)
    return {
        "name": subject.label,
        "pictures": shelf.of_texts(" ".join(e.pictures) or None for e in first),
        "gold": shelf.of_texts(_named(entries[0], each, each.gold) for each in first),
        "slices": [
            [key, shelf.of_texts(slice_value(each, key) for each in by_item)] for key in keys
        ],
        "models": [_model(*each, shelf) for each in zip(entries, columns, strict=True)],
    }


def _model(entry: Entry, column: Column, shelf: _Shelf) -> dict[str, Any]:
    def reading(ending: str) -> list[int]:
        decided = [_decision(each, ending) if each else (None, None) for each in column]
        answers = (_named(entry, each, own[0]) for each, own in zip(column, decided, strict=True))
        marks = (None if correct is None else int(correct) for _, correct in decided)
        return [shelf.of_texts(answers), shelf.column(marks)]

    known = {variant for item in entry.result.items for variant in item.variants}
    if any(item.grade is not None for item in entry.result.items):
        known.add(ACCURACY_REVIEWED.variant)
    endings = [variant for variant in READINGS if variant in known]
    return {
        "name": entry.name,
        "run": entry.model,
        "row": shelf.column(each.row if each else None for each in column),
        "prompt": shelf.of_texts(each.prompt if each else None for each in column),
        "reply": shelf.of_texts(each.response if each else None for each in column),
        "flags": shelf.of_texts(
            ", ".join(each.flags) if each and each.flags else None for each in column
        ),
        "readings": {"": reading("")} | {READINGS[each]: reading(each) for each in endings},
    }


def _decision(outcome: ScoredItem, ending: str) -> tuple[str | None, bool | None]:
    """The answer under one reading, and whether it is right."""
    if ending == ACCURACY_REVIEWED.variant:
        return outcome.answer_by(ACCURACY_REVIEWED)
    return outcome.variants.get(ending, (outcome.prediction, outcome.correct))


def _named(entry: Entry, outcome: ScoredItem | None, answer: str | None) -> str | None:
    return entry.class_name(answer, outcome.slice.get("label")) if outcome and answer else answer


def _particulars(entry: Entry, outcome: ScoredItem) -> list[Any]:
    """In the order in which item.js unpacks them."""
    options = outcome.logprobs or {}
    details = {
        name: _named(entry, outcome, value) if name == "prediction_calibrated" else _detail(value)
        for name, value in outcome.extra_fields().items()
        if value is not None and name not in _NOT_LISTED
    }
    values = [round(value, 3) if math.isfinite(value) else None for value in options.values()]
    return [list(options), values, outcome.span, details]


def _detail(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name}: {'right' if own else 'wrong'}" for name, own in value.items())
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.2f}" if isinstance(value, float) else str(value)
