"""Test whether some items' marks are lower than the others'. docs/statistics.md has the reasons."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaincc, stdtr

from pagella.stats.metric import Floats
from pagella.stats.paired import SIGNIFICANCE

Indices = NDArray[np.intp]

_SMALLEST_SHORTFALL = 0.1  # in standard deviations of the marks: about 5 points of accuracy
_LEAST_SKEW = 0.01  # at which the gamma distribution is all but normal
_STEEPEST = 4.0
_ROUNDING = 1e-12


def below_the_rest(marks: Floats, groups: Indices, slices: Sequence[Indices]) -> Floats:
    """Return the one-sided p-value of each slice's mean against that of the other items.

    `groups` numbers the items that are not independent. A negligible shortfall gets p = 1.
    """
    ps = _shortfall_ps(marks, groups, slices, float(marks.std()), equal_variances=True)
    # Only marks of two values must vary alike wherever their mean is the same.
    for position in np.flatnonzero(ps < SIGNIFICANCE) if len(np.unique(marks)) > 2 else ():
        inside = slices[position]
        ps[position] = max(ps[position], _welch_p(marks[inside], np.delete(marks, inside)))
    return ps


def below_expectation(
    marks: Floats, peers: Floats, groups: Indices, slices: Sequence[Indices], ends: Sequence[float]
) -> Floats:
    """Return the p-value of each slice's shortfall from what other models' marks would predict.

    `peers` has a row for each of them, with NaN for an item that it lacks. Every item has some.
    """
    mean, spread = np.nanmean(peers, axis=0), float(marks.std())
    filled = np.where(np.isnan(peers), mean, peers)
    ps = _shortfall_ps(marks - mean, groups, slices, spread, equal_variances=False)
    for position in np.flatnonzero(ps < SIGNIFICANCE):
        inside = slices[position]
        # One peer's weak spot would make all other slices look easy. So the shortfall must also
        # hold against the half of the peers that gain least on the slice.
        gains = filled[:, inside].mean(axis=1) - filled.mean(axis=1)
        half = filled[gains.argsort()[: (len(peers) + 1) // 2]].mean(axis=0)
        for slope in _slopes(np.delete(marks, inside).mean(), np.delete(half, inside).mean(), ends):
            [p] = _shortfall_ps(marks - slope * half, groups, [inside], spread, False)
            ps[position] = max(ps[position], p)
    return ps


def _welch_p(inside: Floats, rest: Floats) -> float:
    """Test the first mean against the second by Welch's t, in which each has its own variance."""
    sizes = np.array([len(inside), len(rest)])
    errors = np.maximum([inside.var(ddof=1), rest.var(ddof=1)], _ROUNDING) / sizes
    freedom = errors.sum() ** 2 / (errors**2 / (sizes - 1)).sum()
    return float(stdtr(freedom, (inside.mean() - rest.mean()) / errors.sum() ** 0.5))


def _slopes(score: float, peers: float, ends: Sequence[float]) -> Floats:
    """List how far a model may move from slice to slice, for each point that its peers do.

    One near an end of the scale, such as chance or 1, moves less than one in the middle. It may
    keep its distance from its peers, or the ratio of their distances from either end.
    """
    ratios = [(score - end) / (peers - end) for end in ends if peers != end]
    return np.unique(np.clip([1.0, *ratios], 0, _STEEPEST))


def _shortfall_ps(
    marks: Floats, groups: Indices, slices: Sequence[Indices], spread: float, equal_variances: bool
) -> Floats:
    """Set each slice's total loss against a gamma distribution with the moments of a random one.

    A normal distribution would call two misses by a model that rarely misses a weak spot.
    """
    losses, n = marks.mean() - marks, len(marks)
    variance, sizes = float(losses.var()), np.bincount(groups)
    if variance < _ROUNDING or np.count_nonzero(sizes) < 2:
        return np.ones(len(slices))
    # The covariance of two items in one group.
    products = (np.bincount(groups, losses) ** 2).sum() - n * variance
    covariance = np.clip(products / max(sizes @ (sizes - 1), 1), 0, variance)
    skew = (losses**3).mean() / variance**1.5
    continuity = np.diff(np.unique(marks)).min() / 2

    ps = np.ones(len(slices))
    for position, inside in enumerate(slices):
        share, total = len(inside) / n, losses[inside].sum()
        weight = n * share * (1 - share)
        if total <= _SMALLEST_SHORTFALL * spread * weight:
            continue
        imbalance = np.bincount(groups[inside], minlength=len(sizes)) - share * sizes
        expected = (variance - covariance) * weight + covariance * imbalance @ imbalance
        expected /= 1 - sizes @ sizes / n**2
        if not equal_variances:
            # The larger the slice, the more of the error is that of the few other items.
            own, rest = losses[inside].var(ddof=1), np.delete(losses, inside).var(ddof=1)
            expected *= max(variance, own, (1 - share) * own + share * rest) / variance
        design_effect = max(1, expected / (variance * weight))
        shape = 4 / max(skew * (1 - 2 * share) * (design_effect / weight) ** 0.5, _LEAST_SKEW) ** 2
        z = (total - continuity) / max(expected, _ROUNDING) ** 0.5
        ps[position] = gammaincc(shape, max(shape + z * shape**0.5, 0))
    return ps
