"""The wording audit: the task with each of several wordings as one of its prompts."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import comb
from pathlib import Path

from pagella.core import limits
from pagella.core.errors import InputError, listing
from pagella.core.options import Options
from pagella.core.requests import Capabilities
from pagella.core.task import Task, TaskPrompt, Wording
from pagella.data.dataset import Dataset
from pagella.data.tables import Row, RowError, Table, cell_text, read_table
from pagella.results.items import ScoredItem
from pagella.results.prompts import estimate_of, merged_warnings, side_by_side, spread
from pagella.results.result import Result
from pagella.scorers import scorer_for
from pagella.stats.intervals import proportion
from pagella.stats.metric import ACCURACY_NORM, CALIBRATED, Metric
from pagella.stats.scores import Score
from pagella.store.evaluation import Evaluation
from pagella.task.items import Item
from pagella.task.labels import labels_of
from pagella.task.plan import Plan, plan_requests
from pagella.task.read import Data
from pagella.task.read import read as read_task
from pagella.task.rewording import reword_task

_NAME, _TEMPLATE, _WORDS = ("name", "nome"), ("template", "prompt"), ("words", "label", "parole")
_MOST_WORDINGS = 100
_NOTES = (
    "The score to quote is the mean, with its range: the best wording was picked on the test "
    "items, so its score is too high. The interval covers the choice of items, not of wordings.",
    "wording_disagreement is the share of items on which not all wordings give one answer, and "
    "wording_pair_disagreement the share on which two wordings differ, on average.",
)


def read(task: Task, data: Data, options: Options) -> Dataset[Item]:
    if isinstance(options.wordings, tuple):
        raise InputError("--wordings takes a file: save them as CSV or JSON, and pass its path.")
    wordings = _list_wordings(task, options)
    if wordings and all(wording.template for wording in wordings):
        options.refuse(["template"], "when every wording has its own template")
    if wordings and all(wording.words for wording in wordings):
        options.refuse(["label"], "when every wording has its own words")
    if task.kind != "label" and any(wording.words for wording in wordings):
        raise InputError(f"{task.name} has no label words: take them out of {options.wordings}.")
    # The task's own prompt says which cells are read, and the first wording which classes.
    first = _with_wordings(task, wordings).prompts[0].labels
    reading = task.changed(prompts=[p.model_copy(update={"labels": first}) for p in task.prompts])
    dataset = read_task(reading, data, options)
    if not dataset.items[0].gold:
        raise InputError(
            f"{dataset.source.name} has no gold to score the wordings on: "
            "name its column with --column label=NAME."
        )
    return dataset


def plan(task: Task, dataset: Dataset[Item], options: Options, model: Capabilities) -> Plan:
    wordings = _list_wordings(task, options)
    planned = plan_requests(_with_wordings(task, wordings), dataset, options, model)
    return replace(planned, task=task, options=planned.options.changed(wordings=wordings or None))


def result(evaluation: Evaluation) -> Result:
    task = _with_wordings(evaluation.task, _list_wordings(evaluation.task, evaluation.options))
    mean, by_number = scorer_for(task, evaluation.options).results_by_prompt(evaluation)
    results = {
        prompt.name or str(prompt.number): by_number[prompt.number] for prompt in task.prompts
    }
    headline = mean.headline.name.removesuffix("_calibrated")
    tallies = [t for t in mean.tallies if t.name.removesuffix("_calibrated") == headline]
    compared = [(tally.name, tally.slice) for tally in tallies]
    means = [score for score in mean.scores if (score.name, score.slice) in compared]

    scores = [replace(score, metric=_prefixed(score.metric, "wording_mean")) for score in means]
    for score in means:
        for name, estimate in spread(score, list(results.values())).items():
            metric = score.metric.spread(f"wording_{name}_{score.name}")
            scores.append(Score(metric, estimate, score.slice))
    scores += _disagreement(list(zip(*(result.items for result in results.values()), strict=True)))
    for score in means:
        for name, result in results.items():
            metric, slice_ = _prefixed(score.metric, "wording"), {**score.slice, "wording": name}
            scores.append(Score(metric, estimate_of(score, result), slice_))
    return replace(
        mean,
        scores=scores,
        items=[replace(i, key=f"{i.key}/{name}") for name, i in side_by_side("wording", results)],
        references=[
            replace(reference, metric=f"wording_mean_{reference.metric}")
            for reference in mean.references
            if (reference.metric, reference.slice) in compared
        ],
        warnings=merged_warnings("wording", results),
        notes=_NOTES,
        tallies=[replace(t, metric=_prefixed(t.metric, "wording_mean")) for t in tallies],
    )


def _prefixed(metric: Metric, prefix: str) -> Metric:
    base = metric.variant_of and f"{prefix}_{metric.variant_of}"
    return replace(metric, name=f"{prefix}_{metric.name}", variant_of=base, is_binary=False)


def _list_wordings(task: Task, options: Options) -> tuple[Wording, ...]:
    """List the wordings to try. There are none where the task's prompts are the wordings."""
    if isinstance(options.wordings, str):
        return tuple(read_wordings(Path(options.wordings).expanduser()))
    if options.wordings or len(task.prompts) > 1:
        return options.wordings or ()
    if not task.wordings:
        raise InputError(
            f"{task.name} has one prompt and no other wording: list yours with --wordings FILE."
        )
    return Wording(name="default"), *task.wordings


