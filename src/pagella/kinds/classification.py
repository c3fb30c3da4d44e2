"""Scoring the kind label: which scores it reports, in which order, and against which baselines."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pagella.core.task import Task
from pagella.kinds import decisions, questions
from pagella.kinds.decisions import Classified, groups_of, outcomes_of
from pagella.kinds.result import Result
from pagella.stats import bootstrap, classes
from pagella.stats.bootstrap import CountMetric
from pagella.stats.classes import Decisions, text_counts
from pagella.stats.intervals import proportion
from pagella.stats.scores import (
    CALIBRATED,
    Estimate,
    Floats,
    Reference,
    Score,
    Slice,
    flag_warnings,
)
from pagella.stats.tally import Tally
from pagella.store.evaluation import Evaluation
from pagella.task.labels import Label, class_key
from pagella.task.settings import LabelSettings

OfCounts = Callable[[Floats], Floats]
_FLAGS = questions.FLAGS | {
    "truncated": "had a text too long for the model, which read only part of it"
}


@dataclass(frozen=True)
class _Variant:
    """The plain or the calibrated decisions of each prompt, and their counts in every resample."""

    suffix: str
    labels: Mapping[str, Label]
    decided: Mapping[str, Sequence[Decisions]]  # by label, then by prompt
    counts: Mapping[str, Sequence[Floats]]
    groups: Sequence[str]

    @property
    def lacks_a_class(self) -> bool:
        every = (counts[0] for by_prompt in self.counts.values() for counts in by_prompt)
        return any(np.isnan(classes.f1(counts)).any() for counts in every)

    def overall(self, metric: str, labels: Sequence[str], place: Slice) -> Score:
        if metric == "accuracy" and not self.suffix:
            hits = _hits([each for name in labels for each in self.decided[name]])
            return Score(metric, proportion(hits, self.groups), place)
        scored = [
            (_function(metric, self.labels[name]), counts)
            for name in labels
            for counts in self.counts[name]
        ]
        return Score(metric + self.suffix, self._estimate(scored, _least(metric)), place)

    def by_class(self, name: str, place: Slice) -> Iterator[Score]:
        [decided], [counts] = self.decided[name], self.counts[name]
        for k, class_name in enumerate(self.labels[name].classes):
            for metric, of_each_class, among in (
                # Recall first, since a table's row takes the first n and the class's size is meant.
                ("recall", classes.recall, np.flatnonzero(decided.gold == k)),
                ("precision", classes.precision, np.flatnonzero(decided.predicted == k)),
                ("f1", classes.f1, np.flatnonzero(decided.gold == k)),
            ):
                if self.suffix or metric == "f1":
                    score = partial(_of_class, of_each_class, k)
                    found = replace(self._estimate([(score, counts)]), n=len(among))
                else:
                    found = self._share(name, among)
                yield Score(metric + self.suffix, found, {**place, "class": class_name})

    def _estimate(self, scored: Sequence[tuple[OfCounts, Floats]], least: float = 0) -> Estimate:
        """The mean of some scores, each of its own counts."""
        kinds = max(counts.shape[-1] for _, counts in scored)

        def smoothed(total: Floats) -> Floats:
            examples = classes.example_counts(total.shape[-1])
            return bootstrap.smoothed(total, examples.take(range(kinds), axis=1, mode="wrap"))

        resampled = np.mean([score(counts) for score, counts in scored], axis=0)
        imagined = np.mean([score(smoothed(counts[0])) for score, counts in scored], axis=0)
        return bootstrap.estimate(resampled, imagined, self.groups, least)

    def _share(self, name: str, among: np.ndarray) -> Estimate:
        """Wilson's interval keeps its width at 0 and 1, where a collapsed model ends up."""
        [decided] = self.decided[name]
        hits = decided.predicted[among] == decided.gold[among]
        return proportion(hits.tolist(), [self.groups[row] for row in among])


def _of_class(of_each_class: OfCounts, position: int, counts: Floats) -> Floats:
    return of_each_class(counts)[..., position]


