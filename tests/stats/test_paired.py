"""The paired tests against SciPy and scikit-learn."""

import numpy as np
import pytest
import simulation
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from simulation import class_counts, members, of_classes
from sklearn.metrics import f1_score

from pagella.stats.classes import macro_f1
from pagella.stats.paired import holm, paired_means, paired_scores, total_p


def disagreeing(gains, losses, n):
    a, b = np.zeros(n), np.zeros(n)
    b[:gains], a[gains : gains + losses] = 1, 1
    return a, b


def every_swap_p(gaps):
    test = stats.permutation_test((gaps,), np.sum, permutation_type="samples", n_resamples=np.inf)
    return test.pvalue


def test_twelve_disagreements_one_way_are_significant():
    found = paired_means(*disagreeing(12, 0, 200), range(200))
    assert found.p == pytest.approx(2 / 2**12)
    assert 0 < found.low < found.b - found.a == 0.06 < found.high


def test_twelve_disagreements_on_one_passage_are_not():
    found = paired_means(*disagreeing(12, 0, 200), members([20] * 10))
    assert (found.p, found.differing_groups, found.detectable) == (1, 1, None)
    assert found.low < 0 < 0.06 < found.high


def test_six_groups_are_the_fewest_that_can_be_significant():
    five, six = (paired_means(*disagreeing(gains, 0, 100), range(100)) for gains in (5, 6))
    assert (five.p, six.p) == pytest.approx((1 / 16, 1 / 32))
    assert five.detectable is None
    assert five.low < 0 < six.low


def test_runs_that_never_disagree_may_still_differ_a_little():
    found = paired_means(*disagreeing(0, 0, 200), range(200))
    bound = stats.binomtest(0, 200).proportion_ci(method="wilson").high
    assert (found.p, found.low, found.high) == pytest.approx((1, -bound, bound), rel=0.02)


@pytest.mark.parametrize(("gains", "losses"), [(1, 0), (7, 7), (30, 14), (4900, 5100)])
def test_separate_items_get_mcnemars_exact_test(gains, losses):
    found = paired_means(*disagreeing(gains, losses, 20_000), range(20_000))
    assert found.p == pytest.approx(stats.binomtest(gains, gains + losses).pvalue)


def test_many_separate_items_get_the_textbook_interval_and_power():
    a, b = disagreeing(2300, 2000, 20_000)
    found = paired_means(a, b, range(20_000))
    expected = tuple(stats.ttest_rel(b, a).confidence_interval())
    assert (found.low, found.high) == pytest.approx(expected, abs=3e-4)
    assert found.detectable == pytest.approx(2.802 * stats.sem(b - a), rel=0.03)


@pytest.mark.parametrize("scale", [1, 0.3])
def test_grouped_items_get_the_p_of_every_swap(scale):
    gaps = scale * np.array([5.0, -1, 2, 2, 7, -3, 1, 1, 4, -2, 3])
    assert total_p(gaps) == pytest.approx(every_swap_p(gaps))


def test_the_interval_ends_where_the_test_begins_to_reject():
    sizes = np.array([3, 9, 14, 5, 22, 7, 11, 6, 17, 8])
    a, b = simulation.answers(np.random.default_rng(0), sizes, 0.5, 0.1, 2)
    found = paired_means(a, b, members(sizes))
    gaps = np.bincount(members(sizes), b - a)
    for end, outwards in (found.low, -1e-6), (found.high, 1e-6):
        assert every_swap_p(gaps - (end + outwards) * sizes) < 0.05
        assert every_swap_p(gaps - (end - outwards) * sizes) >= 0.05


@given(st.lists(st.tuples(st.booleans(), st.booleans(), st.integers(0, 25)), min_size=1))
def test_the_interval_agrees_with_p_whichever_run_comes_first(items):
    a, b, groups = np.array(items, dtype=float).T
    found, mirrored = paired_means(a, b, groups), paired_means(b, a, groups)
    assert -1 <= found.low <= found.b - found.a + 1e-9 <= found.high + 2e-9 <= 1 + 2e-9
    assert (found.p < 0.05) == (found.low > 0 or found.high < 0)
    assert mirrored.p == pytest.approx(found.p)


