"""Pack every item, with every model's answer, for packing.js.

What filters need is unpacked when the page opens, as columns of numbers. Models share prompts, and
prompts share passages, so each column, text and line of a text is stored once. What only an open
item shows lies in batches, of which one is unpacked when it is needed.
"""

import base64
import gzip
import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pagella.report.comparison import item_identity
from pagella.report.formatting import extra_digits
from pagella.report.page.links import READINGS
from pagella.report.page.tasks import TaskResults, TaskRun
from pagella.report.page.terms import Glossary, Term
from pagella.results.items import ScoredItem
from pagella.stats.metric import ACCURACY, ACCURACY_REVIEWED, Metric

_BATCH = 200  # items
_MOST_COUNTS = 8  # that a reader can make anything of; BLEU has ten
# Of an item's extra fields. The page shows these in other ways.
_NOT_LISTED = (
    *("span", "columns", "prompt_number", "pictures", "correct_calibrated", "accuracy"),
    *("accuracy_norm", "accuracy_asked_again", "accuracy_paper_matcher"),
    *("prediction_paper_matcher", "gold_bits_per_byte_counts", "bits_per_byte_counts"),
    *("word_perplexity_counts", "fertility_counts"),
)

Column = Sequence[ScoredItem | None]  # one run's, with None for an item that it was not asked


class _Pool:
    """Numbers each distinct line, text and column, so that it is stored once."""

    def __init__(self) -> None:
        self.lines: dict[str, int] = {}
        self.texts: dict[str, int] = {}
        self.columns: dict[tuple[int | None, ...], int] = {}

    def add_numbers(self, numbers: Iterable[int | None]) -> int:
        return self.columns.setdefault(tuple(numbers), len(self.columns))

    def add_texts(self, texts: Iterable[str | None]) -> int:
        pool = self.texts
        return self.add_numbers(None if t is None else pool.setdefault(t, len(pool)) for t in texts)

    def to_json(self) -> dict[str, Any]:
        lines = self.lines
        texts = [[lines.setdefault(line, len(lines)) for line in t.split("\n")] for t in self.texts]
        return {"lines": list(lines), "texts": texts, "columns": list(self.columns)}


def pack_items(tasks: Sequence[TaskResults], glossary: Glossary) -> dict[str, Any]:
    """Return the packed `index`, and the packed `batches`."""
    pool, packed_tasks, batches = _Pool(), [], list[str]()
    for task in tasks:
        columns = _align(task)
        packed_tasks.append(_task(task, columns, pool) | {"batch": len(batches)})
        for start in range(0, len(columns[0]), _BATCH):
            parts = zip(task.runs, (c[start : start + _BATCH] for c in columns), strict=True)
            batch = [_details(run, items, glossary) for run, items in parts]
            batches.append(pack(list(zip(*batch, strict=True))))
    terms = {anchor: [name, anchor] for anchor, name, _ in glossary.values()}
    terms["options"] = ["options", glossary.define("options").anchor]
    index = {"tasks": packed_tasks, "batchSize": _BATCH, "terms": terms, **pool.to_json()}
    return {"index": pack(index), "batches": batches}


def pack(data: object) -> str:
    """Write compressed JSON in Base64, in which nothing can end the element that holds it."""
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    return base64.b64encode(gzip.compress(text.encode(errors="replace"), 6, mtime=0)).decode()


def _align(task: TaskResults) -> list[Column]:
    """Make a column for each run, in which the same item has the same position."""
    rows: dict[object, list[ScoredItem | None]] = defaultdict(lambda: [None] * len(task.runs))
    for position, run in enumerate(task.runs):
        seen = Counter[object]()  # a file may hold an item twice
        for item in run.result.items:
            identity = item_identity(item), item.gold
            seen[identity] += 1
            rows[identity, seen[identity]][position] = item
    return list(zip(*rows.values(), strict=True))


def _task(task: TaskResults, columns: Sequence[Column], pool: _Pool) -> dict[str, Any]:
    by_item = [list(filter(None, row)) for row in zip(*columns, strict=True)]
    first = [items[0] for items in by_item]

    def slice_value(items: Sequence[ScoredItem], key: str) -> str | None:
        """One run may have been sliced by a column, and another not."""
        return next((str(item.slice[key]) for item in items if key in item.slice), None)

    keys = dict.fromkeys(key for run in task.runs for key in run.slice_columns)
    return {
        "name": task.label,
        "pictures": pool.add_texts(" ".join(item.pictures) or None for item in first),
        "gold": pool.add_texts(_class_name(task.runs[0], item, item.gold) for item in first),
        "slices": [[k, pool.add_texts(slice_value(items, k) for items in by_item)] for k in keys],
        "models": [_run(run, column, pool) for run, column in zip(task.runs, columns, strict=True)],
    }


def _run(run: TaskRun, column: Column, pool: _Pool) -> dict[str, Any]:
    # Without a gold, only a scorer of right and wrong can say which an answer is.
    is_binary = bool(run.result.scores) and run.result.headline.metric.is_binary

    def reading(variant: str) -> list[int]:
        """Pack the answers under one way of deciding them, and whether they are right."""
        metric, names, marks = ACCURACY.with_variant(variant), [], []
        for item in column:
            answer, correct = item.answer_by(metric) if item else (None, None)
            names.append(_class_name(run, item, answer) if item else None)
            is_marked = item and correct is not None and (item.gold or is_binary)
            marks.append(int(bool(correct)) if is_marked else None)
        return [pool.add_texts(names), pool.add_numbers(marks)]

    variants = {variant for item in run.result.items for variant in item.variants}
    if any(item.grade is not None for item in run.result.items):
        variants.add(ACCURACY_REVIEWED.variant)
    readings = {name: reading(variant) for variant, name in READINGS.items() if variant in variants}
    return {
        "name": run.name,
        "run": run.model,
        "row": pool.add_numbers(item.row if item else None for item in column),
        "prompt": pool.add_texts(item.prompt if item else None for item in column),
        "reply": pool.add_texts(item.response if item else None for item in column),
        "flags": pool.add_texts(", ".join(i.flags) if i and i.flags else None for i in column),
        "readings": {"": reading(""), **readings},
    }


def _class_name(run: TaskRun, item: ScoredItem, answer: str | None) -> str | None:
    return answer and run.class_name(answer, item.slice.get("label"))


def _details(run: TaskRun, items: Column, glossary: Glossary) -> Iterator[list[Any] | None]:
    """Yield what each item shows when it is open, in the order in which item.js unpacks it."""
    user_metrics = {s.name: s.metric for s in run.result.scores if s.metric.is_users}
    for item in items:
        if not item:
            yield None
            continue
        fields, options = {}, item.logprobs or {}
        for name, value in item.extra_fields().items():
            if name.endswith("_counts") and isinstance(value, list) and len(value) > _MOST_COUNTS:
                continue
            if value is not None and (term := user_metrics.get(name, name)) not in _NOT_LISTED:
                shown = _class_name(run, item, value) if term == "prediction_calibrated" else value
                fields[glossary.define(term).anchor] = _field_text(term, shown)
        logprobs = [round(value, 3) if math.isfinite(value) else None for value in options.values()]
        yield [list(options), logprobs, item.span, fields]


def _field_text(term: Term, value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name}: {'right' if ok else 'wrong'}" for name, ok in value.items())
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.{2 + extra_digits(term, value) if isinstance(term, Metric) else 2}f}"
    return str(value)
