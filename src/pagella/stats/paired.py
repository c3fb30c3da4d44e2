"""Paired tests of two runs on the same items. docs/statistics.md gives the reasons.

If neither run is better, their outcomes could as well be swapped, a whole group at a time.
Groups with the same counts are interchangeable, so only how many of each kind are swapped is
drawn: 20,000 separate items are three kinds.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import hypot, sqrt

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln, ndtri

from pagella.stats.intervals import NORMAL_QUANTILE, group_numbers, proportion, quantile, wilson
from pagella.stats.metric import Floats, Metric
from pagella.stats.tally import Tally, least_favourable

Counts = NDArray[np.intp]

SIGNIFICANCE = 0.05
POWER = 0.8
FEWEST_GROUPS = 6  # five that all go one way give p = 2/2^5, which is above 0.05
_DRAWS = 10_000
_LONGEST_CONVOLUTION = 50_000
_BLOCK_CELLS = 2_000_000
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Paired:
    a: float
    b: float
    low: float  # of b minus a
    high: float
    p: float
    differing_groups: int
    detectable: float | None  # None where significance is impossible
    needs_grading: bool = False  # the difference is clear only while doubtful replies go ungraded


def paired(a: Tally, b: Tally) -> Paired:
    """Test the difference between two aligned tallies."""
    if a.metric.from_counts:
        return paired_scores(a.counts, b.counts, a.groups, a.metric)
    test = _paired_marks(a, b)
    b_leads = test.b > test.a
    if not (worst := least_favourable([(b, a) if b_leads else (a, b)])):
        return test
    [(leader, rival)] = worst
    lead = _paired_marks(rival, leader)
    p = max(test.p, lead.p if lead.b > lead.a else 1.0)
    low, high = (
        (min(test.low, lead.low), test.high) if b_leads else (test.low, max(test.high, -lead.low))
    )
    return replace(test, low=low, high=high, p=p, needs_grading=test.p < SIGNIFICANCE <= p)


def _paired_marks(a: Tally, b: Tally) -> Paired:
    """Test marks on any scale. Without bounds, the lowest and highest mark stand for them."""
    marks = np.hstack([a.counts, b.counts])
    ends = (a.metric.low, a.metric.high) if a.metric.is_bounded else (marks.min(), marks.max())
    low, span = float(ends[0]), float(ends[1] - ends[0]) or 1.0
    test = paired_means((marks[:, 0] - low) / span, (marks[:, 1] - low) / span, a.groups)
    return replace(
        test,
        a=test.a * span + low,
        b=test.b * span + low,
        low=test.low * span,
        high=test.high * span,
        detectable=test.detectable and test.detectable * span,
    )


def paired_means(a: Floats, b: Floats, groups: Sequence[Hashable]) -> Paired:
    """Test marks from 0 to 1. The interval holds the differences that the test would not reject."""
    member = group_numbers(groups)
    gaps, sizes = np.bincount(member, b - a).astype(float), np.bincount(member)
    differing = gaps[np.abs(gaps) > _ROUNDING]
    p, detectable = total_p(differing), None
    if len(differing) < FEWEST_GROUPS:
        # Inverting so weak a test could give no width, so the losses and gains bound it instead.
        low = -(proportion(np.maximum(a - b, 0), groups).high or 0)
        high = proportion(np.maximum(b - a, 0), groups).high or 0
    else:
        low, high, stderr = _invert(gaps, sizes, p)
        low, high = _with_width(low, high, sizes)
        detectable = max(_detectable(stderr, sizes), FEWEST_GROUPS / len(a))
    return Paired(float(a.mean()), float(b.mean()), low, high, p, len(differing), detectable)


def paired_scores(a: Floats, b: Floats, groups: Sequence[Hashable], metric: Metric) -> Paired:
    """Test two scores of summed counts, given a row of counts for each item."""

    def score(sums: Floats) -> Floats:
        assert metric.from_counts
        return np.asarray(np.nan_to_num(metric.from_counts(sums)))

    member = group_numbers(groups)
    sizes, totals = np.bincount(member), np.zeros((member.max() + 1, 2, a.shape[1]))
    np.add.at(totals, member, np.stack([a, b], axis=1))
    sum_a, sum_b = totals.sum(axis=0)
    score_a, score_b = float(score(sum_a)), float(score(sum_b))
    gap, gaps = score_b - score_a, totals[:, 1] - totals[:, 0]
    differing = gaps[gaps.any(axis=1)]
    p = _swap_p(differing, lambda moved: score(sum_b - moved) - score(sum_a + moved))

    resampled = np.concatenate([score(s[:, 1]) - score(s[:, 0]) for s in _resamples(totals)])
    stderr = float(resampled.std()) * sqrt(len(sizes) / max(len(sizes) - 1, 1))
    # One more item of each kind, which only one of the runs has right.
    examples = np.zeros_like(a[:1]) if metric.examples is None else metric.examples
    shifts = (score(sum_b + examples) - score(sum_a + examples[::-1]) - gap).ravel()
    reach, span = stderr * quantile(sizes), metric.high - metric.low
    low = max(gap - hypot(reach, *shifts[shifts < 0]), min(gap, -span))
    high = min(gap + hypot(reach, *shifts[shifts > 0]), max(gap, span))

    # The p-value decides which side of 0 an end is on.
    if p >= SIGNIFICANCE:
        low, high = min(low, 0.0), max(high, 0.0)
    elif low <= 0 <= high:
        nearest = gap * (1 + NORMAL_QUANTILE / float(ndtri(p / 2)))  # Miettinen's, from p itself
        low, high = (nearest, high) if gap > 0 else (low, nearest)
    detectable = _detectable(stderr, sizes) if len(differing) >= FEWEST_GROUPS else None
    return Paired(score_a, score_b, low, high, p, len(differing), detectable)


def items_needed(a: Tally, b: Tally) -> float:
    """Count the items like these on which the test would find this difference 80% of the time."""
    gaps = np.bincount(group_numbers(a.groups), b.item_marks() - a.item_marks())
    difference = b.score(b.counts.sum(axis=0)) - a.score(a.counts.sum(axis=0))
    reach = NORMAL_QUANTILE + ndtri(POWER)
    return float(reach**2 * (gaps @ gaps) / (len(a.keys) * difference**2))


def holm(ps: Sequence[float]) -> list[float]:
    """Correct p-values so that the chance of any false alarm among them stays at their level."""
    corrected, highest = list(ps), 0.0
    for rank, position in enumerate(sorted(range(len(ps)), key=ps.__getitem__)):
        highest = max(highest, min(1.0, (len(ps) - rank) * ps[position]))
        corrected[position] = highest
    return corrected


def total_p(gaps: Floats) -> float:
    """Return the p-value of the differing groups' total gap.

    It is exact for whole numbers, where the swapped total is a sum of binomials, one for each size.
    """
    steps = np.abs(gaps).round().astype(int)
    if steps.sum() > _LONGEST_CONVOLUTION or not np.allclose(steps, np.abs(gaps)):
        return _swap_p(gaps[:, None], lambda moved: gaps.sum() - 2 * moved[:, 0])
    chances: NDArray[np.floating] = np.ones(1)
    for step, count in zip(*np.unique(steps, return_counts=True), strict=True):
        spread = np.zeros(step * count + 1)
        spread[::step] = _binomial(np.arange(count + 1), count)
        chances = np.convolve(chances, spread)
    lesser = min(steps[gaps > 0].sum(), steps[gaps < 0].sum())
    return min(1.0, 2 * float(chances[: lesser + 1].sum()))


def _swap_p(gaps: Floats, difference: Callable[[Floats], Floats]) -> float:
    """`difference` is the runs' difference after these counts have moved from b to a."""
    if not len(gaps):
        return 1.0
    observed = abs(difference(np.zeros_like(gaps[:1]))[0]) * (1 - _ROUNDING) - _ROUNDING
    extreme = (chances[np.abs(difference(moved)) >= observed] for moved, chances in _swaps(gaps))
    return min(1.0, float(sum(map(np.sum, extreme))))


