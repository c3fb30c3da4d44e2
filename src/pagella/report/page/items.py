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
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from pagella.report.comparison import item_identity
from pagella.report.diagnosis import TaskDiagnosis
from pagella.report.formatting import extra_digits, metric_label
from pagella.report.page.diagnosis import ALL_RIGHT, ALL_WRONG, SUSPECT
from pagella.report.page.tasks import TaskResults, TaskRun
from pagella.report.page.terms import Glossary, Term
from pagella.report.questions import ItemText, item_texts
from pagella.results.items import Answer, ScoredItem
from pagella.stats.metric import CALIBRATED, Metric

_BATCH = 200  # parts of items
_MOST_COUNTS = 8  # that a reader can make anything of; BLEU has ten
# Of an item's extra fields. The page shows these in other ways.
_NOT_LISTED = (
    *("span", "turn", "columns", "prompt_number", "pictures", "correct_calibrated", "accuracy"),
    *("accuracy_norm", "accuracy_asked_again", "accuracy_paper_matcher"),
    *("prediction_paper_matcher", "gold_bits_per_byte_counts", "bits_per_byte_counts"),
    *("word_perplexity_counts", "fertility_counts"),
)

# One run's items, in a part for each label, prompt, sample and turn. None where it was not asked.
Column = Sequence[ScoredItem | None]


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


def pack_items(
    tasks: Sequence[TaskResults], diagnoses: Mapping[str, TaskDiagnosis], glossary: Glossary
) -> dict[str, Any]:
    """Return the packed `index`, and the packed `batches`."""
    pool, packed_tasks, batches = _Pool(), [], list[str]()
    for task in tasks:
        numbers, columns = _align(task)
        packed = {"item": pool.add_numbers(numbers), "batch": len(batches)}
        packed |= _questions(task, columns, pool)
        packed |= _findings(task, columns, diagnoses.get(task.label), pool)
        packed_tasks.append(_task(task, columns, pool) | packed)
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


def _align(task: TaskResults) -> tuple[list[int], list[Column]]:
    """Make a column for each run, in which the same part of an item has the same position.

    The number of each part's item is returned too.
    """
    parts: defaultdict[Hashable, dict[Hashable, list[ScoredItem | None]]] = defaultdict(dict)
    for position, run in enumerate(task.runs):
        seen = Counter[Hashable]()  # a file may hold an item twice, and samples are alike
        for items in run.result.by_item:
            seen[key := items[0].key] += 1
            of_item = parts[key, seen[key]]
            for item in items:
                seen[identity := (seen[key], item_identity(item, run.result), item.gold)] += 1
                of_item.setdefault((identity, seen[identity]), [None] * len(task.runs))[
                    position
                ] = item
    numbers = [number for number, of_item in enumerate(parts.values()) for _ in of_item]
    rows = (row for of_item in parts.values() for row in of_item.values())
    return numbers, list(zip(*rows, strict=True))


def _task(task: TaskResults, columns: Sequence[Column], pool: _Pool) -> dict[str, Any]:
    first = [next(filter(None, row)) for row in zip(*columns, strict=True)]
    counts = _counts(task, columns, pool)
    return {
        "name": task.label,
        "pictures": pool.add_texts(" ".join(item.pictures) or None for item in first),
        "gold": pool.add_texts(_class_name(task.runs[0], item, item.gold) for item in first),
        "slices": [[key, pool.add_texts(values)] for key, values in _slices(task, columns).items()],
        "models": [
            _run(run, column, pool) | {"counts": of_run}
            for run, column, of_run in zip(task.runs, columns, counts, strict=True)
        ],
    }


def _slices(task: TaskResults, columns: Sequence[Column]) -> dict[str, list[str | None]]:
    """Give each part its value of every column that any run can slice by."""
    slices = defaultdict[str, list[str | None]](lambda: [None] * len(columns[0]))
    for run, column in zip(task.runs, columns, strict=True):
        categories = run.result.categories or {}
        numbered = [name for name in ("turn", "sample") if getattr(run.result.items[0], name)]
        for key in (*run.slice_columns, *categories, *numbered):
            values = slices[key]
            for position, item in enumerate(column):
                if item and values[position] is None:
                    value = getattr(item, key) if key in numbered else item.slice.get(key)
                    value = categories[key].get(item.row) if key in categories else value
                    values[position] = None if value is None else str(value)
    return slices


def _questions(task: TaskResults, columns: Sequence[Column], pool: _Pool) -> dict[str, int]:
    """Pack what a preview shows. An audit, or a later turn, has only its prompt."""
    texts: list[ItemText | None] = [None] * len(columns[0])
    for run, column in zip(task.runs, columns, strict=True):
        lacking = [(n, i) for n, i in enumerate(column) if i and i.turn < 2 and not texts[n]]
        if lacking and not run.result.audit:
            by_row = item_texts(run.result)
            for position, item in lacking:
                texts[position] = by_row[item.row, run.result.label_of(item)]
    listed = (text.listed_options if text and task.first.kind != "label" else () for text in texts)
    return {
        "question": pool.add_texts(text.question if text else None for text in texts),
        "options": pool.add_texts("\n".join(options) or None for options in listed),
    }


