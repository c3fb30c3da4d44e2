"""From the values that lm-eval gave each row, to marks that give its figures and their intervals.

An aggregation is any Python function of a list. To resample it later without its code, it is
recognised among `AGGREGATIONS`, or else each row's influence on it is measured by the jackknife.
"""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from math import isfinite
from statistics import fmean
from time import perf_counter
from typing import Any

import numpy as np

from pagella.benchmarks.lm_eval.suite import Group, Subtask, Suite, as_json
from pagella.core.digests import digest, without_addresses
from pagella.core.errors import InputError
from pagella.scorers.lm_eval.aggregations import (
    AGGREGATIONS,
    JACKKNIFE,
    agrees,
    is_class_pair,
    pseudo_values,
)
from pagella.store.marks import Figure, GroupMarks, LmEvalMarks, SubtaskMarks

Aggregate = Callable[[list[Any]], Any]
Key = tuple[str, str]  # lm-eval's names of a metric and of a filter

_NAMES = {"acc": "accuracy", "acc_norm": "accuracy_norm"}
_RESERVED = ("cut_off", "reviewed", "agreement", "accuracy_reviewed", "gold_probability")
# lm-eval's metrics whose aggregation is neither named so nor the mean.
_DEFAULTS = {"word_perplexity": "weighted_perplexity", "byte_perplexity": "weighted_perplexity"}
_DEFAULTS |= {"mcc": "matthews_corrcoef"}
_LOWER_IS_BETTER = re.compile(r"perplexity|bits_per|brier|^ter$")  # where a task does not say
_JACKKNIFE_SECONDS = 60
_MISSING = object()
_NUMBERS: Any = (int, float, np.number)


@dataclass(frozen=True)
class Marked:
    """What lm-eval made of one subtask's outputs."""

    values: Mapping[str, Sequence[Mapping[str, Any]]]  # by filter, each row's by metric
    answers: Sequence[Any]  # each row's output, as the first filter left it
    figures: Mapping[str, Any]  # by "metric,filter"
    higher_is_better: Mapping[str, Any]
    functions: Mapping[str, Aggregate] = field(default_factory=dict)  # logs have none


@dataclass(frozen=True)
class GroupFigures:
    figures: Mapping[str, Any]  # by "metric,filter"
    unweighted: Collection[str] = ()  # metrics known to weigh all subtasks alike


def marks_of(
    suite: Suite, marked: Sequence[Marked], groups: Mapping[str, GroupFigures], version: str
) -> LmEvalMarks:
    """Build the marks to store. `marked` has an entry for each subtask."""
    pairs = list(zip(suite.subtasks, marked, strict=True))
    keys = [list(_keys(subtask, part)) for subtask, part in pairs]
    names = metric_names([key for listed in keys for key in listed])
    subtasks, lacking = [], {}
    for (subtask, part), listed in zip(pairs, keys, strict=True):
        figures = {}
        for key in listed:
            value = part.figures[",".join(key)]
            if not isinstance(value, _NUMBERS) or key[0] == "bypass":
                lacking[key[0]] = f"{key[0]} is left out, since lm-eval gives no number for it."
                continue
            figures[names[key]] = _figure(subtask, part, key)
            if not isfinite(value):
                lacking[key[0]] = f"{key[0]} is undefined, since lm-eval gives {value} for it."
        answers = (
            [_as_text(answer) for answer in part.answers] if subtask.writing is not None else []
        )
        subtasks.append(
            SubtaskMarks(
                name=subtask.name, items=len(subtask.docs), figures=figures, answers=answers
            )
        )
    if not any(subtask.figures for subtask in subtasks):
        raise InputError(f"lm-eval gives no figure for {suite.name}: check its metric_list.")
    return LmEvalMarks(
        version=version,
        subtasks=subtasks,
        groups=[_group(group, groups[group.name], subtasks, names) for group in suite.groups],
        notes=list(_notes(suite, names)),
        warnings=list(lacking.values()),
    )


