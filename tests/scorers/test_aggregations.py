"""lm-eval's aggregations as functions of sums, and the jackknife for any other."""

from statistics import correlation, fmean, stdev

import numpy as np
import pytest
from sklearn.metrics import f1_score

from pagella.benchmarks.lm_eval.marking import Marked, marks_of
from pagella.benchmarks.lm_eval.suite import Call, Doc, Subtask, Suite, plain_prompt
from pagella.scorers.lm_eval.aggregations import AGGREGATIONS

RANDOM = np.random.default_rng(0)
CLASSES = RANDOM.choice(3, (60, 2), p=[0.6, 0.3, 0.1]).tolist()
RATINGS = RANDOM.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], 400).tolist()


def figure_of(values, function, source="def aggregate(items): ...", is_logged=False):
    docs = [Doc(n, str(n), 0, [Call("score", plain_prompt("?"))]) for n in range(len(values))]
    config = {"metric_list": [{"metric": "m", "aggregation": source}]}
    rows = [{} if value is ... else {"m": value} for value in values]
    figures = {"m,none": function([row["m"] for row in rows if row])}
    marked = Marked({"none": rows}, [], figures, {}, {} if is_logged else {"m": function})
    suite = Suite("task", [Subtask("task", config, docs, len(docs))])
    return marks_of(suite, [marked], {}, "").subtasks[0].figures["m"]


def f1(average, labels=None):
    return lambda pairs: f1_score(*zip(*pairs, strict=True), average=average, labels=labels)


@pytest.mark.parametrize("is_logged", [False, True])
@pytest.mark.parametrize("average", ["macro", "weighted", "micro"])
def test_a_tasks_own_f1_is_recognised(average, is_logged):
    assert figure_of(CLASSES, f1(average), is_logged=is_logged).aggregation == f"{average}_f1"


@pytest.mark.parametrize("odd", [[1, -1], ...])
@pytest.mark.parametrize("function", [f1("macro"), f1("macro", [0, 1, 2]), f1("weighted")])
def test_a_logged_f1_is_counted_with_an_unread_reply_or_a_row_left_out(function, odd):
    figure = figure_of([odd, *CLASSES], function, is_logged=True)
    assert AGGREGATIONS[figure.aggregation].value(figure.marks) == pytest.approx(figure.value)


def test_a_mean_leaves_out_the_rows_without_its_metric():
    figure = figure_of([1.0, ..., 0.0], fmean, "mean")
    assert (figure.aggregation, figure.marks) == ("nanmean", [[1, 1], [0, 0], [0, 1]])


def test_a_perfect_score_is_not_taken_for_another_function():
    perfect = [(gold, gold) for gold, _ in CLASSES]
    assert figure_of(perfect, f1("weighted")).aggregation == "weighted_f1"
    assert (
        figure_of(perfect, f1("weighted"), "average='weighted'", True).aggregation == "weighted_f1"
    )


def test_rows_may_have_several_marks_or_none():
    def share(rows):
        return fmean(mark for row in rows for mark in row or ())

    assert figure_of([[True, False], None, [True]], share).marks == [[1, 2], [0, 0], [1, 1]]


def test_the_jackknife_gives_a_correlation_its_textbook_error():
    def pearson(pairs):
        return correlation(*zip(*pairs, strict=True))

    pseudo_values = [value for value, _ in figure_of(RATINGS, pearson).marks]
    assert fmean(pseudo_values) == pytest.approx(r := pearson(RATINGS))
    assert stdev(pseudo_values) / 20 == pytest.approx((1 - r**2) / 20, rel=0.15)
    assert figure_of(RATINGS, pearson, is_logged=True).marks == []
