"""Runs of one lm-eval task are compared by their own scores, however their marks were counted."""

import json
from functools import partial
from itertools import product
from math import nan
from statistics import fmean
from unittest.mock import patch

import numpy as np
import pytest
from stored import control

import pagella
from pagella import InputError
from pagella.benchmarks.lm_eval import imported

GOLDS = [0, 1, 2, 1] * 15
FAIR = [(gold, gold if n % 5 else (gold + 1) % 3) for n, gold in enumerate(GOLDS)]
POOR = [(gold, 0) for gold in GOLDS]


def macro_f1(pairs, labels=None):
    """As scikit-learn's, which is too slow for a jackknife here."""
    golds, predictions = zip(*pairs, strict=True)
    return fmean(
        2 * pairs.count((label, label)) / (golds.count(label) + predictions.count(label))
        for label in labels or {*golds, *predictions}
    )


def of_labels(pairs):
    return macro_f1(pairs, [0, 1, 2])


def none_as_zero(marks):
    return fmean(mark or 0 for mark in marks)


def own_score(function, values):
    return float(function([value for value in values if value is not ...]))


@pytest.fixture
def run(tmp_path):
    """Import a log of each subtask's values, in which `...` is a row without the metric."""

    def run(name, function, *subtasks, by_size=True, has_code=True):
        logs, results, configs = tmp_path / "logs" / name, {}, {}
        logs.mkdir(parents=True)
        stated = "mean" if function is fmean else f"def {function.__name__}(values): ..."
        for task, values in zip("ab", subtasks, strict=False):
            results[task] = {"m,none": own_score(function, values)}
            configs[task] = {"metric_list": [{"metric": "m", "aggregation": stated}]}
            samples = (
                {"doc_id": n, "doc": {task: n}, "target": "sì", "arguments": [[f"{n}?", {}]]}
                | {"resps": [[str(value)]], "filtered_resps": [str(value)]}
                | ({} if value is ... else {"m": value})
                for n, value in enumerate(values)
            )
            (logs / f"samples_{task}_1.jsonl").write_text("\n".join(map(json.dumps, samples)))
        summary = {"results": results, "configs": configs, "model_name": name}
        if len(subtasks) > 1:
            figures = [figure["m,none"] for figure in results.values()]
            results["g"] = {"m,none": fmean(figures, [*map(len, subtasks)] if by_size else None)}
            summary["group_subtasks"] = {"g": ["a", "b"]}
        (logs / "results_1.json").write_text(json.dumps(summary))
        code = {"m": lambda values: function([tuple(v) if type(v) is list else v for v in values])}
        marked = partial(imported.Marked, functions=code if has_code else {})
        with patch.object(imported, "Marked", marked):
            pagella.import_lm_eval(logs, out=tmp_path / name)
        return tmp_path / name

    return run


def shown(a, b, scores):
    """Check the scores that `compare` and `rank` show, and return the test."""
    test = pagella.compare(a, b).differences.iloc[0]
    ranks = pagella.rank(a, b).ranks.set_index("run")
    assert [test.a, test.b] == pytest.approx(scores)
    assert list(ranks["mean"][[str(a), str(b)]]) == pytest.approx(scores)
    return test


@pytest.mark.parametrize(
    ("function", "unread", "has_code"),
    [
        (macro_f1, -1, False),
        (macro_f1, 3, False),
        (of_labels, -1, False),
        (of_labels, 3, True),  # which only the jackknife takes
    ],
)
def test_one_unreadable_reply_does_not_drop_an_f1(run, function, unread, has_code):
    good = [(0, unread), *FAIR[1:]]
    a, b = (run(n, function, v, has_code=has_code) for n, v in [("a", POOR), ("b", good)])
    test = shown(a, b, [function(POOR), function(good)])
    assert test.rows == [n + 1 for n in range(60) if POOR[n] != good[n]]
    assert test.verdict == "better" and pagella.rank(a, b).winner == "b"


