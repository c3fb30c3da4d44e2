"""Intervals and tests keep their promises, on simulated runs and against other libraries."""

import numpy as np
import pytest
import simulation
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pagella.stats.intervals import passage_group, proportion, wilson


@pytest.fixture(params=["invalsi", "skewed"])
def sizes(request):
    if request.param == "skewed":
        return simulation.SKEWED
    reference = request.getfixturevalue("reference")
    return simulation.passage_sizes(reference / "data/exams/invalsi_ita.csv")


def over_conditions(measure, sizes, trials):
    return np.array([measure(sizes, *condition, trials) for condition in simulation.CONDITIONS])


def test_accuracy_intervals_cover_the_truth(sizes):
    own, plain = over_conditions(simulation.accuracy_coverage, sizes, 2000).T
    assert own.min() >= 0.92
    assert own.max() <= 0.975
    assert own.mean() <= 0.96
    assert plain.min() < 0.85  # so the simulation does tell the methods apart


def test_equally_good_models_are_seldom_told_apart():
    own, mcnemar = over_conditions(simulation.false_alarms, simulation.SKEWED, 2000).T
    assert own.min() >= 0.025
    assert own.max() <= 0.06
    assert mcnemar.max() > 0.15


def test_intervals_of_a_difference_cover_the_truth():
    coverage = over_conditions(simulation.difference_coverage, simulation.SKEWED, 80)
    assert 0.92 <= coverage.mean() <= 0.97


def test_the_detectable_difference_is_found_four_times_in_five():
    assert simulation.power(simulation.SKEWED, 0.6, 0.1, 300) == pytest.approx(0.8, abs=0.07)


def test_none_right_of_ten_has_an_interval_with_width():
    estimate = proportion([0] * 10)
    t = stats.t.ppf(0.975, 9)
    assert (estimate.value, estimate.low) == (0, 0)
    assert estimate.high == pytest.approx(t**2 / (10 + t**2))


@pytest.mark.parametrize(("right", "n"), [(0, 10), (3, 7), (180, 572), (50, 50)])
def test_wilson_is_scipys(right, n):
    expected = stats.binomtest(right, n).proportion_ci(method="wilson")
    assert wilson(right / n, n, stats.norm.ppf(0.975)) == pytest.approx(tuple(expected))


def test_copies_of_an_item_in_one_group_add_nothing():
    hits = [1, 0, 0, 1, 1, 0, 1, 1, 1, 0, 1, 1]
    copied = proportion(np.repeat(hits, 10), np.repeat(range(12), 10))
    assert copied.stderr == pytest.approx(stats.sem(hits))


def test_copies_of_a_passage_are_one_group():
    assert passage_group("Il **gatto** è qui.") == passage_group("il gatto  è qui")
    assert passage_group("Il gatto è qui.") != passage_group("Il gatto è lì.")


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5)), min_size=1))
def test_an_interval_holds_its_value_and_has_width(items):
    estimate = proportion(*zip(*items, strict=True))
    assert 0 <= estimate.low <= estimate.value <= estimate.high <= 1
    assert estimate.low < estimate.high
