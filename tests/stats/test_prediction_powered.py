"""A judge's marks and a few people's grades give an interval that covers people's true score.

`PYTHONPATH=tests python tests/stats/test_prediction_powered.py pairs.jsonl` prints the figures of
docs/statistics.md.
"""

import json
import sys
from dataclasses import astuple
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import simulation
from hypothesis import given, settings
from hypothesis import strategies as st

from pagella.stats.intervals import group_numbers, mean_of_marks
from pagella.stats.metric import ACCURACY, Metric
from pagella.stats.prediction_powered import estimate, grades_to_halve

RATING = Metric("rating", 1, 10)
STEPS = {"binary": 1, "preference": 4, "rating": 9}
# The share of marks that the judge guesses, and its bias.
JUDGES = {
    "lenient": (0.2, 0.15),
    "harsh": (0.2, -0.15),
    "near-perfect": (0.01, -0.02),
    "useless": (1, 0),
}
POOLS = {
    "80 items": [1] * 80,
    "2,000 items": [1] * 2000,
    "80 pairs": [2] * 80,
    "160 groups": [1, 2, 3, 4] * 40,
}


def simulated(random, marks, truth, judge, pool):
    """Return the judge's marks, people's marks and the groups, in a random order of groups."""
    sizes, (guesses, bias), steps = random.permutation(POOLS[pool]), JUDGES[judge], STEPS[marks]
    groups = simulation.members(sizes)
    chances = random.beta(truth, 1 - truth, len(sizes))  # a correlation of 0.5 within a group
    if marks == "rating":
        chances = (chances + truth) / 2
    people = random.binomial(steps, chances[groups]) / steps

    def chosen(share):
        """The judge's mistakes also come in groups."""
        draws = random.random(len(groups))
        shared = random.random(len(groups)) < 0.7
        return np.where(shared, random.random(len(sizes))[groups], draws) < share

    judged = np.where(chosen(guesses), random.permutation(people), people)
    if marks == "rating":
        judged = np.clip(judged + bias + random.normal(0, 0.03, len(groups)), 0, 1)
    else:
        extreme = float(bias > 0)
        judged = np.where(chosen(bias / (extreme - truth)), extreme, judged)
    return judged, people, groups


def first_grades(people, groups, count):
    """Keep the grades of the first groups: at least ten, with at least `count` items."""
    return np.where(groups <= max(9, groups[count - 1]), people, np.nan)


def width(interval):
    return interval.high - interval.low


def coverage(marks, truth, judge, pool, count, trials, seed=1):
    random, estimates = np.random.default_rng(seed), []
    for _ in range(trials):
        judged, people, groups = simulated(random, marks, truth, judge, pool)
        graded = first_grades(people, groups, count)
        estimates.append(estimate(judged, graded, groups.tolist(), ACCURACY))
    return simulation.covered(estimates, truth)


def widths_after_forecast(marks, truth, judge, trials, pool="2,000 items"):
    """Return each trial's width after the grades that should halve it, over its width at 30."""
    random, ratios = np.random.default_rng(2), []
    for _ in range(trials):
        judged, people, groups = simulated(random, marks, truth, judge, pool)
        graded = first_grades(people, groups, 30)
        before = estimate(judged, graded, groups.tolist(), ACCURACY)
        if more := grades_to_halve(judged, graded, groups.tolist(), ACCURACY):
            graded = first_grades(people, groups, before.n + more)
            after = estimate(judged, graded, groups.tolist(), ACCURACY)
            ratios.append(width(after) / width(before))
    return ratios


def read_votes(path):
    """Return GPT-4's share of votes for the first output, people's vote and the question."""
    rows = [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]
    orders = [row["judges"]["GPT-4/Vanilla_NoRules"].values() for row in rows]
    judged = np.array([np.mean([vote["winner"] == "1" for vote in both]) for both in orders])
    people = np.array([int(row["label"]) == 1 for row in rows], dtype=float)
    return judged, people, group_numbers([row["input"] for row in rows])


def narrowing(judged, people, groups, trials):
    """Return the mean width at 30 grades over that of the grades alone: Pagella's, and normal."""
    random, widths = np.random.default_rng(3), []
    for _ in range(trials):
        shuffled = random.permutation(groups.max() + 1)[groups]
        rows = np.argsort(shuffled)
        graded = first_grades(people[rows], shuffled[rows], 30)
        both = estimate(judged[rows], graded, shuffled[rows].tolist(), ACCURACY)
        marks = graded[: both.n]
        alone = mean_of_marks(marks, shuffled[rows][: both.n].tolist(), ACCURACY)
        widths.append([width(both), width(alone), 2 * 1.96 * marks.std() / both.n**0.5])
    powered, *others = np.mean(widths, axis=0)
    return powered / np.array(others)


@pytest.fixture
def votes(reference):
    return read_votes(reference / "data/judge-votes-mt-bench/pairs.jsonl")


def test_the_worked_example_on_gpt4s_votes(votes):
    judged, people, _ = votes
    graded = first_grades(people, np.arange(200), 50)
    result = estimate(judged, graded, range(200), ACCURACY)
    assert (result.value, result.n) == (pytest.approx(0.4584, abs=5e-5), 50)
    low, high = 0.3509, 0.5658  # by the plain formula
    assert (result.low, result.high) == pytest.approx((low, high), abs=0.005)
    plain = (high - low) / 2 / 1.96
    assert plain < result.stderr < 1.02 * plain
    # On 100 times the items, the allowances for a small sample vanish.
    large = estimate(np.tile(judged, 100), np.tile(graded, 100), range(20_000), ACCURACY)
    assert 10 * large.stderr == pytest.approx(plain, rel=0.001)


