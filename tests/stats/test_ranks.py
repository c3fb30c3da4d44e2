"""Ranges of ranks, on simulated models whose true order is known."""

import numpy as np
import pytest
import simulation
from simulation import task_of

from pagella.stats.paired import paired
from pagella.stats.ranks import standings


@pytest.mark.parametrize("accuracies", [[0.6] * 6, [0.5, 0.53, 0.56, 0.59, 0.62, 0.65]])
def test_ranges_cover_the_true_rank_with_ties_and_without(accuracies):
    assert simulation.rank_coverage(simulation.SKEWED, accuracies, 0.1, 150) >= 0.92


def test_models_five_standard_errors_apart_get_ranges_of_their_own():
    random, n = np.random.default_rng(0), 2000
    gap = 5 * np.sqrt(2 * 0.25 / n)
    runs = [random.permutation(np.arange(n) < (0.6 - k * gap) * n) for k in range(4)]
    found = standings([task_of(runs, range(n))])
    assert [(each.rank_low, each.rank_high) for each in found] == [(1, 1), (2, 2), (3, 3), (4, 4)]


@pytest.mark.parametrize("groups", ["abc", "aaa", "a"])
def test_too_little_data_parts_no_models_and_leaves_the_interval_wide(groups):
    counts = [np.ones(len(groups)), np.zeros(len(groups))]
    for each in standings([task_of(counts, list(groups))]):
        assert (each.rank_low, each.rank_high) == (1, 2) and each.mean.high - each.mean.low > 0.5


def test_a_model_that_is_right_on_every_item_stands_above_one_that_never_is():
    found = standings([task_of([np.ones(30), np.zeros(30)], range(30))])
    assert [(each.rank_low, each.rank_high) for each in found] == [(1, 1), (2, 2)]


@pytest.mark.parametrize("tasks", [1, 3])
def test_two_equal_models_seldom_have_a_clear_winner(tasks):
    assert simulation.clear_winners(simulation.SKEWED, tasks, 0.1, 300) <= 0.06


def test_two_models_on_one_task_are_told_apart_just_when_the_paired_test_does():
    random, sizes, verdicts = np.random.default_rng(1), [8] * 10, []
    for _ in range(150):
        runs = [simulation.answers(random, sizes, each, 0.1, 1)[0] for each in (0.75, 0.55)]
        task = task_of(runs, simulation.members(sizes).tolist())
        verdicts.append(paired(*task.tallies).p < 0.05)
        found = standings([task])
        assert any(each.rank_high == 1 for each in found) == verdicts[-1]
        assert [each.mean for each in found] == [tally.estimate() for tally in task.tallies]
    assert 0.2 < np.mean(verdicts) < 0.8
