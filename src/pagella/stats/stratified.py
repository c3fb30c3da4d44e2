"""Shares, correlations and perplexities, with intervals for a sample drawn value by value.

How many sentences each value gets is fixed, so only the variation within a value (a stratum) is
noise. Every estimate is written as a sum of its items' influences, whose variance is then
taken stratum by stratum.
"""

from collections.abc import Hashable, Sequence
from math import atanh, exp, sqrt, tanh

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

from pagella.stats.intervals import group_numbers, wilson
from pagella.stats.paired import SIGNIFICANCE
from pagella.stats.scores import Estimate

Vector = NDArray[np.float64]
_ROUNDING = 1e-12


def share(hits: Sequence[bool | None], strata: Sequence[Hashable]) -> Estimate:
    """Estimate the share of hits. None is an item of the sample that the share is not about."""
    counted = np.array([hit is not None for hit in hits], dtype=float)
    scores = np.array([bool(hit) for hit in hits], dtype=float)
    n = int(counted.sum())
    if n == 0:
        return Estimate(None, 0)
    value = float(scores.sum() / n)
    return _share(value, n, _variance(counted * (scores - value) / n, strata))


def mean_share(shares: Sequence[Estimate]) -> Estimate:
    """Average the shares that are defined, with equal weights."""
    values = [estimate.value for estimate in shares if estimate.value is not None]
    if not values:
        return Estimate(None, 0)
    variance = (
        sum(_share_variance(estimate) for estimate in shares if estimate.n) / len(values) ** 2
    )
    # A mean that gives a small subset the weight of a large one is only as sure as this many.
    size = len(values) ** 2 / sum(1 / estimate.n for estimate in shares if estimate.n)
    return _share(sum(values) / len(values), sum(estimate.n for estimate in shares), variance, size)


def _share_variance(estimate: Estimate) -> float:
    """All hits, or none, show no variance but are not certain: take one more hit and one miss."""
    if estimate.stderr:
        return estimate.stderr**2
    smoothed = 1 / (estimate.n + 2)
    return smoothed * (1 - smoothed) / estimate.n


def _share(value: float, n: int, variance: float, size: float | None = None) -> Estimate:
    """Give Wilson's interval, at the size of a simple sample that would have this variance."""
    spread = value * (1 - value)
    effective = spread / variance if spread and variance else size or n
    low, high = wilson(value, effective, _quantile(n))
    return Estimate(value, n, sqrt(spread / effective), low, high)


def spearman(pairs: Sequence[tuple[int, int]], strata: Sequence[Hashable]) -> Estimate:
    """Compute Spearman's correlation, its two-sided p-value, and an interval on Fisher's scale."""
    n = len(pairs)
    x, y = (_levels([pair[side] for pair in pairs]) for side in (0, 1))
    if not x.any() or not y.any():
        return Estimate(None, n)
    u, v = (0.5 - _mean_above(levels, np.ones(n)) for levels in (x, y))  # centred mid-ranks
    uu, vv = float(u @ u / n), float(v @ v / n)
    rho = float(u @ v / n) / sqrt(uu * vv)
    if abs(rho) > 1 - _ROUNDING:
        return Estimate(float(round(rho)), n, p=0.0 if n > 2 else 1.0)  # two always line up
    p = 2 * float(stdtr(n - 2, -abs(rho) * sqrt((n - 2) / (1 - rho**2))))

    # An item acts through its own ranks, and by pushing up the ranks of those above it.
    on_covariance = u * v + _mean_above(x, v) + _mean_above(y, u)
    on_spreads = (u * u + 2 * _mean_above(x, u)) / uu + (v * v + 2 * _mean_above(y, v)) / vv
    influence = on_covariance / sqrt(uu * vv) - rho / 2 * on_spreads
    variance = _variance((influence - influence.mean()) / n, strata)
    stderr = sqrt(variance) or (1 - rho**2) / sqrt(max(n - 3, 1))
    reach = _quantile(n) * stderr / (1 - rho**2)
    return Estimate(rho, n, stderr, tanh(atanh(rho) - reach), tanh(atanh(rho) + reach), p)


def is_significant(correlation: Estimate) -> bool:
    return correlation.p is not None and correlation.p < SIGNIFICANCE


def mean_correlation(correlations: Sequence[Estimate]) -> Estimate:
    """Average as the paper does: a correlation that is not significant counts as 0."""
    n, count = sum(estimate.n for estimate in correlations), len(correlations)
    if all(estimate.value is None for estimate in correlations):
        return Estimate(None, n)
    value = (
        sum(estimate.value or 0 for estimate in correlations if is_significant(estimate)) / count
    )
    stderr = sqrt(sum((estimate.stderr or 0) ** 2 for estimate in correlations)) / count
    if not stderr:
        return Estimate(value, n)
    # What counts as 0 here may be significant in another sample, so the interval spans both means.
    low, high = sorted([value, sum(estimate.value or 0 for estimate in correlations) / count])
    reach = _quantile(n) * stderr
    return Estimate(value, n, stderr, max(-1.0, low - reach), min(1.0, high + reach))


def perplexity(
    logprobs: Sequence[float], tokens: Sequence[int], strata: Sequence[Hashable]
) -> Estimate:
    """Estimate the perplexity of all the sentences' tokens together."""
    n, length = len(logprobs), sum(tokens)
    if length == 0:
        return Estimate(None, n)
    loss = -sum(logprobs) / length
    stderr = sqrt(_variance((-np.array(logprobs) - loss * np.array(tokens)) / length, strata))
    if not stderr:
        return Estimate(exp(loss), n)
    reach = _quantile(n) * stderr
    return Estimate(exp(loss), n, exp(loss) * stderr, exp(loss - reach), exp(loss + reach))


def _variance(influence: Vector, strata: Sequence[Hashable]) -> float:
    """Estimate the variance of the sum. An item alone in its stratum is held against all."""
    member = group_numbers(strata)
    sizes = np.bincount(member)[member]
    centres = np.where(sizes > 1, np.bincount(member, influence)[member] / sizes, 0)
    variance = float(np.sum((influence - centres) ** 2 * sizes / np.maximum(sizes - 1, 1)))
    return variance if variance > _ROUNDING**2 else 0.0


def _levels(values: Sequence[int]) -> NDArray[np.intp]:
    """Rank the distinct values, since a model's count may not fit a machine integer."""
    positions = {value: position for position, value in enumerate(sorted(set(values)))}
    return np.array([positions[value] for value in values], dtype=np.intp)


def _mean_above(levels: NDArray[np.intp], weights: Vector) -> Vector:
    """For each item, the weights of the items above it and half those of its equals, over n."""
    totals = np.bincount(levels, weights)
    above: Vector = totals.sum() - totals.cumsum() + totals / 2
    return above[levels] / len(levels)


def _quantile(n: int) -> float:
    return float(stdtrit(max(n - 1, 1), 0.975))
