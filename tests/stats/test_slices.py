"""The test of a slice against the rest, and against other models."""

import numpy as np
import pytest
from scipy import stats
from simulation import WEAK_SPOT_CASES, weak_spot_rates

from pagella.stats.slices import below_expectation, below_the_rest


@pytest.mark.parametrize(
    ("size", "wrong_inside", "wrong_outside"),
    [(30, 19, 68), (30, 13, 68), (30, 6, 8), (10, 2, 7), (5, 3, 30), (150, 50, 30)],
)
def test_on_separate_items_it_is_close_to_fishers_exact_test(size, wrong_inside, wrong_outside):
    marks = np.ones(300)
    marks[:wrong_inside] = marks[size : size + wrong_outside] = 0
    table = [[wrong_inside, size - wrong_inside], [wrong_outside, 300 - size - wrong_outside]]
    exact = stats.fisher_exact(table, alternative="greater").pvalue
    [p] = below_the_rest(marks, np.arange(300), [np.arange(size)])
    assert 0.9 * exact <= p <= max(2 * exact, 0.001)


def test_one_misread_passage_or_one_outlier_is_no_weak_spot():
    marks, first = np.repeat([0.0, *[1.0] * 9], 30), [np.arange(30)]
    assert below_the_rest(marks, np.arange(300), first) < 1e-6
    assert below_the_rest(marks, np.arange(300) // 30, first) > 0.005
    marks = np.r_[-100, np.random.default_rng(0).normal(size=299)]
    assert below_the_rest(marks, np.arange(300), first) > 0.005


@pytest.mark.parametrize("size", [20, 180])
def test_a_slice_that_varies_more_or_less_than_the_rest_is_not_weak_for_that(size):
    """All have one mean, and 20 items of the 200 vary four times as much."""
    spreads, groups = np.repeat([4, 1], [20, 180]), np.arange(200)
    inside = [groups[:20] if size == 20 else groups[20:]]
    ps = [
        [
            below_the_rest(marks, groups, inside),
            below_expectation(marks, np.zeros((1, 200)), groups, inside, ()),
        ]
        for marks in np.random.default_rng(0).normal(0, spreads, (200, 200))
    ]
    assert (np.mean(np.less(ps, 0.05), axis=0) <= 0.08).all()


def test_a_clear_but_negligible_shortfall_is_not_named():
    marks = np.r_[np.arange(50_000) % 100 < 73, np.arange(50_000) % 100 < 75].astype(float)
    assert below_the_rest(marks, np.arange(100_000), [np.arange(50_000)]) == 1


@pytest.mark.parametrize(("peers", "is_weak"), [((0.8, 0.2), False), ((0.4, 0.4), True)])
def test_a_slice_is_easy_only_if_most_other_models_find_it_so(peers, is_weak):
    """All score 0.8 on the first half. On the second, the model does too, and its peers vary."""
    chances = np.repeat([[0.8, 0.8], *([0.8, second] for second in peers)], 300, axis=1)
    marks, *others = (np.random.default_rng(0).random(chances.shape) < chances).astype(float)
    [p] = below_expectation(marks, np.array(others), np.arange(600), [np.arange(300)], (0.25, 1))
    assert (p < 0.001) == is_weak


@pytest.mark.parametrize("case", WEAK_SPOT_CASES.values(), ids=WEAK_SPOT_CASES)
def test_a_weak_slice_is_named_and_few_others_are(case):
    named, false = weak_spot_rates(**case, trials=100)
    assert false <= 0.05 and (named >= 0.8 or "planted" not in case)
