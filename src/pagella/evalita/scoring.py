"""Which scores a task reports, in which order, and the baselines to read them against."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pagella.core.scores import Estimate, Reference, Score, Slice, Tally
from pagella.core.statistics import proportion
from pagella.core.tables import column_name
from pagella.evalita import metrics
from pagella.evalita.bootstrap import estimate, resampled_counts
from pagella.evalita.decisions import Classified, Decisions, Floats
from pagella.evalita.labels import class_key
from pagella.evalita.metrics import GOLD, OFFICIAL, text_counts
from pagella.evalita.tasks import Metric


@dataclass(frozen=True)
class Variant:
    """The plain or the calibrated decisions, with their counts in the data and its resamples."""

    suffix: str
    decisions: Mapping[str, Decisions]
    counts: Mapping[str, Floats]
    groups: Sequence[str]

    def overall(self, metric: Metric, labels: Sequence[str], slice: Slice) -> Score:
        if metric == "accuracy" and len(labels) == 1 and not self.suffix:
            decisions = self.decisions[labels[0]]
            return Score(metric, self._share(decisions, np.arange(len(self.groups))), slice)
        values = np.mean([OFFICIAL[metric](self.counts[name]) for name in labels], axis=0)
        return Score(metric + self.suffix, estimate(values, len(self.groups)), slice)

    def positive_f1(self, name: str, slice: Slice) -> Iterator[Score]:
        label = self.decisions[name].label
        if label.positive is not None:
            values = metrics.f1(self.counts[name])[:, label.classes.index(label.positive)]
            yield Score(f"f1_positive{self.suffix}", estimate(values, len(self.groups)), slice)

    def by_class(self, name: str, slice: Slice) -> Iterator[Score]:
        decisions, counts = self.decisions[name], self.counts[name]
        precision, recall, f1 = (
            metrics.precision(counts),
            metrics.recall(counts),
            metrics.f1(counts),
        )
        for k, class_name in enumerate(decisions.label.classes):
            found = {}
            for metric, values, among in (
                # Recall first, since a table's row takes the first n and the class's size is meant.
                ("recall", recall, np.flatnonzero(decisions.gold == k)),
                ("precision", precision, np.flatnonzero(decisions.predicted == k)),
            ):
                found[metric] = (
                    estimate(values[:, k], len(among))
                    if self.suffix
                    else self._share(decisions, among)
                )
            found["f1"] = estimate(f1[:, k], int(counts[0, GOLD, k]))
            for metric, value in found.items():
                yield Score(metric + self.suffix, value, {**slice, "class": class_name})

    def _share(self, decisions: Decisions, among: Sequence[int] | np.ndarray) -> Estimate:
        """Wilson's interval keeps its width at 0 and 1, where a collapsed model ends up."""
        hits = decisions.predicted[among] == decisions.gold[among]
        return proportion(hits.tolist(), [self.groups[row] for row in among])


def groups_of(run: Classified) -> list[str]:
    """A text with nothing in the --group column stands alone."""
    column = column_name(run.settings.group or "")
    return [text.columns.get(column, "").casefold() or text.key for text in run.texts]


def subtasks(run: Classified) -> list[tuple[Slice, Sequence[str]]]:
    """The slice and labels of each official score, for the subtasks that were attempted."""
    if not run.task.subtasks:
        return [({}, list(run.plain))]
    return [
        ({"subtask": subtask}, labels)
        for subtask, labels in run.task.subtasks.items()
        if set(labels) <= run.plain.keys()
    ]


def scores(run: Classified) -> list[Score]:
    variants = _variants(run, range(len(run.texts)), whole=True)
    several = len(run.task.labels) > 1
    found = list(_official(run, variants, {}))
    for name in run.plain:
        slice: Slice = {"label": name} if several else {}
        for metric in ("macro_f1", "accuracy"):
            if several or metric != run.task.metric:
                overall = [variant.overall(metric, [name], slice) for variant in variants]
                found += [replace(score, detail=metric != run.task.metric) for score in overall]
        found += [score for variant in variants for score in variant.positive_f1(name, slice)]
        for variant in variants:
            detail = several or bool(variant.suffix)
            found += [replace(score, detail=detail) for score in variant.by_class(name, slice)]
    for column in dict.fromkeys(map(column_name, run.settings.by)):
        rows = defaultdict(list)
        for row, text in enumerate(run.texts):
            rows[text.columns[column]].append(row)
        for value in sorted(rows):
            found += _official(run, _variants(run, rows[value], whole=False), {column: value})
    return found


def baselines(run: Classified) -> Iterator[Reference]:
    metric = run.task.metric
    counts = {name: text_counts(decisions).sum(axis=0) for name, decisions in run.plain.items()}
    guesses = {"majority": metrics.majority_counts, "chance": metrics.chance_counts}
    for slice, labels in subtasks(run):
        for name, guess in guesses.items():
            value = np.mean([OFFICIAL[metric](guess(counts[label])) for label in labels])
            yield Reference(name, "baseline", metric, float(value), slice)


def tallies(run: Classified) -> Iterator[Tally]:
    """A paired test swaps decisions as they are: it does not calibrate again."""
    keys, groups, metric = [text.key for text in run.texts], groups_of(run), run.task.metric
    for slice, labels in subtasks(run):
        for suffix, decisions in _by_suffix(run).items():
            yield _tally(metric, suffix, [decisions[name] for name in labels], keys, groups, slice)


def _tally(
    metric: Metric,
    suffix: str,
    labels: Sequence[Decisions],
    keys: Sequence[str],
    groups: Sequence[str],
    slice: Slice,
) -> Tally:
    if metric == "accuracy":
        hits = np.mean([each.predicted == each.gold for each in labels], axis=0)
        return Tally(metric + suffix, keys, groups, hits.reshape(-1, 1), None, slice)
    # In one order whatever the order of --label, since two runs' columns must mean the same.
    order = np.argsort([class_key(name) for name in labels[0].label.classes])
    counts = np.stack([text_counts(each)[..., order] for each in labels], axis=1)
    shape = counts.shape[1:]

    def value(sums: Floats) -> Floats:
        return np.asarray(metrics.macro_f1(sums.reshape(*sums.shape[:-1], *shape)).mean(axis=-1))

    return Tally(metric + suffix, keys, groups, counts.reshape(len(keys), -1), value, slice)


def _by_suffix(run: Classified) -> dict[str, Mapping[str, Decisions]]:
    return {"": run.plain, "_calibrated": run.calibrated} if run.calibrated else {"": run.plain}


def _variants(run: Classified, rows: Sequence[int], *, whole: bool) -> list[Variant]:
    every_group = groups_of(run)
    groups = [every_group[row] for row in rows]
    chosen = {
        suffix: {name: each if whole else each.on(rows) for name, each in labels.items()}
        for suffix, labels in _by_suffix(run).items()
    }
    together = [each for labels in chosen.values() for each in labels.values()]
    counts = iter(resampled_counts(together, groups, run.settings.seed))
    return [
        Variant(suffix, labels, {name: next(counts) for name in labels}, groups)
        for suffix, labels in chosen.items()
    ]


def _official(run: Classified, variants: Sequence[Variant], within: Slice) -> Iterator[Score]:
    for slice, labels in subtasks(run):
        for variant in variants:
            yield variant.overall(run.task.metric, labels, {**slice, **within})
