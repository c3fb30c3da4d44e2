"""Simulated runs with a known truth, on which the statistics are measured.

`python tests/simulation.py invalsi_ita.csv` prints the figures of docs/statistics.md.
"""

import csv
import sys
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
from scipy import stats
from scipy.special import expit, logit
from sklearn.metrics import f1_score, matthews_corrcoef

from pagella.benchmarks.evalita_llm.extraction import RelationScorer
from pagella.stats.bootstrap import estimate_from_counts
from pagella.stats.classes import example_counts, macro_f1, mcc
from pagella.stats.intervals import passage_group, proportion, wilson
from pagella.stats.metric import ACCURACY, Metric
from pagella.stats.paired import holm, paired_means, paired_scores, total_p
from pagella.stats.ranks import TaskScores, standings
from pagella.stats.slices import below_expectation, below_the_rest
from pagella.stats.tally import Tally

ACCURACIES, CORRELATIONS = (0.3, 0.6, 0.9), (0, 0.1, 0.2)
CONDITIONS = list(product(ACCURACIES, CORRELATIONS))
# Made up: a few long passages, many short ones, and some questions without a passage.
SKEWED = [40, 32, 28, 24, 24, 20, 20, 18, 16, 16, 15, 14, *[12, 10, 9, 8, 6] * 4, *[1] * 30]


