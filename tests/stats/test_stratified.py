from math import exp, sqrt

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pagella.stats.scores import Estimate
from pagella.stats.stratified import mean_correlation, mean_share, perplexity, share, spearman


def test_a_correlation_by_hand():
    # Ranks 1 2 3 4 5 against 2 1 4 3 5: 1 - 6 * 4 / (5 * 24)
    found = spearman([(0, 1), (1, 0), (3, 9), (5, 2), (7, 10**30)], range(5))
    assert found.value == pytest.approx(0.8)
    assert found.p == pytest.approx(stats.spearmanr([1, 2, 3, 4, 5], [2, 1, 4, 3, 5]).pvalue)


@pytest.mark.filterwarnings("ignore:An input array is constant")
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 6)), min_size=3, max_size=40))
def test_correlations_with_ties_agree_with_scipy(pairs):
    expected = stats.spearmanr(*zip(*pairs, strict=True))
    found = spearman(pairs, [x for x, _ in pairs])
    if np.isnan(expected.statistic):
        assert found == Estimate(None, len(pairs))
    else:
        assert (found.value, found.p) == pytest.approx(tuple(expected), abs=1e-7)
        assert abs(found.value) == 1 or -1 <= found.low < found.value < found.high <= 1


def test_too_few_pairs_have_no_significance():
    assert spearman([], []) == Estimate(None, 0)
    assert spearman([(0, 1), (1, 0)], [0, 1]) == Estimate(-1.0, 2, p=1.0)  # both orders give ±1


def test_the_papers_average_counts_what_is_not_significant_as_zero():
    # Camoscio's published row, with any figure in the place of its `-`, averages 0.23.
    significant = [
        Estimate(rho, 500, p=0.001) for rho in (0.51, 0.44, 0.18, 0.28, 0.17, 0.15, 0.13)
    ]
    assert mean_correlation([*significant, Estimate(0.08, 500, p=0.07)]).value == pytest.approx(
        0.2325
    )
    assert mean_correlation([significant[0], Estimate(None, 500)]).value == 0.255
    assert mean_correlation([Estimate(None, 500)]).value is None


def test_the_averages_interval_reaches_what_was_counted_as_zero():
    average = mean_correlation([Estimate(0.25, 50, stderr=0.14, p=0.08)] * 8)
    assert average.low < average.value == 0
    assert average.high > 0.25


def test_a_stratified_share_by_hand():
    found = share([True] * 9 + [False] * 9 + [True] * 2, [0] * 10 + [1] * 10)
    assert (found.value, found.n) == (0.55, 20)
    assert found.stderr == pytest.approx(sqrt((0.9 * 0.1 / 9 + 0.2 * 0.8 / 9) / 4))


def test_no_success_still_has_an_interval():
    found = share([False] * 10, [0] * 10)
    assert found.low == 0
    assert 0.25 < found.high < 0.35


def test_one_sample_a_value_still_has_an_interval():
    assert share([True, False, True, False], range(4)).stderr == pytest.approx(0.25)


def test_properties_weigh_the_same_whatever_their_size():
    shares = [share([True, None], "aa"), share([True] + [False] * 3, "aaaa"), share([None], "a")]
    assert (mean_share(shares).value, mean_share(shares).n) == (0.625, 5)


@pytest.mark.parametrize("rate", [0.2, 0.5])
def test_a_mean_of_tiny_subsets_covers_the_truth(rate):
    """As in Cons.+, where a weak model meets only a request or two for each property."""
    random, values = np.random.default_rng(0), [0, 1, 3, 5, 7] * 3

    def subset():
        hits = [random.random() < rate if random.random() < 0.15 else None for _ in values]
        return share(hits, values)

    means = [mean_share([subset() for _ in range(8)]) for _ in range(300)]
    assert np.mean([mean.low <= rate <= mean.high for mean in means]) >= 0.92


def test_perplexity_is_over_all_tokens():
    assert perplexity([-2.0, -10.0], [2, 4], [0, 0]).value == pytest.approx(exp(2))
    assert perplexity([], [], []) == Estimate(None, 0)


def test_intervals_cover_the_truth():
    random = np.random.default_rng(0)

    def simulate(samples):
        requested = np.repeat([0, 1, 3, 5, 7], samples)
        return requested, random.binomial(requested, 0.7) + (random.random(len(requested)) < 0.1)

    requested, written = simulate(40_000)
    rate, rho = np.mean(requested == written), stats.spearmanr(requested, written).statistic
    covered = []
    for _ in range(400):
        requested, written = (each.tolist() for each in simulate(40))
        pairs = list(zip(requested, written, strict=True))
        success, correlation = (
            share([a == b for a, b in pairs], requested),
            spearman(pairs, requested),
        )
        covered.append(
            (success.low < rate < success.high, correlation.low < rho < correlation.high)
        )
    assert np.mean(covered, axis=0) == pytest.approx([0.95, 0.95], abs=0.03)
