"""Scoring a whole task, each group within it and each subtask, as lm-eval averages them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from math import inf
from statistics import fmean

import numpy as np

from pagella.core.errors import listing
from pagella.results.items import ScoredItem
from pagella.results.result import Result
from pagella.scorers.lm_eval.aggregations import (
    AGGREGATIONS,
    JACKKNIFE,
    MEAN,
    Aggregation,
    agrees,
)
from pagella.stats.classes import flat_examples
from pagella.stats.intervals import mean_of
from pagella.stats.metric import ACCURACY, ACCURACY_NORM, Floats, Metric, ratio
from pagella.stats.scores import Estimate, Reference, Score, Slice
from pagella.stats.tally import Tally
from pagella.store.evaluation import Evaluation
from pagella.store.marks import Figure, LmEvalMarks
from pagella.task.items import Question

_SACREBLEU = ("bleu", "chrf", "chrf++")
_CORRELATION = re.compile(r"pearson|spearman|corr(?!ect)|kappa|mcc")
_MOST_CELLS = 30_000_000  # in a group's tally, where each subtask has columns of its own


@dataclass(frozen=True)
class _Part:
    """One subtask's figure by one metric."""

    figure: Figure
    rows: range  # the positions of its items

    @property
    def kind(self) -> Aggregation:
        return AGGREGATIONS[self.figure.aggregation]


@dataclass(frozen=True)
class _Scope:
    """The whole task, a group within it, or one subtask."""

    slice: Slice
    subtasks: Sequence[str]
    figures: Mapping[str, float | None]  # lm-eval's, by metric
    unweighted: Collection[str] = ()


def summarise(
    evaluation: Evaluation,
    marks: LmEvalMarks,
    items: Sequence[ScoredItem],
    questions: Sequence[Question],
) -> Result:
    metrics, parts, seed = metrics_of(marks), _parts(marks), evaluation.options.seed
    scores, tallies, references, warnings = [], [], [], list(marks.warnings)
    for scope in _scopes(marks, metrics):
        for name, theirs in scope.figures.items():
            having = [parts[name][subtask] for subtask in scope.subtasks if subtask in parts[name]]
            by_size = name not in scope.unweighted
            if tally := _tally(metrics[name], having, by_size, items):
                score = Score(tally.metric, tally.estimate(seed), scope.slice)
                tallies += [] if scope.slice else [_on_all_items(tally, having, items)]
            else:
                estimate = _mean_of_parts(metrics[name], having, by_size, items, seed)
                score = Score(metrics[name], estimate, scope.slice)
            scores.append(score)
            is_accuracy = metrics[name] in (ACCURACY, ACCURACY_NORM)
            if is_accuracy and (chance := _chance(having, by_size, questions)):
                references.append(Reference("chance", "baseline", name, chance, scope.slice))
            warnings += _disagreement(score, theirs)
    # A figure that cannot be tested is the headline only if there is no other.
    untested = {score.name for score in scores} - {tally.name for tally in tallies}
    scores.sort(key=lambda score: 2 if score.slice else score.name in untested)
    notes = list(_notes(marks, parts))
    return Result(evaluation, scores, items, references, warnings, notes, tallies=tallies)


def metrics_of(marks: LmEvalMarks) -> dict[str, Metric]:
    """Give each metric one range and direction, however many subtasks have it."""
    return {
        name: _metric(name, [part.figure for part in by_subtask.values()])
        for name, by_subtask in _parts(marks).items()
    }


def _parts(marks: LmEvalMarks) -> dict[str, dict[str, _Part]]:
    """Arrange the figures by metric, and then by subtask."""
    parts: defaultdict[str, dict[str, _Part]] = defaultdict(dict)
    ends = pairwise(accumulate((subtask.items for subtask in marks.subtasks), initial=0))
    for subtask, (start, end) in zip(marks.subtasks, ends, strict=True):
        for name, figure in subtask.figures.items():
            parts[name][subtask.name] = _Part(figure, range(start, end))
    return parts


def _metric(name: str, figures: Sequence[Figure]) -> Metric:
    kinds, lower = {figure.aggregation for figure in figures}, figures[0].lower_is_better
    values = {row[0] for figure in figures for row in figure.marks}
    is_binary = kinds == {MEAN} and values <= {0, 1} and not lower
    for known in (ACCURACY, ACCURACY_NORM):
        if is_binary and name == known.name:
            return known
    lows, highs = zip(*(_range(name, figure) for figure in figures), strict=True)
    return Metric(
        name,
        min(lows),
        max(highs),
        lower,
        is_binary,
        is_exponential=all(kind.endswith("perplexity") for kind in kinds),
        is_users=not (kinds == {name} and name in _SACREBLEU),
        # Counts of one kind must never be read as another's, in a run that it is compared with.
        checksum=" ".join(sorted(kinds - {MEAN, JACKKNIFE, "", *_SACREBLEU})),
    )


def _range(name: str, figure: Figure) -> tuple[float, float]:
    """A metric of unknown range is a share if all its values are, and else has no bounds."""
    if figure.marks and (known := AGGREGATIONS[figure.aggregation].range):
        return known
    values = [figure.value or 0.0]
    if figure.aggregation != JACKKNIFE:
        values += [total / sum(count or [1]) for total, *count in figure.marks if count != [0]]
    low = -1 if _CORRELATION.search(name.lower()) else 0
    return (low, 1) if low <= min(values) and max(values) <= 1 else (-inf, inf)


