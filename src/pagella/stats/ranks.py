"""Models' means over tasks, and the ranks that the data allow. docs/statistics.md has the reasons.

A rank's range counts the models that are clearly better and clearly worse, by the paired test of
`pagella compare` with Holm's correction. Ranking each resample would be simpler, and is too narrow
where models tie.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from math import hypot

import numpy as np
from scipy.special import ndtr

from pagella.stats.intervals import NORMAL_QUANTILE, group_numbers, mean_of
from pagella.stats.metric import Floats, Metric
from pagella.stats.paired import SIGNIFICANCE, holm, paired
from pagella.stats.scores import Estimate
from pagella.stats.tally import Tally, least_favourable

_DRAWS, _DRAWS_A_MODEL = 4000, 100  # Holm's threshold falls with the number of models
_BORDERLINE = 0.015  # four standard errors of a drawn p-value of 0.05
_BLOCK_CELLS = 4_000_000
_ROUNDING = 1e-12


@dataclass(frozen=True)
class TaskScores:
    """One task, with every model's score on the same items."""

    metric: Metric
    estimates: Sequence[Estimate]
    tallies: Sequence[Tally] = ()  # aligned. Without them, only the intervals tell models apart
    chance: float = 0.0  # what guessing would score, if that is known
    zero: float = 0.0  # the scores that count as 0 and as 1 in a mean
    one: float = 1.0

    def rescaled(self, model: int) -> Estimate:
        span = self.one - self.zero
        return self.estimates[model].scaled(1 / span, -self.zero / span)


def on_one_scale(tasks: Sequence[TaskScores], above_chance: bool = False) -> list[TaskScores]:
    """Map bounded scores to 0 at the worst, or at chance, and 1 at the best.

    Scores that share a scale already stay as they are, unless chance is to be 0.
    """
    chances = [task.chance if above_chance else 0.0 for task in tasks]
    if len({(task.metric.worst, task.metric.best) for task in tasks}) == 1 and not any(chances):
        return list(tasks)
    return [
        replace(task, zero=chance or task.metric.worst, one=task.metric.best)
        for task, chance in zip(tasks, chances, strict=True)
    ]


@dataclass(frozen=True)
class Standing:
    mean: Estimate
    rank: int
    rank_low: int  # the best that the data allow
    rank_high: int
    scores: Sequence[float]  # on each task, as it went into the mean


def standings(tasks: Sequence[TaskScores]) -> list[Standing]:
    """Rank the models on tasks that are `on_one_scale`. They keep the order given."""
    lower_is_better = tasks[0].metric.lower_is_better and tasks[0].zero < tasks[0].one
    count = len(tasks[0].estimates)
    scores = [[task.rescaled(model) for task in tasks] for model in range(count)]
    means = list(map(mean_of, scores))
    values = np.array([mean.value for mean in means]) * (-1 if lower_is_better else 1)
    p = np.ones((count, count))
    is_paired = all(task.tallies for task in tasks)
    for (a, b), p_value in _paired_ps(tasks, values) if is_paired else _unpaired_ps(means):
        p[a, b] = p[b, a] = p_value
    clear = np.zeros((count, count), dtype=bool)
    for model in range(count):
        others = np.arange(count) != model
        clear[model, others] = np.array(holm(p[model, others].tolist())) < SIGNIFICANCE
    clear |= clear.T  # so that two models' ranges never disagree about which is ahead
    return [
        Standing(
            means[model],
            rank=1 + int((values > value + _ROUNDING).sum()),
            rank_low=1 + int((clear[model] & (values > value)).sum()),
            rank_high=count - int((clear[model] & (values < value)).sum()),
            scores=[score.value or 0.0 for score in scores[model]],
        )
        for model, value in enumerate(values)
    ]


def _paired_ps(
    tasks: Sequence[TaskScores], values: Floats
) -> Iterator[tuple[tuple[int, int], float]]:
    order = np.argsort(-values, kind="stable").tolist()
    draws = max(_DRAWS, _DRAWS_A_MODEL * len(order)) if len(order) > 1 else 1
    sums = [_swapped_sums(task.tallies, draws, seed) for seed, task in enumerate(tasks)]
    for a, b in combinations(order, 2):
        pairs = [(task.tallies[a], task.tallies[b]) for task in tasks]
        moved = [(by_model[a], by_model[b]) for by_model in sums]
        if worst := least_favourable(pairs):
            pairs = worst
            both = (_swapped_sums(pair, draws, seed) for seed, pair in enumerate(pairs))
            moved = [(first, second) for first, second in both]
        leads = sum(
            _lead(pair[0], *swapped) / (task.one - task.zero)
            for task, pair, swapped in zip(tasks, pairs, moved, strict=True)
        )
        assert isinstance(leads, np.ndarray)
        p = float(np.mean(np.abs(leads) >= abs(leads[0]) * (1 - _ROUNDING) - _ROUNDING))
        if len(tasks) == 1 and abs(p - SIGNIFICANCE) < _BORDERLINE:
            first, second = (replace(tally, doubt=None) for tally in pairs[0])
            p = paired(first, second).p  # so that `compare` gives the same verdict
        yield (a, b), 1.0 if worst and leads[0] <= 0 else p


def _swapped_sums(tallies: Sequence[Tally], draws: int, seed: int) -> list[Floats]:
    """Sum each model's counts in the same random halves of the groups, after all the groups."""
    member = group_numbers(tallies[0].groups)
    counts = np.hstack([tally.counts for tally in tallies])
    totals = np.zeros((member.max() + 1, counts.shape[1]))
    np.add.at(totals, member, counts)
    random, step = np.random.default_rng(seed), max(1, _BLOCK_CELLS // len(totals))
    blocks = [totals.sum(axis=0, keepdims=True)]
    for done in range(1, draws, step):
        halves = random.integers(2, size=(min(step, draws - done), len(totals)), dtype=bool)
        blocks.append(halves.astype(float) @ totals)
    return np.hsplit(np.concatenate(blocks), len(tallies))


def _lead(tally: Tally, a: Floats, b: Floats) -> Floats:
    """Measure a's lead over b where each keeps its half of the groups, and they swap the rest."""
    return tally.score(a + b[0] - b) - tally.score(b + a[0] - a)


def _unpaired_ps(means: Sequence[Estimate]) -> Iterator[tuple[tuple[int, int], float]]:
    """Test by the intervals' inner halves. That is cautious, since the models share items."""
    order = sorted(range(len(means)), key=lambda model: means[model].value or 0.0)
    for a, b in combinations(order, 2):
        lower, upper = means[a], means[b]
        if lower.value is None or upper.value is None or lower.high is None or upper.low is None:
            continue
        if reach := hypot(lower.high - lower.value, upper.value - upper.low):
            yield (a, b), 2 * float(ndtr((lower.value - upper.value) / reach * NORMAL_QUANTILE))
