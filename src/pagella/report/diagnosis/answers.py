"""Lay the runs' answers to one task side by side, with the slices that its items fall into."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from pagella.report.selection import Column, small_trials
from pagella.results.items import ScoredItem
from pagella.results.result import Result
from pagella.results.tallies import ByItem, tally_of_mean
from pagella.stats.metric import ACCURACY, CALIBRATED, Floats, Metric
from pagella.stats.scores import Score, Slice
from pagella.stats.slices import Indices
from pagella.stats.tally import Tally, by_different_scorers


@dataclass(frozen=True, eq=False)
class RunAnswers:
    """One run's answers. An item with several labels has a place for each."""

    name: str
    result: Result
    headline: Score  # the one that all the runs have
    items: ByItem  # each under all its prompts, samples and turns
    tally: Tally  # of those items
    positions: Indices  # of those items among all the runs'

    @property
    def metric(self) -> Metric:
        return self.tally.metric

    @cached_property
    def marks(self) -> Floats:
        return self.tally.item_marks()

    @cached_property
    def answers(self) -> list[list[str | None]]:
        """Each item's answers. One that counts as right is the gold, however it is written."""
        metric = self.metric
        return [[_chosen_answer(item, metric) for item in items] for items in self.items]

    def score_on(self, inside: Indices) -> tuple[float, float]:
        """Score these items, and all the others."""
        counts = self.tally.counts
        sums = np.stack([part := counts[inside].sum(axis=0), counts.sum(axis=0) - part])
        sizes = [len(inside), len(counts) - len(inside)]
        there, elsewhere = self.tally.score(sums) if self.metric.from_counts else sums[:, 0] / sizes
        return float(there), float(elsewhere)


@dataclass(frozen=True)
class AnswerSheet:
    """The runs' answers to a task under one setup."""

    column: Column
    runs: Sequence[RunAnswers]
    reference: RunAnswers  # has the data as it now is, and so gives the rows and the golds
    left_out: Sequence[str]  # the runs whose scores are not like these runs'

    @cached_property
    def full_runs(self) -> list[RunAnswers]:
        """The runs less small trials, which would cut the shared items to a few."""
        trials = small_trials({run.result.run.folder: run.result for run in self.runs})
        return [run for run in self.runs if run.result.run.folder not in trials]

    @cached_property
    def size(self) -> int:
        return max(int(run.positions.max()) for run in self.runs) + 1

    def marks_of(self, runs: Sequence[RunAnswers]) -> Floats:
        """Return a row of marks for each run, with NaN for an item that it lacks."""
        marks = np.full((len(runs), self.size), np.nan)
        for row, run in zip(marks, runs, strict=True):
            row[run.positions] = run.marks
        return marks

    @cached_property
    def slices(self) -> list[tuple[Slice, Indices]]:
        """Each slice that any run knows of, with its items' positions. No two hold the same."""
        known: defaultdict[int, dict[str, str | int]] = defaultdict(dict)
        seen = set()
        for run in sorted(self.runs, key=lambda run: run is not self.reference):
            categories = run.result.categories or {}
            columns = (*run.result.settings.get("by", ()), *categories)
            for position, (item, *_) in zip(run.positions.tolist(), run.items, strict=True):
                if columns not in seen or position not in known:
                    stored = {name: by_row[item.row] for name, by_row in categories.items()}
                    known[position] = {**item.slice, **stored, **known[position]}
                    if run.result.kind == "label":
                        # These stand in place of any columns of the same names.
                        known[position] |= {"label": item.slice["label"], "class": str(item.gold)}
            seen.add(columns)
        members = defaultdict(list)
        labels = {values.get("label") for values in known.values()}
        has_labels = self.reference.result.kind == "label" and len(labels) > 1
        for position, values in sorted(known.items()):
            for name in (name for name in values if name != "prompt"):
                names = ("label", name) if name == "class" and has_labels else (name,)
                members[tuple((n, values[n]) for n in names if n in values)].append(position)
        distinct = {tuple(positions): dict(key) for key, positions in reversed(members.items())}
        return [(slice_, np.array(positions)) for positions, slice_ in reversed(distinct.items())]


