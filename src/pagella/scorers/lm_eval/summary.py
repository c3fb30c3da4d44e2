"""Scoring a whole task, each group within it and each subtask, as lm-eval averages them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from math import inf
from statistics import fmean

from pagella.core.errors import listing
from pagella.results.items import ScoredItem
from pagella.results.result import Result
from pagella.scorers.lm_eval.aggregations import AGGREGATIONS, JACKKNIFE, MEAN, agrees
from pagella.scorers.lm_eval.counting import Average, Part
from pagella.stats.intervals import mean_of
from pagella.stats.metric import ACCURACY, ACCURACY_NORM, Metric
from pagella.stats.scores import Estimate, Reference, Score, Slice
from pagella.store.evaluation import Evaluation
from pagella.store.marks import Figure, LmEvalMarks
from pagella.task.items import Question

_SACREBLEU = ("bleu", "chrf", "chrf++")
_CORRELATION = re.compile(r"pearson|spearman|corr(?!ect)|kappa|mcc")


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
            having = {s: parts[name][s] for s in scope.subtasks if s in parts[name]}
            average = Average(metrics[name], having, name not in scope.unweighted, items)
            if tally := average.tally():
                score = Score(tally.metric, tally.estimate(seed), scope.slice)
            else:
                score = Score(metrics[name], _mean_of_parts(average, seed), scope.slice)
            scores.append(score)
            # A result's tallies share their items, though only some subtasks may have a metric.
            if tally and not scope.slice and len(tally.keys) < len(items):
                tally = average.tally(range(len(items)))
            if tally and not scope.slice:
                tallies.append(tally)
            is_accuracy = metrics[name] in (ACCURACY, ACCURACY_NORM)
            if is_accuracy and (chance := _chance(average, questions)):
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


def _parts(marks: LmEvalMarks) -> dict[str, dict[str, Part]]:
    """Arrange the figures by metric, and then by subtask."""
    parts: defaultdict[str, dict[str, Part]] = defaultdict(dict)
    ends = pairwise(accumulate((subtask.items for subtask in marks.subtasks), initial=0))
    for subtask, (start, end) in zip(marks.subtasks, ends, strict=True):
        for name, figure in subtask.figures.items():
            parts[name][subtask.name] = Part(figure, range(start, end))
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


def _mean_of_parts(average: Average, seed: int) -> Estimate:
    """Average the parts' estimates, as if they were independent."""
    weights = [len(part.rows) if average.by_size else 1 for part in average.parts.values()]
    estimates = []
    for (subtask, part), weight in zip(average.parts.items(), weights, strict=True):
        tally = replace(average, parts={subtask: part}).tally()
        estimate = tally.estimate(seed) if tally else Estimate(part.figure.value, len(part.rows))
        estimates.append(estimate.scaled(weight / fmean(weights)))
    return mean_of(estimates)


def _chance(average: Average, questions: Sequence[Question]) -> float:
    """Return the accuracy of guessing, or 0 where some question has nothing to choose from."""
    by_part = [[questions[row] for row in part.rows] for part in average.parts.values()]
    if any(len(question.choices) < 2 for asked in by_part for question in asked):
        return 0
    chances = [fmean(len(q.accepted) / len(q.choices) for q in asked) for asked in by_part]
    return fmean(chances, [len(asked) if average.by_size else 1 for asked in by_part])


def _disagreement(score: Score, theirs: float | None) -> Iterator[str]:
    ours = score.estimate.value or 0.0
    if theirs is not None and not agrees(ours, theirs):
        name = " of ".join([score.name, *map(str, score.slice.values())])
        yield f"{name} is {ours:.4f} here, and {theirs:.4f} in lm-eval's results."


def _notes(marks: LmEvalMarks, parts: Mapping[str, Mapping[str, Part]]) -> Iterator[str]:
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