def _invert(gaps: Floats, sizes: Counts, p: float) -> tuple[float, float, float]:
    """Return the interval's ends, and the standard error.

    A swap counts against a supposed difference just when the swapped groups' own mean lies beyond
    it, so the ends are quantiles of those means (Hartigan 1969).
    """
    blocks = zip(*_swaps(np.column_stack([gaps, sizes])), strict=True)
    moved, chances = map(np.concatenate, blocks)
    some = moved[:, 1] > 0
    means = moved[some, 0] / moved[some, 1]
    tail = SIGNIFICANCE / 2 - chances[~some].sum()  # swapping nothing counts against both ends
    low, high = (sign * _lower_end(sign * means, chances[some], tail) for sign in (1, -1))

    # The p-value is exact and the swaps are drawn, so it decides which side of 0 an end is on.
    if p >= SIGNIFICANCE:
        low, high = min(low, 0.0), max(high, 0.0)
    elif gaps.sum() > 0:
        low = max(low, float(means[means > 0].min()))
    else:
        high = min(high, float(means[means < 0].max()))
    return low, high, sqrt(np.cov(means, aweights=chances[some], bias=True))


def _with_width(low: float, high: float, sizes: Counts) -> tuple[float, float]:
    """Widen an interval of no width, from groups that all differ alike, to that of a share."""
    if high - low > _ROUNDING:
        return low, high
    gap = abs(high)
    least, most = wilson(min(gap, 1.0), float(sizes.sum()), quantile(sizes))
    if gap <= _ROUNDING:
        return -most, most
    return (least, most) if high > 0 else (-most, -least)