def summarise(
    evaluation: Evaluation, settings: LabelSettings, prompts: Sequence[Classified]
) -> Result:
    """The scores of one prompt, or their mean over several."""
    task, first = evaluation.task, prompts[0]
    outcomes = [each for own in zip(*map(outcomes_of, prompts), strict=True) for each in own]
    warnings = [*decisions.warnings(first, settings), *flag_warnings(outcomes, _FLAGS)]
    if not first.items[0].gold:
        notes = ["If the data has gold labels, name their column with --column label=NAME."]
        return Result(evaluation, (), outcomes, warnings=warnings, notes=notes)

    scores, lacks_a_class = _scores(task, prompts, settings.seed)
    notes = [*decisions.notes(first, settings), *_interval_notes(scores[0])]
    if task.subtasks:
        notes.insert(
            0, "The task has no overall score: its subtasks are ranked apart, the main one first."
        )
    result = Result(evaluation, scores, outcomes, list(_baselines(task, first)), warnings, notes)
    if first.has_whole_words and not settings.whole_word:
        result = replace(result, scorers={"whole_word": "yes"})
    if written := [each.written for each in prompts if each.written]:
        by_item = list(zip(*(each.outcomes for each in written), strict=True))
        for name, measure in questions.other_readings(outcomes).items():
            scores.append(Score(name, questions.share(measure, by_item)))
        result = questions.with_reading(result, settings, written)
    tallies = list(_tallies(task, prompts))
    return replace(result, tallies=tallies, metrics_version=2 if lacks_a_class else 1)


def _subtasks(task: Task, classified: Classified) -> list[tuple[Slice, Sequence[str]]]:
    """The slice and labels of each official score, for the subtasks that were attempted."""
    if not task.subtasks:
        return [({}, list(classified.labels))]
    return [
        ({"subtask": subtask}, labels)
        for subtask, labels in task.subtasks.items()
        if set(labels) <= classified.labels.keys()
    ]


def _official(task: Task) -> list[str]:
    return list(dict.fromkeys(metric.removesuffix(CALIBRATED) for metric in task.metrics))


def _comparable(task: Task) -> list[str]:
    """The metrics of the whole task: with several labels, only the official ones are."""
    others = ["macro_f1", "accuracy"] if len(task.gold) == 1 else []
    return list(dict.fromkeys([*_official(task), *others]))


def _scores(task: Task, prompts: Sequence[Classified], seed: int) -> tuple[list[Score], bool]:
    """And whether any macro-F1 among them goes without a class that never occurs."""
    first, official = prompts[0], _official(task)

    def of_the_task(variants: Sequence[_Variant], within: Slice) -> Iterator[Score]:
        for place, labels in _subtasks(task, first):
            for metric in official:
                yield from (each.overall(metric, labels, {**place, **within}) for each in variants)

    variants, several = _variants(task, prompts, None, seed), len(task.gold) > 1
    found = list(of_the_task(variants, {}))
    for name, label in first.labels.items():
        place: Slice = {"label": name} if several else {}
        for metric in ("macro_f1", "accuracy", "f1_positive")[: 3 if label.positive else 2]:
            if several or metric not in official:
                detail = metric not in (*official, "f1_positive")
                overall = [variant.overall(metric, [name], place) for variant in variants]
                found += [replace(score, detail=detail) for score in overall]
        for variant in variants if len(prompts) == 1 else ():
            detail = several or bool(variant.suffix)
            found += [replace(score, detail=detail) for score in variant.by_class(name, place)]
    lacks_a_class = any(variant.lacks_a_class for variant in variants)
    for within, rows in questions.slices_of([item.slice for item in first.items]):
        variants = _variants(task, prompts, rows, seed)
        found += of_the_task(variants, within)
        lacks_a_class |= "macro_f1" in official and any(each.lacks_a_class for each in variants)
    return found, lacks_a_class


