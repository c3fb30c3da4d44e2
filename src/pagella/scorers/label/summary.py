"""The scores of a classification: which there are, in which order, and against which baselines."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pagella.core.options import Options
from pagella.core.task import Task
from pagella.results.diagnostics import FLAGS
from pagella.results.items import flag_warnings
from pagella.results.result import Result
from pagella.results.tallies import positions_by_slice
from pagella.scorers.label.decisions import Classified, scored_items
from pagella.scorers.label.warnings import collapsed_class, notes, warnings
from pagella.stats import bootstrap, classes
from pagella.stats.classes import Decisions, text_counts
from pagella.stats.intervals import proportion
from pagella.stats.metric import ACCURACY, CALIBRATED, Floats, Metric
from pagella.stats.scores import Estimate, Reference, Score, Slice
from pagella.stats.tally import Tally
from pagella.store.evaluation import Evaluation
from pagella.task.labels import Label, class_key

FromCounts = Callable[[Floats], Floats]
_MACRO_F1, _F1_POSITIVE = Metric("macro_f1"), Metric("f1_positive")
METRICS = [_MACRO_F1, ACCURACY, _F1_POSITIVE, Metric("mcc", low=-1)]
_FLAGS = FLAGS | {"truncated": "had a text too long for the model, which read only part of it"}
_NO_GOLD = "If the data has gold labels, name their column with --column label=NAME."
_SUBTASKS = "The task has no overall score: its subtasks are ranked apart, the main one first."
_NO_INTERVAL = "There is no interval, as that takes two or more independent texts or groups."


def summarise(evaluation: Evaluation, options: Options, prompts: Sequence[Classified]) -> Result:
    """Score one prompt, or several by the mean over them."""
    task, first = evaluation.task, prompts[0]
    items = [item for items in zip(*map(scored_items, prompts), strict=True) for item in items]
    doubts = [*warnings(first, options.whole_word), *flag_warnings(items, _FLAGS)]
    if not first.items[0].gold:
        return Result(evaluation, (), items, warnings=doubts, notes=[_NO_GOLD])

    scores, lacks_a_class = _scores(task, prompts, options.seed)
    remarks = [_SUBTASKS] if task.subtasks else []
    remarks += notes(first, options.whole_word)
    if scores[0].estimate.low is None:
        remarks.append(_NO_INTERVAL)
    return Result(
        evaluation,
        scores,
        items,
        references=list(_baselines(task, first)),
        warnings=doubts,
        notes=remarks,
        tallies=list(_tallies(task, prompts)),
        signed={"whole_word": "yes"} if first.has_whole_words and not options.whole_word else {},
        metrics_version=2 if lacks_a_class else 1,
    )


@dataclass(frozen=True)
class _Resampled:
    """The plain or the calibrated decisions of each prompt, and their counts in every resample."""

    is_calibrated: bool
    labels: Mapping[str, Label]
    decisions: Mapping[str, Sequence[Decisions]]  # by label, then by prompt
    counts: Mapping[str, Sequence[Floats]]
    groups: Sequence[str]

    @property
    def lacks_a_class(self) -> bool:
        totals = (counts[0] for by_prompt in self.counts.values() for counts in by_prompt)
        return any(np.isnan(classes.f1(total)).any() for total in totals)

    def score(self, metric: Metric, labels: Sequence[str], slice_: Slice) -> Score:
        """Average a metric over these labels and all prompts."""
        decided = [decisions for name in labels for decisions in self.decisions[name]]
        collapsed = any(collapsed_class(decisions) is not None for decisions in decided)
        if metric == ACCURACY and not self.is_calibrated:
            estimate = proportion(_hits(decided), self.groups)
            return Score(metric, estimate, slice_, is_collapsed=collapsed)
        parts = [
            (_from_counts(metric, self.labels[name]), counts)
            for name in labels
            for counts in self.counts[name]
        ]
        estimate = self._estimate(metric, parts)
        return Score(_variant(metric, self.is_calibrated), estimate, slice_, is_collapsed=collapsed)

    def class_scores(self, label: str, slice_: Slice) -> Iterator[Score]:
        [decisions], [counts] = self.decisions[label], self.counts[label]
        hits = decisions.predicted == decisions.gold
        for position, name in enumerate(self.labels[label].classes):
            for metric, by_class, members in (
                # Recall first, since a table's row takes the first n and the class's size is meant.
                (Metric("recall"), classes.recall, decisions.gold == position),
                (Metric("precision"), classes.precision, decisions.predicted == position),
                (Metric("f1"), classes.f1, decisions.gold == position),
            ):
                rows = np.flatnonzero(members)
                if self.is_calibrated or metric.name == "f1":
                    parts = [(partial(_of_class, by_class, position), counts)]
                    estimate = replace(self._estimate(metric, parts), n=len(rows))
                else:  # Wilson's interval keeps its width at 0 and 1, where a collapse ends up
                    estimate = proportion(hits[rows].tolist(), [self.groups[row] for row in rows])
                yield Score(
                    _variant(metric, self.is_calibrated), estimate, {**slice_, "class": name}
                )

    def _estimate(self, metric: Metric, parts: Sequence[tuple[FromCounts, Floats]]) -> Estimate:
        """Estimate the mean of several scores, each of its own counts."""
        most_classes = max(counts.shape[-1] for _, counts in parts)

        def smoothed(total: Floats) -> Floats:
            examples = classes.example_counts(total.shape[-1])
            return bootstrap.smoothed(total, examples.take(range(most_classes), 1, mode="wrap"))

        resampled = np.mean([score(counts) for score, counts in parts], axis=0)
        imagined = np.mean([score(smoothed(counts[0])) for score, counts in parts], axis=0)
        return bootstrap.estimate(metric, resampled, imagined, self.groups)


def _scores(task: Task, prompts: Sequence[Classified], seed: int) -> tuple[list[Score], bool]:
    """Return the scores, and whether a macro-F1 among them leaves out a class that never occurs."""
    first, official = prompts[0], _official_metrics(task)

    def official_scores(variants: Sequence[_Resampled], within: Slice) -> Iterator[Score]:
        for subtask, labels in _subtasks(task, first):
            for metric in official:
                yield from (v.score(metric, labels, {**subtask, **within}) for v in variants)

    variants, several_labels = _resample(task, prompts, None, seed), len(task.gold) > 1
    scores = list(official_scores(variants, {}))
    for name, label in first.labels.items():
        slice_: Slice = {"label": name} if several_labels else {}
        for metric in (_MACRO_F1, ACCURACY, _F1_POSITIVE)[: 3 if label.positive else 2]:
            if several_labels or metric not in official:
                detail = metric not in (*official, _F1_POSITIVE)
                scores += [
                    replace(v.score(metric, [name], slice_), detail=detail) for v in variants
                ]
        for variant in variants if len(prompts) == 1 else ():
            detail = several_labels or variant.is_calibrated
            scores += [replace(s, detail=detail) for s in variant.class_scores(name, slice_)]
    lacks_a_class = any(variant.lacks_a_class for variant in variants)
    for within, rows in positions_by_slice([item.slice for item in first.items]):
        variants = _resample(task, prompts, rows, seed)
        scores += official_scores(variants, within)
        lacks_a_class |= _MACRO_F1 in official and any(v.lacks_a_class for v in variants)
    return scores, lacks_a_class


def _resample(
    task: Task, prompts: Sequence[Classified], rows: Sequence[int] | None, seed: int
) -> list[_Resampled]:
    """Count all decisions in the same resamples of the texts, calibrating again in each."""
    groups = prompts[0].groups
    groups = groups if rows is None else [groups[row] for row in rows]
    variants = {
        is_calibrated: {
            label: [d if rows is None else d.on(rows) for d in by_prompt]
            for label, by_prompt in by_label.items()
        }
        for is_calibrated, by_label in _decisions(task, prompts).items()
    }
    flat = [d for by_label in variants.values() for ds in by_label.values() for d in ds]
    counts, resampled = iter(classes.resampled_counts(flat, groups, seed)), []
    for is_calibrated, by_label in variants.items():
        counted = {label: [next(counts) for _ in ds] for label, ds in by_label.items()}
        resampled.append(_Resampled(is_calibrated, prompts[0].labels, by_label, counted, groups))
    return resampled


def _decisions(task: Task, prompts: Sequence[Classified]) -> dict[bool, dict[str, list[Decisions]]]:
    """Group decisions by whether they are calibrated, the headline's first, and then by label."""
    variants = {False: {label: [p.plain[label] for p in prompts] for label in prompts[0].plain}}
    if prompts[0].calibrated:
        variants[True] = {
            label: [p.calibrated[label] for p in prompts] for label in variants[False]
        }
    return dict(reversed(variants.items())) if task.metrics[0].endswith(CALIBRATED) else variants