def _lower_end(values: Floats, chances: Floats, tail: float) -> float:
    order = values.argsort()
    return float(values[order][np.searchsorted(chances[order].cumsum(), tail)])


def _detectable(stderr: float, sizes: Counts) -> float:
    return stderr * (quantile(sizes) + quantile(sizes, POWER))


def _swaps(rows: Floats) -> Iterator[tuple[Floats, Floats]]:
    """Yield blocks of sums of a random half of the rows, with their chances: all, if few."""
    kinds, counts = _kinds(rows)
    if np.log(counts + 1).sum() <= np.log(_DRAWS):
        taken = np.indices((counts + 1).tolist()).reshape(len(counts), -1).T
        yield taken @ kinds, _binomial(taken, counts).prod(axis=1)
        return
    # The data as it is counts as one draw, so that p is never 0.
    yield np.zeros_like(kinds[:1]), np.full(1, 1 / _DRAWS)
    random = np.random.default_rng(0)
    one_by_one = len(rows) < 16 * len(kinds)  # a toss costs far less than a binomial draw
    for size in _blocks(_DRAWS - 1, rows if one_by_one else kinds):
        if one_by_one:
            moved = random.integers(2, size=(size, len(rows)), dtype=bool).astype(float) @ rows
        else:
            moved = random.binomial(counts, 0.5, (size, len(kinds))) @ kinds
        yield moved, np.full(size, 1 / _DRAWS)


def _resamples(rows: Floats) -> Iterator[Floats]:
    """Yield blocks of sums of as many rows, drawn with replacement."""
    kinds, counts = _kinds(rows)
    random = np.random.default_rng(0)
    for size in _blocks(_DRAWS // 5, kinds):
        weights = random.multinomial(len(rows), counts / len(rows), size)
        yield np.asarray(np.tensordot(weights, kinds, axes=1), dtype=float)


def _kinds(rows: Floats) -> tuple[Floats, Counts]:
    """Find the distinct rows and their counts. np.unique is ten times slower at this."""
    flat = rows.reshape(len(rows), -1)
    order = np.lexsort(flat.T[::-1])
    starts = np.flatnonzero(np.r_[True, np.diff(flat[order], axis=0).any(axis=1)])
    return rows[order[starts]], np.diff(starts, append=len(rows))


def _blocks(draws: int, rows: Floats) -> Iterator[int]:
    step = max(1, _BLOCK_CELLS // (len(rows) + rows[0].size))
    return (min(step, draws - done) for done in range(0, draws, step))


def _binomial(heads: Counts, tosses: Counts) -> Floats:
    ways = gammaln(tosses + 1) - gammaln(heads + 1) - gammaln(tosses - heads + 1)
    return np.asarray(np.exp(ways - tosses * np.log(2)))
