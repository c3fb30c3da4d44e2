from dataclasses import replace

import numpy as np
import pytest
import simulation
from sklearn.metrics import f1_score, matthews_corrcoef

from pagella.stats import bootstrap
from pagella.stats.classes import (
    Decisions,
    example_counts,
    macro_f1,
    mcc,
    resampled_counts,
    text_counts,
)
from pagella.stats.metric import Metric


def centred(n, classes, seed, signal=1.0):
    random = np.random.default_rng(seed)
    gold = random.integers(classes, size=n)
    scores = random.normal(size=(n, classes)) + signal * np.eye(classes)[gold]
    scores -= scores.mean(axis=0)
    return Decisions(gold, scores.argmax(axis=1), scores, centred=True)


def interval(decisions, groups, seed=0):
    [counts] = resampled_counts([decisions], groups, seed)
    smoothed = bootstrap.smoothed(counts[0], example_counts(counts.shape[-1]))
    return bootstrap.estimate(Metric("macro_f1"), macro_f1(counts), macro_f1(smoothed), groups)


@pytest.mark.parametrize(("n", "classes"), [(30, 2), (400, 2), (200, 4)])
def test_each_resample_is_calibrated_again(n, classes, monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLES", 25)
    decisions = centred(n, classes, seed=1)
    expected = []
    for weights in np.concatenate(list(bootstrap.weights(range(n), 0, classes))):
        drawn = np.repeat(np.arange(n), weights.astype(int))
        scores = decisions.scores[drawn]
        predicted = (scores - scores.mean(axis=0)).argmax(axis=1)
        expected.append(f1_score(decisions.gold[drawn], predicted, average="macro"))
    [counts] = resampled_counts([decisions], range(n), 0)
    assert macro_f1(counts)[1:] == pytest.approx(expected)


def test_the_interval_covers_the_true_score(monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLES", 300)
    truth = 0.7602  # the normal distribution function at 1 / sqrt(2)
    found = [interval(centred(150, 2, seed), range(150), seed) for seed in range(200)]
    assert 0.9 <= np.mean([each.low <= truth <= each.high for each in found]) <= 0.99


def test_the_seed_decides_the_interval_and_the_block_size_does_not(monkeypatch):
    decisions = centred(60, 2, seed=2)
    first = interval(decisions, range(60))
    assert interval(decisions, range(60), seed=-1).stderr != first.stderr
    monkeypatch.setattr(bootstrap, "_BLOCK_CELLS", 1000)
    assert interval(decisions, range(60)) == first


def test_copies_in_one_group_add_no_confidence():
    one = centred(50, 2, seed=3)
    copies = replace(one.on(list(range(50)) * 4), centred=True)
    grouped = interval(copies, list(range(50)) * 4)
    assert grouped.stderr == pytest.approx(interval(one, range(50)).stderr)
    assert interval(copies, range(200)).stderr == pytest.approx(grouped.stderr / 2, rel=0.2)


def test_one_group_gives_no_interval():
    assert interval(centred(20, 2, seed=4), [0] * 20).low is None


@pytest.mark.parametrize("seed", range(12))
def test_matthews_correlation_is_scikit_learns_with_unread_replies_too(seed):
    random = np.random.default_rng(seed)
    gold, predicted = (
        random.integers(3, size=40),
        random.integers(-(seed % 2), 1 + seed % 3, size=40),
    )
    counts = text_counts(Decisions(gold, predicted, np.zeros((40, 3)))).sum(axis=0)
    assert mcc(counts) == pytest.approx(matthews_corrcoef(gold, predicted))


def test_a_score_that_is_the_same_in_every_resample_still_has_an_interval():
    gold = np.arange(12) % 2
    found = interval(Decisions(gold, gold, np.eye(2)[gold]), range(12))
    # Wilson's lower end for 12 of 12 is n / (n + t²), and t is 2.201 on 11 degrees of freedom.
    assert (found.value, found.high) == (1, 1) and 0.6 < found.low < 0.7124


def test_a_rare_class_that_was_never_found_leaves_room_for_finding_it():
    gold, predicted = [1] * 3 + [0] * 97, [0] * 97 + [1] * 3
    found = bootstrap.estimate_from_counts(
        simulation.of_classes(macro_f1, 2), simulation.class_counts(gold, predicted), range(100), 0
    )
    assert found.value == pytest.approx(f1_score(gold, predicted, average="macro"))
    assert found.low < 0.485 and found.high > 0.619


@pytest.mark.parametrize("metric", [macro_f1, mcc])
@pytest.mark.parametrize("case", simulation.RARE_CLASSES)
def test_intervals_cover_with_a_rare_class(case, metric, monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLES", 100)
    assert simulation.class_coverage(*simulation.RARE_CLASSES[case], metric, 200) >= 0.91


@pytest.mark.parametrize("count", [3, 5, 8])
def test_intervals_cover_with_few_groups(count, monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLES", 100)
    assert min(simulation.few_groups_coverage(count, 200).values()) >= 0.91


@pytest.mark.parametrize(("classes", "accuracy"), [(2, 0.75), (4, 0.9)])
def test_intervals_on_balanced_classes_are_hardly_wider_than_the_percentiles(classes, accuracy):
    assert -0.03 < simulation.growth(classes, accuracy, macro_f1, 5) < 0.1