def _baselines(task: Task, classified: Classified) -> Iterator[Reference]:
    counts = {label: text_counts(d).sum(axis=0) for label, d in classified.plain.items()}
    guesses = {"majority": classes.majority_counts, "chance": classes.chance_counts}
    for subtask, labels in _subtasks(task, classified):
        for metric in _comparable_metrics(task):
            for name, guess in guesses.items():
                values = [
                    _from_counts(metric, classified.labels[n])(guess(counts[n])) for n in labels
                ]
                if not np.isnan(value := float(np.mean(values))):
                    yield Reference(name, "baseline", metric.name, value, subtask)


def _tallies(task: Task, prompts: Sequence[Classified]) -> Iterator[Tally]:
    """Count for paired tests, which swap decisions as they are and do not calibrate again."""
    first = prompts[0]
    keys, groups = [item.key for item in first.items], first.groups
    for subtask, labels in _subtasks(task, first):
        for plain in _comparable_metrics(task):
            for is_calibrated, by_label in _decisions(task, prompts).items():
                decisions = [d for label in labels for d in by_label[label]]
                metric, counts = _counts(plain, first.labels[labels[0]], decisions)
                metric = replace(metric, on_request=plain not in _official_metrics(task))
                yield Tally(_variant(metric, is_calibrated), keys, groups, counts, subtask)