def _scopes(marks: LmEvalMarks, metrics: Collection[str]) -> Iterator[_Scope]:
    for group in marks.groups:
        if group.level:
            yield _Scope({group.level: group.name}, group.subtasks, group.figures, group.unweighted)
        else:  # it needs a headline, even if no subtask has the metrics that it names
            figures = group.figures or dict.fromkeys(metrics)
            yield _Scope({}, [s.name for s in marks.subtasks], figures, group.unweighted)
    for subtask in marks.subtasks:
        values = {name: figure.value for name, figure in subtask.figures.items()}
        yield _Scope({"subtask": subtask.name} if marks.groups else {}, [subtask.name], values)


def _tally(
    metric: Metric, parts: Sequence[_Part], by_size: bool, items: Sequence[ScoredItem]
) -> Tally | None:
    """Tally the mean of the parts' scores. None if one has no marks, or if they are too many."""
    if not all(part.figure.marks for part in parts):
        return None
    members = [items[row] for part in parts for row in part.rows]
    keys, groups = [item.key for item in members], [item.group for item in members]
    blocks = [np.array(part.figure.marks, float) for part in parts]
    weigh_alike = by_size or len({*map(len, blocks)}) == 1  # each item, whatever its subtask
    if weigh_alike and not any(part.kind.from_counts for part in parts):
        return Tally(metric, keys, groups, np.concatenate(blocks))
    # Each part has a column that counts its items, and then those of its marks.
    spans = list(pairwise(accumulate((1 + block.shape[1] for block in blocks), initial=0)))
    if len(parts) > 1 and len(members) * spans[-1][1] > _MOST_CELLS:
        return None

    def spread(block: Floats, span: tuple[int, int]) -> Floats:
        rows = np.zeros((*block.shape[:-1], spans[-1][1]))
        rows[..., span[0]], rows[..., span[0] + 1 : span[1]] = 1, block
        return rows

    def score(sums: Floats) -> Floats:
        totals = np.zeros((*sums.shape[:-1], 2))
        for part, (start, end) in zip(parts, spans, strict=True):
            size, counts = sums[..., start], sums[..., start + 1 : end]
            weight = size if by_size else size > 0
            totals[..., 0] += np.where(size > 0, weight * part.kind.score(counts, size), 0)
            totals[..., 1] += weight
        return ratio(totals)

    examples = [
        spread(flat_examples(block.shape[1] // 3), span)
        for part, block, span in zip(parts, blocks, spans, strict=True)
        if part.kind.is_of_classes
    ]
    imagined = np.concatenate(examples, axis=1) if examples else None
    metric = replace(metric, is_binary=False, from_counts=score, examples=imagined)
    return Tally(metric, keys, groups, np.concatenate(list(map(spread, blocks, spans))))


def _on_all_items(tally: Tally, parts: Sequence[_Part], items: Sequence[ScoredItem]) -> Tally:
    """Pad a metric that only some subtasks have, since a result's tallies share their items."""
    if len(tally.keys) == len(items):
        return tally
    metric, width = tally.metric, tally.counts.shape[1]
    rows, counts = [row for part in parts for row in part.rows], np.zeros((len(items), width + 2))
    counts[rows, :width], counts[rows, width], counts[:, -1] = tally.counts, 1, 1

    def score(sums: Floats) -> Floats:
        return metric.from_counts(sums[..., :width]) if metric.from_counts else ratio(sums)

    padding = [(0, 0), (0, 0), (0, 2)]
    examples = None if metric.examples is None else np.pad(metric.examples, padding)
    padded = replace(metric, is_binary=False, from_counts=score, examples=examples)
    return Tally(padded, [item.key for item in items], [item.group for item in items], counts)


def _mean_of_parts(
    metric: Metric, parts: Sequence[_Part], by_size: bool, items: Sequence[ScoredItem], seed: int
) -> Estimate:
    """Average the parts' estimates, as if they were independent."""
    weights, estimates = [len(part.rows) if by_size else 1 for part in parts], []
    for part, weight in zip(parts, weights, strict=True):
        tally = _tally(metric, [part], True, items)
        estimate = tally.estimate(seed) if tally else Estimate(part.figure.value, len(part.rows))
        estimates.append(estimate.scaled(weight / fmean(weights)))
    return mean_of(estimates)


def _chance(parts: Sequence[_Part], by_size: bool, questions: Sequence[Question]) -> float:
    """Return the accuracy of guessing, or 0 where some question has nothing to choose from."""
    by_part = [[questions[row] for row in part.rows] for part in parts]
    if any(len(question.choices) < 2 for asked in by_part for question in asked):
        return 0
    chances = [fmean(len(q.accepted) / len(q.choices) for q in asked) for asked in by_part]
    return fmean(chances, [len(part.rows) if by_size else 1 for part in parts])


def _disagreement(score: Score, theirs: float | None) -> Iterator[str]:
    ours = score.estimate.value or 0.0
    if theirs is not None and not agrees(ours, theirs):
        name = " of ".join([score.name, *map(str, score.slice.values())])
        yield f"{name} is {ours:.4f} here, and {theirs:.4f} in lm-eval's results."


def _notes(marks: LmEvalMarks, parts: Mapping[str, Mapping[str, _Part]]) -> Iterator[str]:
    def aggregated_by(kind: str) -> str:
        figures = ((name, part.figure) for name in parts for part in parts[name].values())
        return listing({n: 0 for n, f in figures if f.aggregation == kind and f.value is not None})

    yield from marks.notes
    if marks.groups and (names := listing(marks.groups[0].unweighted)):
        yield f"In {names}, every subtask weighs the same, whatever its size."
    if names := aggregated_by(JACKKNIFE):
        yield f"The task's own code aggregates {names}: intervals and tests are by jackknife."
    if names := aggregated_by(""):
        yield f"There is no interval or test for {names}: the aggregation cannot be resampled."
