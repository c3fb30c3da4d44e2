"""People's mean mark, from a judge's marks of all items and people's grades of a random sample.

This is prediction-powered inference with a tuned weight (PPI++). docs/statistics.md gives the
method and its measured coverage.
"""

from bisect import bisect_left
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from math import sqrt

import numpy as np
from numpy.typing import NDArray

from pagella.stats.intervals import group_numbers, proportion, quantile, wilson
from pagella.stats.metric import Floats, Metric
from pagella.stats.scores import Estimate

# A small sample often holds none of a judge's rare mistakes. Both numbers were set by simulation.
DOUBTED_GROUPS = 10  # the residuals vary at least as if the judge were no guide on this many groups
UNSEEN_GROUPS = 3  # each end allows for this many more groups that people put at that extreme


def estimate(
    judged: Floats, graded: Floats, groups: Sequence[Hashable], metric: Metric
) -> Estimate:
    """Estimate the mean that people would give, with a 95% interval.

    `graded` is NaN where people gave no mark. The others must be a random sample of whole groups.
    """
    sample = _Sample.of(judged, graded, groups, metric)
    share = sample.mean()
    stderr = sqrt(share * (1 - share) / sample.effective_size(share))
    of_share = Estimate(share, len(sample.people), stderr, *sample.interval(share))
    return of_share.scaled(metric.high - metric.low, metric.low)


def grades_to_halve(
    judged: Floats, graded: Floats, groups: Sequence[Hashable], metric: Metric
) -> int | None:
    """Forecast how many more graded items would halve the interval, or None if all would not."""
    sample = _Sample.of(judged, graded, groups, metric)
    share, n = sample.mean(), len(sample.people)

    def width(more: int) -> float:
        low, high = sample.repeated(n + more).interval(share)
        return high - low

    half, choices = width(0) / 2, range(sample.ungraded + 1)
    more = bisect_left(choices, True, key=lambda more: width(more) <= half)
    return more if more in choices else None


@dataclass(frozen=True)
class _Sample:
    """The graded items in the order of their groups, with all marks on the scale from 0 to 1."""

    people: Floats
    judge: Floats
    groups: NDArray[np.intp]
    pool: Floats  # the judge's marks of all items
    pool_variance: float  # of their mean

    @classmethod
    def of(
        cls, judged: Floats, graded: Floats, groups: Sequence[Hashable], metric: Metric
    ) -> "_Sample":
        pool, people = ((x - metric.low) / (metric.high - metric.low) for x in (judged, graded))
        rows = np.flatnonzero(~np.isnan(graded))
        numbers = group_numbers([groups[row] for row in rows])
        order = np.argsort(numbers, kind="stable")
        rows = rows[order]
        return cls(people[rows], pool[rows], numbers[order], pool, _variance(pool, groups))

    def repeated(self, n: int) -> "_Sample":
        """Return a sample of n items whose further groups are copies of these."""
        copy, rows = np.divmod(np.arange(n), len(self.people))
        groups = self.groups[rows] + copy * (self.groups[-1] + 1)
        return replace(self, people=self.people[rows], judge=self.judge[rows], groups=groups)

    @property
    def ungraded(self) -> int:
        return len(self.pool) - len(self.people)

    @property
    def weight(self) -> float:
        """The weight of the judge's marks that gives the least variance, from 0 to 1."""
        if np.ptp(self.judge) == 0:
            return 0.0
        slope = np.cov(self.people, self.judge, ddof=0)[0, 1] / self.pool.var(ddof=1)
        return float(np.clip(slope * self.ungraded / len(self.pool), 0, 1))

    def mean(self) -> float:
        """Return people's mean, moved by how far the judge finds the other items to differ."""
        gap = (self.pool - self.judge.mean()).sum() / max(self.ungraded, 1)
        return float(np.clip(self.people.mean() + self.weight * gap, 0, 1))

    def effective_size(self, share: float) -> float:
        """Return how many independent hits and misses would give as precise a mean."""
        n, weight, groups = len(self.people), self.weight, self.groups.tolist()
        of_judge = weight**2 * self.pool_variance * len(self.pool)  # for one item
        # Centring keeps the residuals' mean a share, although single ones may pass 0 or 1.
        residuals = self.people - weight * (self.judge - self.judge.mean())
        least = of_judge / n * DOUBTED_GROUPS / (self.groups[-1] + 1)
        variance = max(_variance(residuals, groups), least) + of_judge / max(self.ungraded, 1)

        # Near 0 and 1 the size falls to nothing, so it is at least that of the grades alone.
        alone = _size(float(self.people.mean()), _variance(self.people, groups), n)
        return max(alone, _size(share, variance, n))

    def interval(self, share: float) -> tuple[float, float]:
        """Return Wilson's interval, widened for kinds of group that the sample may have missed."""
        sizes = np.bincount(self.groups)
        low, high = wilson(share, self.effective_size(share), quantile(sizes))
        unseen = UNSEEN_GROUPS / (len(sizes) + UNSEEN_GROUPS) * self.ungraded / len(self.pool)
        return min(low, share - unseen * share), max(high, share + unseen * (1 - share))


def _variance(marks: Floats, groups: Sequence[Hashable]) -> float:
    return (proportion(marks, groups).stderr or 0.0) ** 2


def _size(share: float, variance: float, n: int) -> float:
    return share * (1 - share) / variance if variance > 0 else n