def passage_sizes(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        passages = [passage_group(row["testo"]) for row in csv.DictReader(file)]
    return list(Counter(passage or row for row, passage in enumerate(passages)).values())


def members(sizes):
    return np.repeat(np.arange(len(sizes)), sizes)


def answers(random, sizes, accuracy, correlation, trials):
    """A row a run. Each passage has its own accuracy, from a beta distribution."""
    chances = np.full((trials, len(sizes)), accuracy)
    if correlation:
        weight = 1 / correlation - 1
        chances = random.beta(accuracy * weight, (1 - accuracy) * weight, chances.shape)
    return (random.random((trials, sum(sizes))) < chances[:, members(sizes)]).astype(float)


def accuracy_coverage(sizes, accuracy, correlation, trials):
    """Of Pagella's interval, and of plain Wilson's."""
    runs = answers(np.random.default_rng(1), sizes, accuracy, correlation, trials)
    groups = members(sizes).tolist()
    own = [(each.low, each.high) for each in (proportion(run, groups) for run in runs)]
    plain = [wilson(run.mean(), len(run), 1.96) for run in runs]
    return [np.mean([low <= accuracy <= high for low, high in ends]) for ends in (own, plain)]


def false_alarms(sizes, accuracy, correlation, trials):
    """Of Pagella's test and of McNemar's exact test, on equally good models."""
    random = np.random.default_rng(2)
    a, b = (answers(random, sizes, accuracy, correlation, trials) for _ in "ab")
    gaps = np.add.reduceat(b - a, np.cumsum([0, *sizes[:-1]]), axis=1)
    own = np.array([total_p(each[each != 0]) for each in gaps])
    gains, losses = (b > a).sum(axis=1), (b < a).sum(axis=1)
    mcnemar = 2 * stats.binom.cdf(np.minimum(gains, losses), gains + losses, 0.5)
    return [np.mean(own < 0.05), np.mean(mcnemar < 0.05)]


def weak_spot_rates(accuracy=0.75, planted=None, peers=(), hard=0, passage=1, *, trials):
    """How often the first of ten slices of 30 items is called weak, and how often another is.

    The model scores `planted` on it. `hard` spreads the slices' difficulty for all models alike, so
    then only the test against the `peers` counts. With none planted, every slice is "another".
    """
    random, slices = np.random.default_rng(3), np.arange(300).reshape(10, 30)
    groups, named = np.arange(300) // passage, np.zeros((trials, 10), bool)
    for row in named:
        shifts = np.repeat(random.normal(0, hard, 10), 30)
        shifts += random.normal(0, passage > 1, 300)[groups]
        chances = expit(logit(np.array([accuracy, *peers]))[:, None] + shifts)
        chances[0, :30] = planted or chances[0, :30]
        marks, *others = (random.random(chances.shape) < chances).astype(float)
        ps = [np.ones(10) if hard else below_the_rest(marks, groups, slices)]
        if peers:
            ps.append(below_expectation(marks, np.array(others), groups, slices, (0.25, 1)))
        row[:] = (np.reshape(holm(np.ravel(ps).tolist()), (-1, 10)) < 0.05).any(axis=0)
    first = 1 if planted else 0
    return named[:, :first].any(axis=1).mean(), named[:, first:].any(axis=1).mean()


WEAK_SPOT_CASES = {
    "0.35 against 0.75": {"planted": 0.35},
    "The same, beside two other models": {"planted": 0.35, "peers": (0.7, 0.8)},
    **{f"None, at {accuracy}": {"accuracy": accuracy} for accuracy in (0.1, 0.5, 0.75, 0.97)},
    "None, beside two other models": {"peers": (0.7, 0.8)},
    "None, with ten questions to a passage": {"passage": 10},
    "None, with thirty questions to a passage": {"passage": 30, "peers": (0.7, 0.8)},
    "Slices that are hard for all, among its equals": {"hard": 1, "peers": (0.75, 0.75)},
    "The same, among weaker models": {"hard": 1, "accuracy": 0.9, "peers": (0.5, 0.6)},
    "The same, among stronger models": {"hard": 1, "accuracy": 0.5, "peers": (0.8, 0.9)},
}


def compared(sizes, accuracy, correlation, difference, trials):
    random = np.random.default_rng(3)
    a = answers(random, sizes, accuracy - difference, correlation, trials)
    b = answers(random, sizes, accuracy, correlation, trials)
    groups = members(sizes).tolist()
    return [paired_means(*pair, groups) for pair in zip(a, b, strict=True)]


def covered(found, truth):
    return np.mean([each.low <= truth <= each.high for each in found])


def rejected(found):
    return np.mean([each.p < 0.05 for each in found])


def difference_coverage(sizes, accuracy, correlation, trials):
    return covered(compared(sizes, accuracy, correlation, 0.05, trials), 0.05)


def power(sizes, accuracy, correlation, trials):
    """How often a difference is found, when it is the one that was called detectable."""
    equal = compared(sizes, accuracy, correlation, 0, 50)
    detectable = np.mean([each.detectable for each in equal])
    return rejected(compared(sizes, accuracy + detectable / 2, correlation, detectable, trials))


def class_counts(gold, predicted, classes=2):
    gold, predicted = np.eye(classes)[gold], np.eye(classes)[predicted]
    return np.hstack([gold, predicted, gold * predicted])


def f1_of_sums(sums):
    return macro_f1(sums.reshape(*sums.shape[:-1], 3, -1))


def of_classes(metric, classes):
    """That metric of the rows that `class_counts` gives."""
    return Metric(
        metric.__name__,
        low=-1 if metric is mcc else 0,
        from_counts=lambda sums: metric(sums.reshape(*sums.shape[:-1], 3, -1)),
        examples=example_counts(classes).reshape(2, classes, -1),
    )


def confusion(shares, recalls):
    """The chance of each gold and prediction. A miss goes to another class, as common as it is."""
    shares, recalls = np.array(shares) / np.sum(shares), np.array(recalls)
    others = (1 - np.eye(len(shares))) * shares
    misses = (1 - recalls)[:, None] * others / others.sum(axis=1, keepdims=True)
    return shares[:, None] * (np.diag(recalls) + misses)


def classified(random, chances, n):
    gold, predicted = np.divmod(random.choice(chances.size, n, p=chances.ravel()), len(chances))
    return class_counts(gold, predicted, len(chances))


def true_scores(chances):
    """Macro-F1 and MCC, as scikit-learn gives them for the whole population."""
    gold, predicted = np.divmod(np.arange(chances.size), len(chances))
    weights = {"sample_weight": chances.ravel()}
    return {
        macro_f1: f1_score(gold, predicted, average="macro", **weights),
        mcc: matthews_corrcoef(gold, predicted, **weights),
    }


RARE_CLASSES = {
    "n = 100, a class of 3% with recall 0.3": (100, confusion([97, 3], [0.97, 0.3])),
    "n = 300, a class of 2% with recall 0.2": (300, confusion([98, 2], [0.98, 0.2])),
    "n = 100, four classes, one of 2%": (100, confusion([40, 33, 25, 2], [0.8, 0.75, 0.7, 0.3])),
    "n = 200, twenty classes by Zipf's law": (
        200,
        confusion(1 / np.arange(1, 21), np.linspace(0.8, 0.3, 20)),
    ),
}


def class_coverage(n, chances, metric, trials):
    random, summed = np.random.default_rng(7), of_classes(metric, len(chances))
    found = [
        estimate_from_counts(summed, classified(random, chances, n), range(n), t)
        for t in range(trials)
    ]
    return covered(found, true_scores(chances)[metric])


def few_groups_coverage(count, trials, size=40):
    """Of macro-F1, an F1 over the corpus and accuracy over 3 prompts, which are all truly 0.7."""
    random, groups = np.random.default_rng(8), members([size] * count).tolist()
    found = {"macro-F1": [], "corpus F1": [], "accuracy over 3 prompts": []}
    for trial in range(trials):
        chances = random.beta(6.3, 2.7, count)[groups]
        hits = random.random((3, len(groups))) < chances
        gold = random.integers(2, size=len(groups))
        counts = class_counts(gold, np.where(hits[0], gold, 1 - gold))
        found["macro-F1"].append(
            estimate_from_counts(of_classes(macro_f1, 2), counts, groups, trial)
        )
        # Each text has some relations, and as many are named, each rightly by that chance.
        named = 1 + random.poisson(1, len(groups))
        counts = np.column_stack([named, named, random.binomial(named, chances)]).astype(float)
        summed = RelationScorer.metrics[1]
        found["corpus F1"].append(estimate_from_counts(summed, counts, groups, trial))
        found["accuracy over 3 prompts"].append(proportion(hits.mean(axis=0), groups))
    return {name: covered(each, 0.7) for name, each in found.items()}


def growth(classes, accuracy, metric, trials, n=500):
    """How much wider an interval on balanced classes is than the percentile bootstrap's."""
    random, summed = np.random.default_rng(9), of_classes(metric, classes)
    chances, widths = confusion([1] * classes, [accuracy] * classes), []
    for trial in range(trials):
        counts = classified(random, chances, n)
        found = estimate_from_counts(summed, counts, range(n), trial)
        resampled = summed.from_counts(random.multinomial(n, [1 / n] * n, 1000) @ counts)
        widths.append([found.high - found.low, np.ptp(np.percentile(resampled, [2.5, 97.5]))])
    return np.divide(*np.mean(widths, axis=0)) - 1


def rare_class_difference_coverage(trials, n=100):
    """Of the difference in macro-F1 between recalls of 0.2 and 0.5 on a class of 3%."""
    random, summed = np.random.default_rng(10), of_classes(macro_f1, 2)
    recalls, found = np.array([[0.99, 0.2], [0.99, 0.5]]), []
    for _ in range(trials):
        gold = (random.random(n) < 0.03).astype(int)
        said = np.where(random.random((2, n)) < recalls[:, gold], gold, 1 - gold)
        found.append(paired_scores(*(class_counts(gold, each) for each in said), range(n), summed))
    a, b = (true_scores(confusion([97, 3], each))[macro_f1] for each in recalls)
    return covered(found, b - a)


def classifiers_compared(lead, trials, calibrated=False, n=500):
    """Each run's margin is the gold (30% positive) plus noise. Returns the true difference too."""
    random = np.random.default_rng(4)

    def counts(size):
        gold = (random.random(size) < 0.3).astype(int)
        margins = [skill * (gold - 0.5) + random.normal(size=size) for skill in (1, 1 + lead)]
        return [class_counts(gold, (m > m.mean() * calibrated).astype(int)) for m in margins]

    a, b = (f1_of_sums(each.sum(axis=0)) for each in counts(1_000_000))
    return [
        paired_scores(*counts(n), range(n), of_classes(macro_f1, 2)) for _ in range(trials)
    ], b - a


def strata_compared(spread, trials, samples=50):
    """Five requested values, on which two equally good models differ by up to `spread`."""
    random = np.random.default_rng(5)
    chances = np.repeat([0.6, 0.5, 0.4, 0.3, 0.3], samples)
    gaps = np.repeat(np.linspace(-spread, spread, 5), samples)
    shape = (trials, len(gaps))
    a, b = ((random.random(shape) < each).astype(float) for each in (chances, chances + gaps))
    return [paired_means(*pair, range(len(gaps))) for pair in zip(a, b, strict=True)]


def task_of(runs, groups):
    """From each model's marks on the same items."""
    keys = list(map(str, range(len(groups))))
    tallies = [Tally(ACCURACY, keys, groups, np.array(run, float)[:, None]) for run in runs]
    return TaskScores(ACCURACY, [tally.estimate() for tally in tallies], tallies)


def clear_winners(sizes, tasks, correlation, trials):
    """How often one of two equally good models is ranked first beyond doubt."""
    random, groups, clear = np.random.default_rng(11), members(sizes).tolist(), 0
    for _ in range(trials):
        held = [task_of(answers(random, sizes, 0.6, correlation, 2), groups) for _ in range(tasks)]
        clear += any(each.rank_high == 1 for each in standings(held))
    return clear / trials


def rank_coverage(sizes, accuracies, correlation, trials):
    """Of each model's range. Models that tie are given an order all the same, which is stricter."""
    random, groups = np.random.default_rng(6), members(sizes).tolist()
    runs = [answers(random, sizes, each, correlation, trials) for each in accuracies]
    true = 1 + np.argsort(np.argsort(-np.array(accuracies), kind="stable"))
    hits = []
    for own in zip(*runs, strict=True):
        found = standings([task_of(own, groups)])
        hits.append([f.rank_low <= r <= f.rank_high for f, r in zip(found, true, strict=True)])
    return np.mean(hits, axis=0).min()


def print_rank_figures(sizes):
    fields = {"tied": [0.6] * 10, "spread": np.linspace(0.5, 0.68, 10)}
    for (name, accuracies), correlation in product(fields.items(), CORRELATIONS):
        worst = rank_coverage(sizes, accuracies, correlation, 1000)
        print(f"ranks, {name}, {correlation=}: the least coverage of any model is {worst:.1%}")
    for tasks, correlation in product([1, 3], CORRELATIONS):
        clear = clear_winners(sizes, tasks, correlation, 1000)
        print(f"two equal models, {tasks=}, {correlation=}: a clear winner in {clear:.1%}")


def print_count_figures():
    for name, (n, chances) in RARE_CLASSES.items():
        print(name, *(f"{class_coverage(n, chances, m, 1000):.1%}" for m in (macro_f1, mcc)))
    for count in 3, 5, 8:
        print(count, "groups:", few_groups_coverage(count, 1000))
    for classes, accuracy in product([2, 4, 10], [0.6, 0.75, 0.9]):
        grown = (f"{growth(classes, accuracy, m, 100):+.1%}" for m in (macro_f1, mcc))
        print(f"500 balanced texts, {classes=}, {accuracy=}: wider by", *grown)
    print(f"a difference with a rare class: {rare_class_difference_coverage(1000):.1%}")


def print_figures(path):
    sizes = passage_sizes(path)
    print(f"{sum(sizes)} questions in {len(sizes)} groups, the largest of {max(sizes)}")
    print("accuracy, correlation: coverage, Wilson's; false alarms, McNemar's; paired coverage")
    for condition in CONDITIONS:
        figures = [
            *accuracy_coverage(sizes, *condition, 4000),
            *false_alarms(sizes, *condition, 4000),
            difference_coverage(sizes, *condition, 1000),
        ]
        print(condition, *(f"{figure:.1%}" for figure in figures))
    print("power:", *(f"{power(sizes, 0.6, each, 1000):.1%}" for each in CORRELATIONS))
    for calibrated in False, True:
        alarms = rejected(classifiers_compared(0, 1000, calibrated)[0])
        coverage = covered(*classifiers_compared(0.3, 1000, calibrated))
        print(f"macro-F1, {calibrated=}: false alarms {alarms:.1%}, coverage {coverage:.1%}")
    for spread in 0, 0.3:
        found = strata_compared(spread, 2000)
        print(f"strata, {spread=}: {rejected(found):.1%}, coverage {covered(found, 0):.1%}")


if __name__ == "__main__":
    print_count_figures()
    print_figures(sys.argv[1])
    print_rank_figures(passage_sizes(sys.argv[1]))