def metric_names(keys: Sequence[Key]) -> dict[Key, str]:
    """Name metrics as Pagella does, adding the name of any filter but a metric's first."""
    first = dict(reversed(keys))
    names: dict[Key, str] = {}
    for metric, filter in dict.fromkeys(keys):
        name = metric if _NAMES.get(metric) in first else _NAMES.get(metric, metric)
        name = re.sub(r"[^\w+@]+", "_", name if filter == first[metric] else f"{name}_{filter}")
        while name in _RESERVED or name in names.values():
            name += "_"
        names[metric, filter] = name
    return names


def _keys(subtask: Subtask, marked: Marked) -> Iterator[Key]:
    """List the figures by filter, in the configured order, since the first is the headline."""
    listed = [str(entry.get("metric")) for entry in subtask.config.get("metric_list") or ()]
    for filter in marked.values:
        ending = f",{filter}"
        given = (key.removesuffix(ending) for key in marked.figures if key.endswith(ending))
        metrics = [metric for metric in given if not metric.endswith("_stderr")]
        metrics.sort(key=lambda metric: listed.index(metric) if metric in listed else len(listed))
        yield from ((metric, filter) for metric in metrics)


def _figure(subtask: Subtask, marked: Marked, key: Key) -> Figure:
    metric, filter = key
    value, function = float(marked.figures[",".join(key)]), marked.functions.get(metric)
    higher = marked.higher_is_better.get(metric)
    lower = not higher if isinstance(higher, bool) else bool(_LOWER_IS_BETTER.search(metric))
    if not isfinite(value):  # as the correlation of a model that always gives one answer
        return Figure(value=None, aggregation="", lower_is_better=lower)
    raw = [row.get(metric, _MISSING) for row in marked.values[filter]]
    values = json.loads(as_json([None if part is _MISSING else part for part in raw]))
    entries = subtask.config.get("metric_list") or ()
    stated = next((e.get("aggregation") for e in entries if e.get("metric") == metric), None)
    classes = max(len(doc.choices) for doc in subtask.docs)
    present = [plain for plain, part in zip(values, raw, strict=True) if part is not _MISSING]
    fits = partial(_agrees_on_other_values, values=present, function=function)
    aggregation, marks = _recognise(values, value, metric, stated, classes, fits)
    if not aggregation and function and stated != "median":  # whose jackknife is not consistent
        marks = _jackknife(raw, value, function)
        aggregation = JACKKNIFE if marks else ""
    if function and aggregation != (stated or _DEFAULTS.get(metric, metric)):
        # Some write a file for a later task, which must not be left with that of a trial.
        function([part for part in raw if part is not _MISSING])
    rows = zip(values, raw, strict=True) if marks else ()
    return Figure(
        value=value,
        aggregation=aggregation,
        lower_is_better=lower,
        marks=marks,
        values=["" if part is _MISSING else digest(plain)[:8] for plain, part in rows],
        function=digest(without_addresses(str(stated)))[:8],
    )


def _recognise(
    values: list[Any],
    figure: float,
    metric: str,
    stated: object,
    classes: int,
    fits: Callable[[str], bool],
) -> tuple[str, list[list[float]]]:
    """Find the aggregation that makes this figure of these values, and return it with its marks.

    `stated` is the name that the configuration gives, or the source of the task's own function.
    """
    named = str(stated or _DEFAULTS.get(metric, metric))
    hints = f"{metric} {stated}".lower()
    guesses = [name for name, kind in AGGREGATIONS.items() if kind.may_be(hints)]
    guesses.sort(key=lambda name: not AGGREGATIONS[name].is_hinted(hints))
    for name in dict.fromkeys([named, *guesses] if named in AGGREGATIONS else guesses):
        marks = AGGREGATIONS[name].marks(values, classes)
        if not (marks and agrees(AGGREGATIONS[name].value(marks), figure)):
            continue
        if name == named or fits(name):
            return name, marks
    # Logs that contradict themselves keep their rows' marks, and the result says so.
    if stated in ("mean", "nanmean") and (marks := AGGREGATIONS[named].marks(values, classes)):
        return named, marks
    return "", []