def _by_suffix(task: Task, prompts: Sequence[Classified]) -> dict[str, dict[str, list[Decisions]]]:
    """The headline's first."""
    found = {"": {name: [each.plain[name] for each in prompts] for name in prompts[0].plain}}
    if prompts[0].calibrated:
        found[CALIBRATED] = {
            name: [each.calibrated[name] for each in prompts] for name in found[""]
        }
    return dict(reversed(found.items())) if task.metrics[0].endswith(CALIBRATED) else found


def _variants(
    task: Task, prompts: Sequence[Classified], rows: Sequence[int] | None, seed: int
) -> list[_Variant]:
    """All are scored on the same resamples of items, and calibrated again in each."""
    items = prompts[0].items
    groups = groups_of(items if rows is None else [items[row] for row in rows])
    chosen = {
        suffix: {name: [d if rows is None else d.on(rows) for d in own] for name, own in by.items()}
        for suffix, by in _by_suffix(task, prompts).items()
    }
    together = [each for by in chosen.values() for own in by.values() for each in own]
    counts = iter(classes.resampled_counts(together, groups, seed))
    return [
        _Variant(
            suffix, prompts[0].labels, by, {n: [next(counts) for _ in by[n]] for n in by}, groups
        )
        for suffix, by in chosen.items()
    ]


def _function(metric: str, label: Label, order: Sequence[str] = ()) -> OfCounts:
    names = list(order or label.classes)
    return classes.class_metric(metric, names.index(label.positive) if label.positive else None)


def _baselines(task: Task, classified: Classified) -> Iterator[Reference]:
    counts = {name: text_counts(each).sum(axis=0) for name, each in classified.plain.items()}
    guesses = {"majority": classes.majority_counts, "chance": classes.chance_counts}
    for place, names in _subtasks(task, classified):
        for metric in _comparable(task):
            for guesser, guess in guesses.items():
                values = [_function(metric, classified.labels[n])(guess(counts[n])) for n in names]
                if not np.isnan(value := float(np.mean(values))):
                    yield Reference(guesser, "baseline", metric, value, place)


def _tallies(task: Task, prompts: Sequence[Classified]) -> Iterator[Tally]:
    """A paired test swaps decisions as they are: it does not calibrate again."""
    first = prompts[0]
    keys, groups = [item.key for item in first.items], groups_of(first.items)
    for place, names in _subtasks(task, first):
        for metric in _comparable(task):
            for suffix, by_label in _by_suffix(task, prompts).items():
                decided = [each for name in names for each in by_label[name]]
                counts, summed = _counted(metric, first.labels[names[0]], decided)
                on_request = metric not in _official(task)
                yield Tally(metric + suffix, keys, groups, counts, summed, place, None, on_request)


def _counted(
    metric: str, label: Label, decided: Sequence[Decisions]
) -> tuple[Floats, CountMetric | None]:
    if metric == "accuracy":
        return _hits(decided)[:, None], None
    # In one order whatever the order of --label, since two runs' columns must mean the same.
    names = sorted(label.classes, key=class_key)
    order = list(map(label.classes.index, names))
    counts = np.stack([text_counts(each)[..., order] for each in decided], axis=1)
    shape, score = counts.shape[1:], _function(metric, label, names)

    def value(sums: Floats) -> Floats:
        each = np.nan_to_num(score(sums.reshape(*sums.shape[:-1], *shape)))
        return np.asarray(each.mean(axis=-1))

    examples = np.tile(classes.example_counts(len(names)).reshape(2, len(names), -1), len(decided))
    return counts.reshape(len(counts), -1), CountMetric(value, examples, _least(metric))


def _hits(decided: Sequence[Decisions]) -> Floats:
    return np.asarray(np.mean([each.predicted == each.gold for each in decided], axis=0))


def _least(metric: str) -> float:
    return -1.0 if metric == "mcc" else 0.0


def _interval_notes(headline: Score) -> Iterator[str]:
    if headline.estimate.low is None:
        yield "There is no interval, as that takes two or more independent texts or groups."
