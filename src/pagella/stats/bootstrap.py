"""Intervals for scores of summed counts, such as F1. docs/statistics.md gives the reasons."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from math import hypot, sqrt

import numpy as np

from pagella.core.digests import draw
from pagella.stats.intervals import group_numbers, quantile, wilson
from pagella.stats.scores import Estimate, Floats

RESAMPLES = 1000
_BLOCK_CELLS = 4_000_000  # resamples x items x classes held at once
# The right items that a sample may have missed, and as many wrong ones: of each kind, and in all.
_IMAGINED, _MOST_IMAGINED = 2, 30


@dataclass(frozen=True)
class CountMetric:
    """A score that is a function of counts summed over items."""

    value: Callable[[Floats], Floats]  # from sums, (..., columns), to scores, (...)
    # The counts of a right item of each kind, such as a class, and of a wrong one.
    examples: Floats  # (2, kinds, columns)
    least: float = 0.0  # the lowest score; the highest is 1

    def estimate(self, counts: Floats, groups: Sequence[Hashable], seed: int) -> Estimate:
        """`counts` has a row for each item."""
        total = counts.sum(axis=0)
        blocks = (each @ counts for each in weights(groups, seed))
        resampled = self.value(np.concatenate([total[None], *blocks]))
        return estimate(resampled, self.value(smoothed(total, self.examples)), groups, self.least)


def smoothed(total: Floats, examples: Floats) -> Floats:
    """The sums, had the sample held a few more items like each example."""
    count: float = min(_IMAGINED, _MOST_IMAGINED / examples.shape[1])
    return total + count * examples.reshape(-1, *total.shape)


def estimate(
    resampled: Floats, imagined: Floats, groups: Sequence[Hashable], least: float = 0.0
) -> Estimate:
    """From the score in the data (first) and in its resamples, and that of `smoothed` counts.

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
    span = 1 - least
    share = min(max((value - least) / span, 0.0), 1.0)
    has_spread = stderr > 1e-12 and 0 < share < 1
    effective = share * (1 - share) / (stderr / span) ** 2 if has_spread else n
    low, high = wilson(share, effective, quantile(sizes))
    shifts = np.nan_to_num(imagined - value)
    bias = float(defined.mean()) - value  # a mean over many small classes runs low
    below = hypot((share - low) * span, *shifts[shifts < 0]) + max(bias, 0)
    above = hypot((high - share) * span, *shifts[shifts > 0]) + max(-bias, 0)
    return Estimate(
        value, n, stderr, max(value - below, least), max(min(value + above, 1.0), value)
    )


def weights(groups: Sequence[Hashable], seed: int, width: int = 1) -> Iterator[Floats]:
    """How often each item is drawn with its group, in blocks of (resamples, items)."""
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
