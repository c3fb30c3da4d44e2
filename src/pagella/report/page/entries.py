"""Results under the names that the page gives them, and gathered by task."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from pathlib import Path
from statistics import fmean

from pagella.report.formatting import qualified
from pagella.report.table import ScoreTable
from pagella.results.conditions import describe
from pagella.results.result import Result
from pagella.stats.metric import Metric
from pagella.stats.scores import Estimate, Reference, Slice
from pagella.task.labels import labels_of

Place = tuple[tuple[str, str | int], ...]  # a slice that can be a dictionary's key


def place_of(slice: Slice) -> Place:
    return tuple(slice.items())


@dataclass(frozen=True)
class Entry:
    """One result: a row in its task's tables, and a series in its figures."""

    result: Result
    task: str  # its subject's label
    model: str
    variant: str  # its settings, where its run holds the task more than once
    marks: Sequence[str]  # its caveats, in a few words each
    has_items: bool  # on the page
    series: int  # which colour and marker it has, in every figure

    @property
    def name(self) -> str:
        return qualified(self.model, self.variant)

    @cached_property
    def estimates(self) -> dict[tuple[str, Place], Estimate]:
        scores = self.result.scores
        return {(score.name, place_of(score.slice)): score.estimate for score in scores}

    @cached_property
    def slice_keys(self) -> dict[str, None]:
        return dict.fromkeys(key for outcome in self.result.items for key in outcome.slice)

    def class_name(self, name: str, label: object = None) -> str:
        """A class that is only a digit or a letter goes by its first word: `ironica (1)`."""
        return self._class_names.get((label, name), name)

    @cached_property
    def _class_names(self) -> dict[tuple[object, str], str]:
        task = self.result.definition
        labels = labels_of(task, task.prompts[0]) if task.kind == "label" else ()
        return {
            (key, name): f"{words[0]} ({name})"
            for label in labels
            for key in [label.name, *[None] * (len(labels) == 1)]
            for name, words in label.words.items()
            if len(name.lstrip("-")) == 1 < len(words[0])
        }


@dataclass(frozen=True)
class Subject:
    """A task, or an audit of it, with every result on it."""

    label: str
    entries: Sequence[Entry]

    @property
    def first(self) -> Result:
        return self.entries[0].result

    @property
    def anchor(self) -> str:
        return "-".join(re.findall(r"\w+", self.label))

    @property
    def scope(self) -> str:
        """What its scores without a slice are of."""
        samples = {entry.result.sample for entry in self.entries}
        if samples == {None}:
            return "the whole task"
        return f"a sample of {samples.pop()}" if len(samples) == 1 else "each run's sample"

    @property
    def warnings(self) -> dict[str, list[Entry]]:
        """Each once, with those who have it."""
        holders = defaultdict(list)
        for entry in self.entries:
            for warning in entry.result.warnings:
                holders[warning].append(entry)
        return holders

    @property
    def is_audit(self) -> bool:
        return bool(self.first.audit)

    @cached_property
    def layout(self) -> dict[tuple[str, ...], dict[str, list[Place]]]:
        """What was scored: the slices of each metric, under the names that they slice by."""
        found: dict[tuple[str, ...], dict[str, dict[Place, None]]] = {}
        for entry in self.entries:
            for metric, place in entry.estimates:
                keys = tuple(key for key, _ in place)
                found.setdefault(keys, {}).setdefault(metric, {})[place] = None
        return {
            keys: {metric: _in_order(list(places)) for metric, places in metrics.items()}
            for keys, metrics in found.items()
        }

    def metric(self, name: str) -> Metric:
        """Look a metric up. Where runs differ in its range, as a user's can, the widest counts."""
        metrics = (
            s.metric for entry in self.entries for s in entry.result.scores if s.name == name
        )
        return max(metrics, key=lambda metric: metric.high - metric.low, default=Metric(name))

    def best_first(self, metric: str, places: Sequence[Place]) -> list[Place]:
        """Categories by the models' mean score. Grades and prompts keep their order."""

        sign = -1 if self.metric(metric).lower_is_better else 1

        def mean(place: Place) -> float:
            found = (entry.estimates.get((metric, place)) for entry in self.entries)
            values = [each.value for each in found if each and each.value is not None]
            return sign * fmean(values) if values else -inf

        is_ordered = any(isinstance(value, int) for place in places for _, value in place)
        return list(places) if is_ordered else sorted(places, key=mean, reverse=True)

    def references(self, metric: str, place: Place) -> list[Reference]:
        return self._references.get((metric, place), [])

    @cached_property
    def _references(self) -> dict[tuple[str, Place], list[Reference]]:
        every = [each for entry in self.entries for each in entry.result.references]
        cited = [each for each in every if each.kind != "baseline"]
        found: defaultdict[tuple[str, Place], list[Reference]] = defaultdict(list)
        for each in [*_baselines(self.entries), *cited]:
            if each not in (known := found[each.metric, place_of(each.slice)]):
                known.append(each)
        return found


def subjects_of(scores: ScoreTable, items: bool | None) -> list[Subject]:
    """The table's tasks, with the entries in the order of the runs.

    Unless `items` says, a task has its items if all may be passed on.
    """
    held: defaultdict[str, dict[Path, tuple[Result, str]]] = defaultdict(dict)
    for column in scores.columns:
        for result in column.results.values():
            # In writing a task has other questions, baselines and figures, so it stands apart.
            apart = result.method in ("written", "first-token") and result.kind != "text"
            label = f"{column.task}, {result.method}" if apart else column.task
            label += f", {result.kind}" if result.kind != column.first.kind else ""
            variant = describe({n: v for n, v in column.differences.items() if n != "method"})
            held[label][result.evaluation.folder] = result, variant or "defaults"
    series = {name: number for number, name in enumerate(scores.models.values())}
    subjects = []
    for label, found in held.items():
        entries = []
        shown = not any(r.is_restricted for r, _ in found.values()) if items is None else items
        for run, model in scores.models.items():
            own = [each for folder, each in found.items() if folder.parent == run]
            for position, (result, variant) in enumerate(own):
                # A run's first result on a task keeps the run's own colour.
                number = series.setdefault(
                    qualified(model, variant) if position else model, len(series)
                )
                variant = variant if own[1:] else ""
                entries.append(
                    Entry(result, label, model, variant, scores.marks(result), shown, number)
                )
        subjects.append(Subject(label, entries))
    return subjects


def _baselines(entries: Sequence[Entry]) -> Iterator[Reference]:
    """They are computed from the data, so entries on other data have their own."""
    own = {
        entry.name: [each for each in entry.result.references if each.kind == "baseline"]
        for entry in entries
    }
    for baselines in own.values():
        holders = [name for name, theirs in own.items() if theirs == baselines]
        for each in baselines:
            shared = len(holders) == len(own)
            yield each if shared else replace(each, note=f"for {', '.join(holders)}")


def _in_order(places: list[Place]) -> list[Place]:
    """Runs may have different grades, say, and a later run's belong among the first's."""
    numbered = all(isinstance(value, int) for place in places for _, value in place)
    return sorted(places) if numbered else places
