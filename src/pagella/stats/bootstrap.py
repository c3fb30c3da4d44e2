"""Intervals for scores of summed counts, such as F1. docs/statistics.md gives the reasons."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from math import exp, hypot, log, sqrt

import numpy as np

from pagella.core.digests import draw
from pagella.stats.intervals import group_numbers, jackknife_variance, quantile, student, wilson
from pagella.stats.metric import Floats, Metric
from pagella.stats.scores import Estimate

RESAMPLES = 1000
_LARGEST_LOG = 700  # of a float
_BLOCK_CELLS = 4_000_000  # resamples x items x classes held at once
# The right items that a sample may have missed, and as many wrong ones: of each kind, and in all.
_IMAGINED, _MOST_IMAGINED = 2, 30


def estimate_from_counts(
    metric: Metric, counts: Floats, groups: Sequence[Hashable], seed: int
) -> Estimate:
    """Score the sums of `counts`, which has a row for each item, and resample its groups."""
    assert metric.from_counts
    if not metric.is_bounded:
        return _by_jackknife(metric, counts, groups)
    total = counts.sum(axis=0)
    blocks = (block @ counts for block in weights(groups, seed))
    resampled = metric.from_counts(np.concatenate([total[None], *blocks]))
    imagined = total[None] if metric.examples is None else smoothed(total, metric.examples)
    return estimate(metric, resampled, metric.from_counts(imagined), groups)


def _by_jackknife(metric: Metric, counts: Floats, groups: Sequence[Hashable]) -> Estimate:
    """Give Student's interval, on fewer degrees of freedom if a few groups hold most counts."""
    assert metric.from_counts
    member, total, n = group_numbers(groups), counts.sum(axis=0), len(groups)
    by_group = np.column_stack([np.bincount(member, column) for column in counts.T])
    value = float(metric.from_counts(total[None])[0])
    if np.isnan(value) or len(by_group) < 2:
        return Estimate(None if np.isnan(value) else value, n)
    without_each, shares = metric.from_counts(total - by_group), np.abs(by_group).sum(axis=1)
    if not np.isfinite(without_each).all():
        return Estimate(value, n)
    if not (metric.is_exponential and value > 0):
        stderr = sqrt(jackknife_variance(without_each))
        return replace(student(value, stderr, shares, metric), n=n)
    stderr = sqrt(jackknife_variance(np.log(without_each)))
    reach = stderr * quantile(shares)
    low, high = (exp(min(log(value) + sign * reach, _LARGEST_LOG)) for sign in (-1, 1))
    return Estimate(value, n, stderr * value, max(low, metric.low), high)


def smoothed(total: Floats, examples: Floats) -> Floats:
    """Return the sums, had the sample held a few more items like each example."""
    count: float = min(_IMAGINED, _MOST_IMAGINED / examples.shape[1])
    return total + count * examples.reshape(-1, *total.shape)


def estimate(
    metric: Metric, resampled: Floats, imagined: Floats, groups: Sequence[Hashable]
) -> Estimate:
    """Make an interval from the scores of the data (first), its resamples and `smoothed` counts.

    No resample holds what the sample lacks, such as a hit on a rare class, so each end also allows
    for how far a few such items would move the score.
    """
    value, n = float(resampled[0]), len(groups)
    if np.isnan(value):
        return Estimate(None, n)
    defined = resampled[1:][~np.isnan(resampled[1:])]
    if len(defined) < 2:
        return Estimate(value, n)
    sizes = np.bincount(group_numbers(groups))
    # Resamples of a few groups vary less than new samples would.
    stderr = float(defined.std(ddof=1)) * sqrt(len(sizes) / (len(sizes) - 1))
    span = metric.high - metric.low
    share = min(max((value - metric.low) / span, 0.0), 1.0)
    has_spread = stderr > 1e-12 and 0 < share < 1
    effective = share * (1 - share) / (stderr / span) ** 2 if has_spread else n
    low, high = wilson(share, effective, quantile(sizes))
    shifts = np.nan_to_num(imagined - value)
    bias = float(defined.mean()) - value  # a mean over many small classes runs low
    below = hypot((share - low) * span, *shifts[shifts < 0]) + max(bias, 0)
    above = hypot((high - share) * span, *shifts[shifts > 0]) + max(-bias, 0)
    low, high = max(value - below, metric.low), min(value + above, metric.high)
    return Estimate(value, n, stderr, low, max(high, value))


def weights(groups: Sequence[Hashable], seed: int, width: int = 1) -> Iterator[Floats]:
    """Yield how often each item is drawn with its group, in blocks of (resamples, items)."""
    member = group_numbers(groups)
    count = int(member.max()) + 1
    if count < 2:
        return  # every resample would be the data itself
    random = np.random.default_rng(draw(seed, "bootstrap"))
    step = max(1, _BLOCK_CELLS // (len(member) * width))
    for done in range(0, RESAMPLES, step):
        block = np.empty((min(step, RESAMPLES - done), len(member)))
        for row in block:
            row[:] = np.bincount(random.integers(count, size=count), minlength=count)[member]
        yield block