def test_an_unread_reply_is_swapped_as_the_tasks_function_would_have_it(run):
    other = [(gold, -1 if n == 1 else gold) if n < 11 else FAIR[n] for n, gold in enumerate(GOLDS)]
    differing = [n for n in range(60) if FAIR[n] != other[n]]

    def gap(swaps):
        a, b = list(FAIR), list(other)
        for n in np.compress(swaps, differing):
            a[n], b[n] = b[n], a[n]
        return round(abs(macro_f1(a) - macro_f1(b)), 9)

    gaps = list(map(gap, product([False, True], repeat=len(differing))))
    a, b = run("a", macro_f1, FAIR), run("b", macro_f1, other)
    test = shown(a, b, [macro_f1(FAIR), macro_f1(other)])
    assert test.p == pytest.approx(fmean(gap >= gaps[0] for gap in gaps))


@pytest.mark.parametrize(
    ("function", "gap", "score"),
    [(fmean, ..., 8 / 9), (np.nanmean, nan, 8 / 9), (none_as_zero, None, 8 / 20)],
)
def test_rows_without_a_mark_count_as_the_task_counts_them(run, function, gap, score):
    a = run("a", function, [1.0] * 14 + [0.0] * 6)
    b = run("b", function, [1.0] * 8 + [0.0] + [gap] * 11)
    assert shown(a, b, [0.7, score]).rows == list(range(9, 21))
    assert list(pagella.compare(a, b).disagreements.row) == list(range(9, 21))


def test_a_subtask_in_which_no_shared_row_has_a_mark_has_no_weight(run):
    trial = run("a", fmean, [1.0] * 4, [0.0] * 4)
    full = run("b", fmean, [1.0, 0.0] * 4, [...] * 4 + [1.0] * 4)
    shown(trial, full, [0.5, 0.5])


def test_a_log_that_does_not_show_its_weights_takes_the_other_runs(run):
    zero = run("zero", fmean, [0.0] * 4, [0.0] * 36, by_size=False)
    some = run("some", fmean, [1.0] * 4, [0.0] * 36, by_size=False)
    shown(zero, some, [0, 0.5])


def test_subtasks_of_one_size_still_weigh_alike_on_unequal_parts_of_them(run):
    full = run("full", fmean, [1.0] * 12, [0.0] * 12, by_size=False)
    shown(full, run("part", fmean, [1.0] * 3, [0.0] * 12, by_size=False), [0.5, 0.5])


def test_other_weights_or_another_function_name_no_winner(run):
    marks = [1.0] * 4, [0.0] * 36
    by_weights = run("a", fmean, *marks), run("b", fmean, *marks, by_size=False)
    by_function = run("c", macro_f1, FAIR), run("d", of_labels, [(0, 3), *FAIR[1:]])
    for command, runs in (pagella.compare, by_weights), (pagella.rank, by_function):
        with pytest.raises(InputError, match="averaged otherwise"):
            command(*runs)


def in_words(pairs, wrong=()):
    return [("xyz"[g], "xyz"[(g + 1) % 3 if n in wrong else p]) for n, (g, p) in enumerate(pairs)]


def test_a_jackknife_swaps_only_the_rows_whose_values_differ(run):
    values = [in_words(FAIR), in_words(FAIR, [1, 2, 3, 4, 6]), in_words(POOR)]
    a, b, c = (run(name, macro_f1, v) for name, v in zip("abc", values, strict=True))
    test = shown(a, b, [*map(macro_f1, values[:2])])
    assert (test.rows, test.p) == ([2, 3, 4, 5, 7], pytest.approx(2 / 2**5))
    for runs in (a, b), (a, b, c):
        assert list(pagella.rank(*runs).ranks.rank_low[:2]) == [1, 1]


def test_a_jackknifed_run_equals_its_own_trial(run):
    values = in_words(FAIR)
    a, b = run("a", macro_f1, values), run("b", macro_f1, values[:20])
    assert shown(a, b, [macro_f1(values[:20])] * 2).rows == []


def test_a_run_of_constraints_equals_its_own_trial_with_unequal_properties(tmp_path):
    for name, limit in ("full", None), ("trial", 7):
        control(tmp_path / name, 1, parsed=True, values="0", samples=5, limit=limit)
    # The sentence has no adjective and one verb, so one of the two properties is always met.
    shown(tmp_path / "full", tmp_path / "trial", [0.5, 0.5])