@pytest.mark.parametrize(("gains", "losses"), [(60, 40), (61, 39), (527, 465), (527, 464)])
def test_the_interval_agrees_with_p_at_the_threshold(gains, losses):
    found = paired_means(*disagreeing(gains, losses, 3000), range(3000))
    assert (found.low > 0) == (stats.binomtest(gains, gains + losses).pvalue < 0.05)


def classifiers(n, classes, seed):
    random = np.random.default_rng(seed)
    gold = random.integers(classes, size=n)
    guesses = random.integers(classes, size=(2, n))
    return gold, *np.where(random.random((2, n)) < [[0.35], [0.5]], gold, guesses)


def f1_paired(gold, a, b, classes, groups=None):
    counts = (class_counts(gold, each, classes) for each in (a, b))
    return paired_scores(
        *counts, range(len(gold)) if groups is None else groups, of_classes(macro_f1, classes)
    )


def f1_gap(gold, a, b, classes):
    """From confusion matrices, since scikit-learn is too slow for thousands of calls."""

    def f1(predicted):
        matrix = np.bincount(gold * classes + predicted, minlength=classes**2).reshape(classes, -1)
        return np.mean(2 * matrix.diagonal() / (matrix.sum(axis=0) + matrix.sum(axis=1)))

    return f1(b) - f1(a)


def test_a_class_that_is_never_predicted_counts_as_zero():
    gold = np.array([0, 0, 0, 1])
    found = f1_paired(gold, np.zeros(4, int), gold, 2)
    assert (found.a, found.b, found.p) == pytest.approx((3 / 7, 1, 1))
    assert found.low <= 0


@pytest.mark.parametrize(("n", "classes", "within"), [(12, 2, 1e-9), (150, 3, 0.02)])
def test_macro_f1_gets_scipys_permutation_test(n, classes, within):
    gold, a, b = classifiers(n, classes, 3)
    expected = stats.permutation_test(
        (a, b), lambda a, b: f1_gap(gold, a, b, classes), permutation_type="samples", rng=0
    )
    found = f1_paired(gold, a, b, classes)
    assert [found.a, found.b] == pytest.approx([f1_score(gold, p, average="macro") for p in (a, b)])
    assert found.p == pytest.approx(expected.pvalue, abs=within)


def test_macro_f1_gets_scipys_paired_bootstrap():
    gold, a, b = classifiers(400, 3, 1)
    expected = stats.bootstrap(
        (gold, a, b), lambda *each: f1_gap(*each, 3), paired=True, method="percentile", rng=0
    )
    found = f1_paired(gold, a, b, 3)
    assert (found.low, found.high) == pytest.approx(tuple(expected.confidence_interval), abs=0.006)


def test_copies_of_a_text_in_one_group_add_nothing():
    texts = classifiers(100, 2, 2)
    alone = f1_paired(*texts, 2)
    copied = f1_paired(*(np.repeat(each, 5) for each in texts), 2, members([5] * 100))
    assert copied.p == pytest.approx(alone.p)
    assert (copied.low, copied.high) == pytest.approx((alone.low, alone.high), abs=0.002)


def test_a_drawn_p_is_never_zero():
    assert f1_paired(*classifiers(20_000, 4, 0), 4).p == pytest.approx(1e-4)


def test_holm():
    # Sorted, they are multiplied by 4, 3, 2 and 1, and none may fall below the one before.
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.6, 0.7]) == [1, 1]


@pytest.mark.parametrize("sign", [1, -1])
def test_groups_that_all_differ_alike_still_give_an_interval(sign):
    a, b = (np.tile([1.0, 1, 1, gained, 0], 6) for gained in (0, 1)[::sign])
    found = paired_means(a, b, np.repeat(range(6), 5).tolist())
    # Wilson's interval of 6 in 30, at Student's quantile for five degrees of freedom.
    expected = sorted(sign * end for end in (0.0758, 0.4325))
    assert [found.low, found.high] == pytest.approx(expected, abs=1e-3)


def test_equal_runs_have_an_interval_around_no_difference():
    found = f1_paired([0, 1] * 10, [0, 1, 1, 0] * 5, [0, 1, 1, 0] * 5, 2)
    assert found.low == pytest.approx(-found.high) and found.low < 0
