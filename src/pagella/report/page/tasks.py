"""Group the results by task, under the names that the page gives them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from pathlib import Path
from statistics import fmean

from pagella.core.errors import listing
from pagella.report.formatting import qualified
from pagella.report.page.terms import term_name
from pagella.report.questions import class_words
from pagella.report.table import ScoreTable, unusual_method
from pagella.results.conditions import conditions_note, describe
from pagella.results.result import Result
from pagella.stats.metric import ACCURACY, ACCURACY_REVIEWED, Metric
from pagella.stats.scores import Reference, Score

SliceKey = tuple[tuple[str, str | int], ...]  # a slice's items, such as (("grade", 5),)
Slicing = tuple[str, ...]  # what it slices by, such as ("grade",)
_IN_LABEL = ("method", "against")  # settings that make a task of their own on the page
_IN_TASKS_ORDER = {"class", "label", "subtask"}  # slices that are not sorted by score
# The other ways of deciding an answer, by the variant of their metrics.
READINGS = {
    "calibrated": "calibrated",
    "norm": "per character",
    "reviewed": "reviewed",
    "asked_again": "asked again",
    "paper_matcher": "paper's matcher",
}


@dataclass(frozen=True)
class TaskRun:
    """One run's result on a task: a row in the task's tables, and a series in its figures."""

    result: Result
    task: str  # the label of its TaskResults
    model: str
    variant: str  # its settings, where its run holds the task more than once
    caveats: Sequence[str]
    has_items: bool  # on the page
    series: int  # its place in the ranking, which gives it a colour and a marker in every figure

    @property
    def name(self) -> str:
        return qualified(self.model, self.variant)

    @cached_property
    def scores(self) -> dict[tuple[str, SliceKey], Score]:
        return {(score.name, tuple(score.slice.items())): score for score in self.result.scores}

    @cached_property
    def slice_columns(self) -> dict[str, None]:
        return dict.fromkeys(column for item in self.result.items for column in item.slice)

    @cached_property
    def readings(self) -> dict[str, Metric]:
        """The other ways of deciding its answers, by their names in the item browser."""
        items = self.result.items
        variants = {variant for item in items for variant in item.variants}
        if any(item.grade is not None for item in items):
            variants.add(ACCURACY_REVIEWED.variant)
        readings = {name: ACCURACY.with_variant(v) for v, name in READINGS.items() if v in variants}
        # Such as a benchmark's own script, where the items' marks are by a corrected one.
        for metric in (t.metric for t in self.result.tallies if t.metric.variant not in READINGS):
            if metric.is_binary and any(i.answer_by(metric).correct != i.correct for i in items):
                readings[term_name(metric)] = metric
        return readings

    def reading_of(self, metric: Metric) -> str:
        name = READINGS.get(metric.variant) or term_name(metric)
        return name if name in self.readings else ""

    def class_name(self, name: str, label: object = None) -> str:
        """Name a class. One that is only a digit or a letter gets its first word: `ironica (1)`."""
        return self._class_names.get((label, name), name)

    @cached_property
    def _class_names(self) -> dict[tuple[object, str], str]:
        labels = class_words(self.result)
        return {
            (key, name): f"{word} ({name})"
            for label, words in labels.items()
            for key in ([label, None] if len(labels) == 1 else [label])
            for name, word in words.items()
            if len(name.lstrip("-")) == 1 < len(word) and word != name
        }


@dataclass(frozen=True)
class TaskResults:
    """A task, or an audit of it, with every result on it."""

    label: str
    runs: Sequence[TaskRun]

    @property
    def first(self) -> Result:
        """The first result that has scores, if any has."""
        return max((run.result for run in self.runs), key=lambda result: bool(result.scores))

    @property
    def anchor(self) -> str:
        return "-".join(re.findall(r"\w+", self.label))

    @property
    def warnings(self) -> dict[str, list[TaskRun]]:
        """Each warning, with the runs that have it."""
        texts = dict.fromkeys(text for run in self.runs for text in run.result.warnings)
        return {text: [run for run in self.runs if text in run.result.warnings] for text in texts}

    @property
    def notes(self) -> list[str]:
        """Its notes. One that is not about every model comes first, and names its models."""
        names_by_note, count = defaultdict(list), len(self.runs)
        for run in self.runs:
            for note in (*run.result.caveats, *run.result.notes):
                names_by_note[note].append(run.name)
        notes = [f"{listing(ns)}: {note}" for note, ns in names_by_note.items() if len(ns) != count]
        notes += [note for note, names in names_by_note.items() if len(names) == count]
        if len({run.model for run in self.runs}) > 1:
            notes[:0] = conditions_note(self.label, [(run.model, run.result) for run in self.runs])
        return notes

    @cached_property
    def layout(self) -> dict[Slicing, dict[str, dict[SliceKey, None]]]:
        """What was scored: for each slicing, its metrics, and for each of them its slices."""
        layout: dict[Slicing, dict[str, dict[SliceKey, None]]] = {}
        for metric, slice_ in (key for run in self.runs for key in run.scores):
            layout.setdefault(tuple(dict(slice_)), {}).setdefault(metric, {})[slice_] = None
        return layout

    def slices(self, metric: str, *slicing: str) -> list[SliceKey]:
        """List a metric's slices. Numbers are sorted, since runs may have different grades."""
        slices = list(self.layout.get(slicing, {}).get(metric, ()))
        is_numbered = all(isinstance(value, int) for slice_ in slices for _, value in slice_)
        return sorted(slices) if is_numbered else slices

    def best_first(self, metric: str, slices: list[SliceKey]) -> list[SliceKey]:
        """Sort categories by the models' mean score: by the headline, so that all tables agree.

        Grades, prompts and classes keep their order.
        """
        headline = self.first.headline.name
        if slices and any((headline, slices[0]) in run.scores for run in self.runs):
            metric = headline
        sign = -1 if self.metrics[metric].lower_is_better else 1

        def mean(slice_: SliceKey) -> float:
            scores = filter(None, (run.scores.get((metric, slice_)) for run in self.runs))
            values = [score.estimate.value for score in scores if score.estimate.value is not None]
            return sign * fmean(values) if values else -inf

        parts = [part for slice_ in slices for part in slice_]
        is_ordered = any(isinstance(value, int) or key in _IN_TASKS_ORDER for key, value in parts)
        return slices if is_ordered or self.first.audit else sorted(slices, key=mean, reverse=True)

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        """By name. Where runs differ in a metric's range, as a user's can, the widest counts."""
        metrics = (score.metric for run in self.runs for score in run.result.scores)
        return {metric.name: metric for metric in sorted(metrics, key=lambda m: m.high - m.low)}

    @cached_property
    def references(self) -> defaultdict[tuple[str, SliceKey], list[Reference]]:
        """By metric and slice: the baselines, and then the cited figures."""
        cited = [r for run in self.runs for r in run.result.references if r.kind != "baseline"]
        by_score: defaultdict[tuple[str, SliceKey], list[Reference]] = defaultdict(list)
        for reference in [*_baselines(self.runs), *cited]:
            listed = by_score[reference.metric, tuple(reference.slice.items())]
            if reference not in listed:
                listed.append(reference)
        return by_score