def _with_wordings(task: Task, wordings: Sequence[Wording]) -> Task:
    if not wordings:
        return task
    if len(task.prompts) > 1:
        raise InputError(
            f"{task.name} has several prompts: pick the one to reword with --prompt N."
        )
    prompts: list[TaskPrompt] = []
    for number, wording in enumerate(wordings, 1):
        try:
            [prompt] = reword_task(task, wording.template or None, wording.words).prompts
        except InputError as error:
            raise InputError(f"In the wording {wording.name!r}: {error}") from None
        prompts.append(prompt.model_copy(update={"name": wording.name, "number": number}))
    if task.kind == "label":
        classes = [sorted(labels_of(task, prompt)[0].classes) for prompt in prompts]
        for prompt, names in zip(prompts, classes, strict=True):
            if names != classes[0]:
                raise InputError(
                    f"The wording {prompt.name!r} has the classes {listing(names) or '(none)'}, "
                    f"and the first has {listing(classes[0]) or 'none'}: give them all the same."
                )
    return task.changed(prompts=tuple(prompts))


def _disagreement(by_item: Sequence[Sequence[ScoredItem]]) -> Iterator[Score]:
    groups = [items[0].group for items in by_item]
    answers: dict[str, list[Sequence[object]]] = {"": [list(map(_answer, i)) for i in by_item]}
    if CALIBRATED in by_item[0][0].variants:
        answers["_calibrated"] = [
            [i.variants[CALIBRATED].prediction for i in items] for items in by_item
        ]
    for suffix, by_wording in answers.items():
        shares = list(map(_differing_pairs, by_wording))
        for name, marks in ("", [float(share > 0) for share in shares]), ("_pair", shares):
            metric = Metric(f"wording{name}_disagreement{suffix}", lower_is_better=True)
            yield Score(metric, proportion(marks, groups))


def _differing_pairs(answers: Sequence[object]) -> float:
    return 1 - sum(comb(times, 2) for times in Counter(answers).values()) / comb(len(answers), 2)


def _answer(item: ScoredItem) -> object:
    """Give a choice by its position, since one prompt may call A what another spells out."""
    if item.logprobs and item.prediction and ACCURACY_NORM.variant in item.variants:
        return list(item.logprobs).index(item.prediction)
    return item.prediction


def read_wordings(path: Path) -> list[Wording]:
    """Read a user's wordings. No row is skipped, since the rest would pass for them all."""
    table = read_table(path, [*_NAME, *_TEMPLATE, *_WORDS])
    if not table.find(*_WORDS):
        table.require(*_TEMPLATE, remedy="give it a column template, a column words, or both")
    limits.enforce(path, len(table.rows), _MOST_WORDINGS, "wordings")
    wordings = [_read_row(table, row) for row in table.rows]
    _check_distinct(path, wordings)
    return wordings


def _read_row(table: Table, row: Row) -> Wording:
    try:
        cell = row.cell(table.find(*_WORDS))
        parts = cell if isinstance(cell, list) else re.split("[;\n]", cell_text(cell, "words"))
        words = (cell_text(part, "words").strip() for part in parts)
        return Wording(
            name=row.text(table.find(*_NAME)) or str(row.number),
            template=row.text(table.find(*_TEMPLATE)).replace("\\n", "\n"),
            words=tuple(filter(None, words)),
        )
    except RowError as error:
        raise InputError(f"Row {row.number} of {table.path} cannot be read: {error}.") from None


def _check_distinct(path: Path, wordings: Sequence[Wording]) -> None:
    if len(wordings) < 2:
        raise InputError(f"{path} has one wording, and nothing to compare it with: add a row.")
    [(name, uses)] = Counter(wording.name for wording in wordings).most_common(1)
    if uses > 1:
        raise InputError(f"{path} has two wordings called {name!r}: rename one.")
    first_rows: dict[object, int] = {}
    for row, wording in enumerate(wordings, 1):
        first = first_rows.setdefault((wording.template, frozenset(wording.words)), row)
        if first != row:
            raise InputError(f"Rows {first} and {row} of {path} are one wording: remove either.")
