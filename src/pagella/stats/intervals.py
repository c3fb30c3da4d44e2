"""Intervals for a mean of items that come in groups. docs/statistics.md gives the reasons."""

import re
from collections.abc import Hashable, Sequence
from functools import lru_cache
from math import hypot, sqrt
from statistics import NormalDist, fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

from pagella.core.digests import digest
from pagella.stats.metric import Floats, Metric
from pagella.stats.scores import Estimate

NORMAL_QUANTILE = NormalDist().inv_cdf(0.975)


@lru_cache(maxsize=4096)
def passage_group(passage: str) -> str:
    """Name a passage's group by its letters and digits, since copies differ in their spaces."""
    letters = re.sub(r"[\W_]+", "", passage.casefold())
    return digest(letters)[:16] if letters else ""


def group_numbers(groups: Sequence[Hashable]) -> NDArray[np.intp]:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(group, len(numbers)) for group in groups], dtype=np.intp)


def proportion(
    marks: Sequence[float] | Floats, groups: Sequence[Hashable] | None = None
) -> Estimate:
    """Average marks from 0 to 1, with Wilson's interval at the groups' effective size."""
    n = len(marks)
    if n == 0:
        return Estimate(None, 0)
    values = np.asarray(marks, dtype=float)
    member = np.arange(n) if groups is None else group_numbers(groups)
    sizes, totals = np.bincount(member), np.bincount(member, values)
    share = float(totals.sum() / n)

    # Partial marks, such as ROUGE's, vary less than hits and misses, so each is worth more.
    # One more hit and one more miss keep a few equal marks from looking certain.
    most = max(n, n * share * (1 - share) / float(np.append(values, [0, 1]).var()))
    variance = _variance_of_mean(totals, sizes)
    effective = min(most, share * (1 - share) / variance) if variance > 0 else most
    low, high = wilson(share, effective, quantile(sizes))
    return Estimate(share, n, sqrt(share * (1 - share) / effective), low, high)


def mean_of_marks(marks: Floats, groups: Sequence[Hashable], metric: Metric) -> Estimate:
    """Estimate a mean on any scale: as a proportion if that is bounded, or else by Student's t."""
    if metric.is_bounded:
        span = metric.high - metric.low
        return proportion((marks - metric.low) / span, groups).scaled(span, metric.low)
    member = group_numbers(groups)
    sizes = np.bincount(member)
    stderr = sqrt(_variance_of_mean(np.bincount(member, marks), sizes))
    return student(float(marks.mean()), stderr, sizes, metric)


def student(value: float, stderr: float, sizes: NDArray[Any], metric: Metric) -> Estimate:
    """Give a value Student's interval, within the metric's range. One group gives none."""
    n, reach = int(sizes.sum()), stderr * quantile(sizes)
    if len(sizes) < 2:
        return Estimate(value, n)
    low, high = max(value - reach, metric.low), min(value + reach, metric.high)
    return Estimate(value, n, stderr, low, high)


def student_p(differences: Floats, groups: Sequence[Hashable]) -> float:
    """Test whether a mean is 0, by its error over the groups, or over the items if larger."""
    alone = np.arange(len(differences))
    member = group_numbers(groups) if len({*groups}) > 1 else alone
    variance = max(
        _variance_of_mean(np.bincount(unit, differences), np.bincount(unit))
        for unit in (member, alone)
    )
    if not variance > 0:  # all moved alike, so only their signs can tell
        return min(2 * 0.5 ** np.count_nonzero(differences), 1.0)
    t = abs(differences.mean()) / sqrt(variance)
    return float(2 * stdtr(_degrees_of_freedom(np.bincount(member)), -t))


def mean_of(estimates: Sequence[Estimate]) -> Estimate:
    """Average several tasks. They share no items, so their errors are independent."""
    if len(estimates) == 1:
        return estimates[0]
    value, n = (
        fmean(estimate.value or 0.0 for estimate in estimates),
        sum(estimate.n for estimate in estimates),
    )
    if any(estimate.value is None for estimate in estimates):
        return Estimate(None, n)
    if any(estimate.low is None or estimate.high is None for estimate in estimates):
        return Estimate(value, n)
    # Each interval's own reach on either side, since near 0 and 1 the two differ.
    below = hypot(*((e.value or 0.0) - (e.low or 0.0) for e in estimates)) / len(estimates)
    above = hypot(*((e.high or 0.0) - (e.value or 0.0) for e in estimates)) / len(estimates)
    return Estimate(value, n, (below + above) / 2 / NORMAL_QUANTILE, value - below, value + above)


def quantile(sizes: NDArray[Any], level: float = 0.975) -> float:
    """Return Student's quantile, on the degrees of freedom that groups of these sizes leave."""
    return float(stdtrit(_degrees_of_freedom(sizes), level))


def _degrees_of_freedom(sizes: NDArray[Any]) -> float:
    return max(float(sizes.sum() ** 2 / (sizes @ sizes)) - 1, 1)


def wilson(share: float, n: float, t: float) -> tuple[float, float]:
    weight = t**2 / n
    centre = (share + weight / 2) / (1 + weight)
    reach = sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    # Rounding must not push an end past 0 or 1, or past the share itself.
    return max(0.0, min(share, centre - reach)), min(1.0, max(share, centre + reach))


def jackknife_variance(without_each: Floats) -> float:
    """Return a score's variance, from its values without each group in turn."""
    return float((len(without_each) - 1) * without_each.var())


def _variance_of_mean(totals: NDArray[np.generic], sizes: NDArray[np.intp]) -> float:
    if len(sizes) < 2:
        return 0.0
    return jackknife_variance(np.subtract(totals.sum(), totals) / (sizes.sum() - sizes))