def group_by_task(
    scores: ScoreTable, best_first: Iterable[str], items: bool | None
) -> list[TaskResults]:
    """Group the table's results. Unless `items` says, a task shows items if none is restricted."""
    by_label: defaultdict[str, dict[Path, tuple[Result, str]]] = defaultdict(dict)
    for column in scores.columns:
        variant = describe({k: v for k, v in column.differences.items() if k not in _IN_LABEL})
        for result in column.results.values():
            # In writing a task has other questions, baselines and figures, so it stands apart.
            kind = result.kind if result.kind != column.first.kind else ""
            against = f"against {name}" if (name := result.settings.get("against")) else ""
            label = ", ".join(filter(None, [column.task, unusual_method(result), kind, against]))
            by_label[label][result.evaluation.folder] = result, variant or "defaults"
    series = {name: number for number, name in enumerate(best_first)}
    tasks = []
    for label, by_folder in by_label.items():
        runs = []
        shown = not any(r.is_restricted for r, _ in by_folder.values()) if items is None else items
        for run, model in scores.models.items():
            results = [pair for folder, pair in by_folder.items() if folder.parent == run]
            for position, (result, variant) in enumerate(results):
                # A run's first result on a task keeps the run's colour.
                name = qualified(model, variant) if position else model
                number = series.setdefault(name, len(series))
                variant, caveats = variant if len(results) > 1 else "", scores.caveats(result)
                runs.append(TaskRun(result, label, model, variant, caveats, shown, number))
        tasks.append(TaskResults(label, runs))
    return tasks


def slice_label(slice_: SliceKey) -> str:
    return " · ".join(str(value) for _, value in slice_) or "all"


def _baselines(runs: Sequence[TaskRun]) -> Iterator[Reference]:
    """Yield the baselines, and say whose they are where the runs' data give different ones."""
    by_run = {run.name: [r for r in run.result.references if r.kind == "baseline"] for run in runs}
    for baselines in by_run.values():
        names = [name for name, theirs in by_run.items() if theirs == baselines]
        note = f"for {', '.join(names)}"
        yield from (b if len(names) == len(by_run) else replace(b, note=note) for b in baselines)