def _counts(metric: Metric, label: Label, decisions: Sequence[Decisions]) -> tuple[Metric, Floats]:
    """Return a row of counts for each text, and the metric as a function of their sums."""
    if metric == ACCURACY:
        return metric, _hits(decisions)[:, None]
    # In one order whatever the order of --label, since two runs' columns must mean the same.
    names = sorted(label.classes, key=class_key)
    order = list(map(label.classes.index, names))
    counts = np.stack([text_counts(d)[..., order] for d in decisions], axis=1)
    shape, score = counts.shape[1:], _from_counts(metric, label, names)

    def mean_score(sums: Floats) -> Floats:
        scores = np.nan_to_num(score(sums.reshape(*sums.shape[:-1], *shape)))
        return np.asarray(scores.mean(axis=-1))

    examples = np.tile(classes.flat_examples(len(names)), len(decisions))
    metric = replace(metric, from_counts=mean_score, examples=examples)
    return metric, counts.reshape(len(counts), -1)


def _subtasks(task: Task, classified: Classified) -> list[tuple[Slice, Sequence[str]]]:
    """List the slice and the labels of each official score that was attempted."""
    if not task.subtasks:
        return [({}, list(classified.labels))]
    return [
        ({"subtask": subtask}, labels)
        for subtask, labels in task.subtasks.items()
        if set(labels) <= classified.labels.keys()
    ]


def _official_metrics(task: Task) -> list[Metric]:
    names = dict.fromkeys(name.removesuffix(f"_{CALIBRATED}") for name in task.metrics)
    return [metric for name in names for metric in METRICS if metric.name == name]


def _comparable_metrics(task: Task) -> list[Metric]:
    """List the metrics of the whole task. With several labels, only the official ones are."""
    others = [_MACRO_F1, ACCURACY] if len(task.gold) == 1 else []
    return list(dict.fromkeys([*_official_metrics(task), *others]))


def _variant(metric: Metric, is_calibrated: bool) -> Metric:
    return metric.with_variant(CALIBRATED) if is_calibrated else metric


def _from_counts(metric: Metric, label: Label, order: Sequence[str] = ()) -> FromCounts:
    names = list(order or label.classes)
    positive = names.index(label.positive) if label.positive else None
    return classes.class_metric(metric.name, positive)


def _of_class(by_class: FromCounts, position: int, counts: Floats) -> Floats:
    return by_class(counts)[..., position]


def _hits(decisions: Sequence[Decisions]) -> Floats:
    return np.asarray(np.mean([d.predicted == d.gold for d in decisions], axis=0))