def _agrees_on_other_values(name: str, values: list[Any], function: Aggregate | None) -> bool:
    """Try a guess on other values, since many functions agree on a figure such as 0."""
    if not function:
        return True
    random, kind = np.random.default_rng(0), AGGREGATIONS[name]
    for _ in range(2):
        trial = [values[n] for n in random.integers(len(values), size=len(values))]
        if all(map(is_class_pair, values)):
            pairs = enumerate(zip(values, trial, strict=True))
            trial = [(gold, gold if n % 2 else other) for n, ((gold, _), (other, _)) in pairs]
        try:
            if not agrees(kind.value(kind.marks(trial, 2)), float(function(trial))):
                return False
        except Exception:
            return False
    return True


def _jackknife(values: list[Any], figure: float, function: Aggregate) -> list[list[float]]:
    """Return each row's pseudo-value and weight, or nothing if that would take too long."""
    present = [value for value in values if value is not _MISSING]
    texts = list(map(as_json, present))
    positions = {text: position for position, text in enumerate(texts)}  # equal rows move it alike
    without, start = {}, perf_counter()
    with suppress(Exception):  # as when it is undefined without some row
        for done, (text, position) in enumerate(positions.items(), 1):
            without[text] = float(function(present[:position] + present[position + 1 :]))
            elapsed = perf_counter() - start
            if elapsed > 1 and elapsed / done * len(positions) > _JACKKNIFE_SECONDS:
                return []
    if len(without) < len(positions) or not all(map(isfinite, without.values())):
        return []
    is_present = (value is not _MISSING for value in values)
    return pseudo_values(figure, [without[text] for text in texts], is_present)


def _group(
    group: Group, given: GroupFigures, subtasks: Sequence[SubtaskMarks], names: Mapping[Key, str]
) -> GroupMarks:
    """Tell from each of a group's figures how it weighs its subtasks, which logs do not say."""
    members = [subtask for subtask in subtasks if subtask.name in group.subtasks]
    order = [key.partition(",")[0] for key in given.figures]
    listed = [key for key in names if _is_number(given.figures.get(",".join(key)))]
    figures, unweighted = {}, []
    for key in sorted(listed, key=lambda key: order.index(key[0])):
        name, figure = names[key], float(given.figures[",".join(key)])
        if not (having := [member for member in members if name in member.figures]):
            continue
        values, sizes = [m.figures[name].value or 0 for m in having], [m.items for m in having]
        by_size = agrees(fmean(values, sizes), figure) or not agrees(fmean(values), figure)
        figures[name] = figure
        if key[0] in given.unweighted or not by_size:
            unweighted.append(name)
    return GroupMarks(
        name=group.name,
        level=group.level,
        subtasks=list(group.subtasks),
        figures=figures,
        unweighted=unweighted,
    )


def _notes(suite: Suite, names: Mapping[Key, str]) -> Iterator[str]:
    firsts = {metric: (name, filter) for (metric, filter), name in [*names.items()][::-1]}
    for name, filter in reversed(firsts.values()):
        if filter != "none":
            yield f"{name} is under lm-eval's filter {filter}."
    if len(shots := sorted({subtask.shots for subtask in suite.subtasks})) > 1:
        yield f"The subtasks have from {shots[0]} to {shots[-1]} shots."


def _is_number(value: Any) -> bool:
    return isinstance(value, _NUMBERS) and isfinite(value)


def _as_text(answer: Any) -> str:
    while isinstance(answer, list | tuple) and len(answer) == 1:
        [answer] = answer
    return str(answer).strip()