def _findings(
    task: TaskResults, columns: Sequence[Column], diagnosis: TaskDiagnosis | None, pool: _Pool
) -> dict[str, int]:
    """Pack the values of the filter `only`, and each suspect's evidence and place."""
    if not diagnosis:
        nothing = pool.add_numbers(None for _ in columns[0])
        return dict.fromkeys(("only", "evidence", "suspicion"), nothing)
    result, unanimity = diagnosis.sheet.reference.result, diagnosis.unanimity
    column = next(c for run, c in zip(task.runs, columns, strict=True) if run.result is result)
    suspects = diagnosis.suspects.items if diagnosis.suspects else ()
    places = {(s.item.row, result.label_of(s.item)): n for n, s in enumerate(suspects)}
    suspicion = [places.get((i.row, result.label_of(i))) if i else None for i in column]
    tags = dict.fromkeys(unanimity.all_right, ALL_RIGHT) if unanimity else {}
    tags |= dict.fromkeys(unanimity.all_wrong, ALL_WRONG) if unanimity else {}
    only = (
        ", ".join(filter(None, [tags.get(row), None if place is None else SUSPECT]))
        for row, place in zip(_rows(column), suspicion, strict=True)
    )
    return {
        "only": pool.add_texts(words or None for words in only),
        "evidence": pool.add_texts(None if n is None else suspects[n].evidence for n in suspicion),
        "suspicion": pool.add_numbers(suspicion),
    }


def _counts(task: TaskResults, columns: Sequence[Column], pool: _Pool) -> list[list[list[Any]]]:
    """For each run and each metric that pairs are tested on, number the items' distinct counts."""
    tallies = (t for run in task.runs for t in run.result.tallies if not t.metric.on_request)
    tested = {metric_label(t.metric, t.slice): t for t in tallies} if task.runs[1:] else {}
    numbers: dict[tuple[float, ...], int] = {(0,): 0, (1,): 1}  # as a column of right and wrong
    by_run: list[list[list[Any]]] = [[] for _ in task.runs]
    for run, column, packed in zip(task.runs, columns, by_run, strict=True):
        for name, like in tested.items():
            score = run.result.find(like.name, like.slice)
            if score and (tally := run.result.tally_of(score)):
                counts = (numbers.setdefault((*c,), len(numbers)) for c in tally.counts.tolist())
                by_row = dict(zip(run.result.tallied_rows, counts, strict=True))
                packed.append([name, pool.add_numbers(map(by_row.get, _rows(column)))])
    return by_run


def _rows(column: Column) -> list[int]:
    return [item.row if item else -1 for item in column]


def _run(run: TaskRun, column: Column, pool: _Pool) -> dict[str, Any]:
    # Without a gold, only a scorer of right and wrong can say which an answer is.
    is_binary = bool(run.result.scores) and run.result.headline.metric.is_binary

    def reading(metric: Metric | None) -> list[int]:
        """Pack the answers under one way of deciding them, and whether they are right."""
        names, marks = [], []
        for item in column:
            answer, correct = _answer(item, metric)
            names.append(_class_name(run, item, answer) if item else None)
            is_marked = item and correct is not None and (item.gold or is_binary)
            marks.append(int(bool(correct)) if is_marked else None)
        return [pool.add_texts(names), pool.add_numbers(marks)]

    return {
        "name": run.name,
        "run": run.model,
        "row": pool.add_numbers(item.row if item else None for item in column),
        "prompt": pool.add_texts(item.prompt if item else None for item in column),
        "reply": pool.add_texts(item.response if item else None for item in column),
        "flags": pool.add_texts(", ".join(i.flags) if i and i.flags else None for i in column),
        "readings": {name: reading(metric) for name, metric in {"": None, **run.readings}.items()},
    }


def _answer(item: ScoredItem | None, metric: Metric | None) -> Answer:
    if item and metric:
        return item.answer_by(metric)
    return Answer(item.prediction, item.correct) if item else Answer(None, None)


def _class_name(run: TaskRun, item: ScoredItem, answer: str | None) -> str | None:
    return answer and run.class_name(answer, item.slice.get("label"))


def _details(run: TaskRun, items: Column, glossary: Glossary) -> Iterator[list[Any] | None]:
    """Yield what each item shows when it is open, in the order in which item.js unpacks it."""
    user_metrics = {s.name: s.metric for s in run.result.scores if s.metric.is_users}
    for item in items:
        if not item:
            yield None
            continue
        fields, options = {}, item.scores_by("") or {}
        if item.logprobs and len(item.logprobs) > len(options):
            words = (f"{word} {value:z.2f}" for word, value in item.logprobs.items())
            fields[glossary.define("label_words").anchor] = ", ".join(words)
        for name, value in item.extra_fields().items():
            if name.endswith("_counts") and isinstance(value, list) and len(value) > _MOST_COUNTS:
                continue
            if value is not None and (term := user_metrics.get(name, name)) not in _NOT_LISTED:
                shown = _class_name(run, item, value) if term == "prediction_calibrated" else value
                fields[glossary.define(term).anchor] = _field_text(term, shown)
        variants = ["", CALIBRATED] if CALIBRATED in item.variants else [""]
        scores = [list(map(_rounded, (item.scores_by(v) or {}).values())) for v in variants]
        names = [_class_name(run, item, name) for name in options] if item.class_scores else options
        yield [list(names), scores, item.span, fields]


def _rounded(score: float) -> float | None:
    return round(score, 3) if math.isfinite(score) else None


def _field_text(term: Term, value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name}: {'right' if ok else 'wrong'}" for name, ok in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(_field_text(term, member) for member in value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:z.{2 + extra_digits(term, value) if isinstance(term, Metric) else 2}f}"
    return str(value)