def test_gpt4s_votes_narrow_the_interval_of_30_grades(votes):
    judged, people, _ = votes
    assert narrowing(judged, people, np.arange(200), 200).max() <= 0.85


@pytest.mark.parametrize(
    "case",
    [
        ("binary", 0.45, "lenient", "80 items", 30),
        ("binary", 0.75, "lenient", "160 groups", 50),
        ("binary", 0.2, "lenient", "80 pairs", 100),
        ("binary", 0.9, "harsh", "160 groups", 30),
        ("binary", 0.45, "near-perfect", "2,000 items", 30),
        ("binary", 0.9, "useless", "80 pairs", 30),
        ("preference", 0.45, "harsh", "80 pairs", 50),
        ("rating", 0.8, "lenient", "80 pairs", 30),
    ],
    ids=str,
)
def test_the_interval_covers_peoples_true_score(case):
    assert coverage(*case, trials=300) >= 0.93


@pytest.mark.parametrize("case", [("binary", 0.45, "lenient"), ("rating", 0.8, "harsh")], ids=str)
def test_the_forecast_grades_halve_the_interval(case):
    assert np.median(widths_after_forecast(*case, trials=40)) == pytest.approx(0.5, abs=0.04)


def test_too_few_items_are_left_to_halve_the_interval():
    judged, people, groups = simulated(np.random.default_rng(4), "binary", 0.5, "harsh", "80 items")
    assert grades_to_halve(judged, first_grades(people, groups, 30), range(80), ACCURACY) is None
    assert grades_to_halve(judged, people, range(80), ACCURACY) is None


def test_with_every_item_graded_the_judge_counts_for_nothing():
    judged, people, groups = simulated(np.random.default_rng(5), "rating", 0.8, "harsh", "80 pairs")
    judged, people = 1 + 9 * judged, 1 + 9 * people
    result = estimate(judged, people, groups.tolist(), RATING)
    assert result.value == pytest.approx(people.mean())
    assert astuple(result) == pytest.approx(astuple(mean_of_marks(people, groups.tolist(), RATING)))


def test_a_judge_who_gives_one_mark_leaves_the_grades_alone():
    graded = first_grades(np.tile([1.0, 1.0, 0.0], 100), np.arange(300), 30)
    result = estimate(np.ones(300), graded, range(300), ACCURACY)
    alone = mean_of_marks(graded[:30], range(30), ACCURACY)
    assert astuple(result) == pytest.approx(astuple(alone))


def test_agreement_on_30_items_does_not_prove_the_judge_right():
    """A judge who is too harsh on 9% of the items gets through 30 of them 6% of the time."""
    judged = np.tile([0.0, 1.0], 5000)
    result = estimate(judged, first_grades(judged, np.arange(10_000), 30), range(10_000), ACCURACY)
    assert result.low < 0.5 - 0.09
    assert result.high > 0.5 + 0.09


def test_copies_within_a_group_add_nothing_wherever_they_stand():
    judged, people, groups = simulated(np.random.default_rng(6), "binary", 0.5, "harsh", "80 items")
    graded = first_grades(people, groups, 30)
    once = estimate(judged, graded, groups.tolist(), ACCURACY)
    thrice = estimate(np.tile(judged, 3), np.tile(graded, 3), groups.tolist() * 3, ACCURACY)
    assert thrice.n == 90
    assert (thrice.low, thrice.high) == pytest.approx((once.low, once.high), abs=0.005)


MARKS = st.sampled_from([1.0, 10.0]) | st.floats(1, 10)


@settings(max_examples=40)
@given(st.lists(st.tuples(MARKS, MARKS), min_size=1, max_size=4), MARKS, st.integers(0, 200))
def test_any_marks_give_an_interval_with_a_width_within_the_range(pairs, mark, ungraded):
    judged, graded = np.array(pairs * 10 + [(mark, np.nan)] * ungraded).T
    result = estimate(judged, graded, range(len(judged)), RATING)
    assert 1 <= result.low <= result.value <= result.high <= 10
    assert width(result) > 0.1
    more = grades_to_halve(judged, graded, range(len(judged)), RATING)
    assert more is None or 0 < more <= ungraded


def print_figures(path):
    judged, people, questions = read_votes(path)
    print("width with GPT-4, by pair:", narrowing(judged, people, np.arange(200), 4000))
    print("width with GPT-4, by question:", narrowing(judged, people, questions, 4000))
    scores = [*product(["binary"], [0.2, 0.45, 0.75, 0.9]), ("preference", 0.45), ("rating", 0.8)]
    for score, judge in product(scores, JUDGES):
        ratios = np.percentile(widths_after_forecast(*score, judge, 100), [5, 50, 95])
        print("width after the forecast:", *score, judge, ratios.round(2))
    for judge, count in product(JUDGES, [30, 50, 100]):
        pools = [pool for pool, sizes in POOLS.items() if sum(sizes) > count]
        cases = [(*score, judge, pool, count) for score, pool in product(scores, pools)]
        shares = [coverage(*case, 400, [count, seed]) for seed, case in enumerate(cases)]
        # The least of many noisy figures is too low, so that case is measured again.
        worst = cases[np.argmin(shares)]
        print(f"mean {np.mean(shares):.1%}, worst {coverage(*worst, 2000, 7):.1%}:", *worst)


if __name__ == "__main__":
    print_figures(sys.argv[1])