def answer_sheet(column: Column, names: Mapping[Path, str]) -> AnswerSheet | None:
    """Line the runs up, in the order of `names`. Returns None for an audit, or without scores."""
    if column.first.audit or not (headline := column.headline()):
        return None
    sources, runs = column.sources(headline), []
    positions: dict[Hashable, int] = {}
    for folder in _of_commonest_scorer({f: sources[f][1].metric for f in names if f in sources}):
        result, score = sources[folder]
        if marked := _marked_items(result, score):
            keys = _identities(marked[0], result)
            places = [positions.setdefault(key, len(positions)) for key in keys]
            runs.append(RunAnswers(names[folder], result, score, *marked, np.array(places)))
    if not runs:
        return None
    if not all(run.metric.is_binary for run in runs):
        # A run may happen to have no partial mark, on a scale that has them.
        tallies = (replace(run.tally, metric=replace(run.metric, is_binary=False)) for run in runs)
        runs = [replace(run, tally=tally) for run, tally in zip(runs, tallies, strict=True)]
    scored = {folder for folder, result in column.results.items() if result.scores}
    others = scored - {run.result.run.folder for run in runs}
    largest = max(run.result.size for run in runs)

    def recency(run: RunAnswers) -> tuple[int, str]:
        is_whole = not run.result.sample and 2 * run.result.size > largest
        size = largest if is_whole else run.result.size
        return size, run.result.evaluation.manifest.last_requested

    return AnswerSheet(
        column, runs, max(runs, key=recency), [names[f] for f in names if f in others]
    )


def _of_commonest_scorer(metrics: Mapping[Path, Metric]) -> list[Path]:
    """Choose the most runs that were scored alike. Another scorer's marks say nothing of theirs."""
    alike = (
        [folder for folder, other in metrics.items() if not by_different_scorers([metric, other])]
        for metric in metrics.values()
    )
    return max(alike, key=len, default=[])


def _chosen_answer(item: ScoredItem, metric: Metric) -> str | None:
    prediction, correct = item.answer_by(metric)
    if correct and item.gold:
        return item.gold
    # A person or a benchmark's rule may have marked the gold's own words wrong.
    return None if correct is False and prediction == item.gold else prediction or None


def _marked_items(result: Result, score: Score) -> tuple[ByItem, Tally] | None:
    """Mark the items by the headline or, where that is no mean of marks, as right and wrong."""
    tally, metric = result.tally_of(score), score.metric
    is_tallied = metric.is_binary and tally and result.kind != "label"
    if is_tallied or not (metric.is_binary or _has_only_verdicts(result, metric)):
        by_row = {items[0].row: items for items in result.by_item}
        is_in_order = tally and list(tally.keys) == [items[0].key for items in result.by_item]
        rows = by_row if is_in_order else result.tallied_rows
        return ([by_row[row] for row in rows], tally) if tally else None
    if not metric.is_binary:
        metric = ACCURACY.with_variant(CALIBRATED) if metric.variant == CALIBRATED else ACCURACY
    items = result.by_item
    if result.kind == "label":
        by_label = defaultdict(list)
        for item in result.items:
            by_label[item.row, item.slice["label"]].append(item)
        items = list(by_label.values())
    return items, tally_of_mean(metric, items, lambda item: bool(item.answer_by(metric).correct))


def _has_only_verdicts(result: Result, metric: Metric) -> bool:
    """Tell whether a score such as macro-F1 is counted from answers that are right or wrong."""
    is_counted = result.kind != "text" or (metric.from_counts and metric.high == 1)
    has_verdicts = any(item.correct is not None for item in result.items)
    return bool(is_counted and has_verdicts and not metric.is_users)


def _identities(items: ByItem, result: Result) -> Iterator[Hashable]:
    """Yield what pairs each item across runs. A file may hold an item twice."""
    copies = Counter[Hashable]()
    for item, *_ in items:
        key = item.key, result.label_of(item)
        copies[key] += 1
        yield key, copies[key]
