"""The gate of `compare --fail-if-worse`: the reasons why a run may not replace its baseline."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from math import log2
from pathlib import Path

from pagella.report.comparison import Difference, RunComparison
from pagella.report.selection import ENOUGH_ITEMS, Column
from pagella.results.result import Result
from pagella.stats.intervals import student_p
from pagella.stats.paired import SIGNIFICANCE, holm
from pagella.stats.tally import aligned
from pagella.store.evaluation import Evaluation

_NO_SCORE = "it has no finished score that compares with the baseline's"


def gate_failures(
    columns: Sequence[Column],
    names: Mapping[Path, str],
    compared: RunComparison,
    stored: Mapping[str, Sequence[Evaluation]],
    metric: str | None = None,
) -> list[str]:
    """List each task on which a run is clearly worse than the first, or was not really tested.

    `stored` has each run's evaluations by its name, finished or not.
    """
    baseline, *runs = names
    tests = compared.headlines
    ps = [_p_value(test, len(tests)) for test in tests]
    verdicts = clearly_worse(ps, [not test.favours_b for test in tests])
    failures = [_worse(test, columns) for test in compress(tests, verdicts)]
    for column, result in _baseline_results(columns, baseline, metric):
        for run in (names[run] for run in runs):
            on_task = (t for t in tests if t.pair.run_b == run and _is_on(t, result))
            test = next((t for t in on_task if column.is_main or t.pair.a is result), None)
            gaps = _gaps(test, result, stored[run]) if test else iter([_NO_SCORE])
            if gap := next(gaps, None):
                failures.append(f"{run} cannot pass on {column.title}: {gap}.")
    return failures


def unclear_losses(columns: Sequence[Column], compared: RunComparison) -> Iterator[str]:
    """Name the losses that a passed gate lets through."""
    for test in compared.headlines:
        if test.difference and not test.favours_b:
            texts, task = test.texts(), _task_title(test, columns)
            yield (
                f"{test.pair.run_b} may be worse on {task}: {texts['b']} against {texts['a']}, "
                f"which {test.n:,} items do not make clear."
            )


def clearly_worse(ps: Sequence[float], are_worse: Sequence[bool]) -> list[bool]:
    """One correction over all tasks and runs keeps false alarms under 5% for the whole gate."""
    return [p < SIGNIFICANCE and is_worse for p, is_worse in zip(holm(ps), are_worse, strict=True)]


def _p_value(test: Difference, count: int) -> float:
    """Take Student's test where the groups are too few for any swap of them to be significant."""
    fewest = log2(2 * count / SIGNIFICANCE)  # groups, which must all go one way
    if test.differing_groups > fewest:  # which spares aligning the tallies again
        return test.p
    a, b = aligned(test.pair.tallies(test.metric, test.slice))
    if len({*a.groups}) > fewest:
        return test.p
    return student_p(b.item_marks() - a.item_marks(), a.groups)


def _baseline_results(
    columns: Sequence[Column], baseline: Path, metric: str | None
) -> Iterator[tuple[Column, Result]]:
    """Yield the baseline's result in each way that a task was asked, less its trials."""
    seen: dict[tuple[str, str], Result] = {}
    for column in columns:
        result, headline = column.results.get(baseline), column.headline(metric)
        if not (result and headline and result.find(headline.name, headline.slice)) or result.audit:
            continue
        others = [other for (task, _), other in seen.items() if task == column.task]
        is_trial = result.sample and any(result.size < other.size for other in others)
        if (column.task, result.setup_id) not in seen and not is_trial:
            seen[column.task, result.setup_id] = result
            yield column, result


def _task_title(test: Difference, columns: Sequence[Column]) -> str:
    return next(c.title for c in columns if any(r is test.pair.a for r in c.results.values()))


def _is_on(test: Difference, result: Result) -> bool:
    return test.pair.a.task == result.task and test.pair.a.is_same_task(result)


def _worse(test: Difference, columns: Sequence[Column]) -> str:
    texts, pair, task = test.texts(), test.pair, _task_title(test, columns)
    return (
        f"{pair.run_b} is clearly worse on {task}: its {test.metric.name} is {texts['b']}, "
        f"against {texts['a']} in {pair.run_a}."
    )


def _gaps(test: Difference, baseline: Result, stored: Sequence[Evaluation]) -> Iterator[str]:
    """Yield the reasons why a test says nothing of the run's present model."""
    if test.n < ENOUGH_ITEMS and 2 * test.n <= baseline.size:
        yield f"it has only {test.n:,} of the baseline's {baseline.size:,} items"
    if test.n == 1 and test.difference and not test.favours_b:
        yield "its score is worse, and one document or item cannot be tested, so give it several"
    tested = test.pair.b.evaluation.manifest
    for evaluation in stored:
        other = evaluation.manifest
        is_later = other.last_requested > tested.last_requested
        would_count = other.task == tested.task and (
            is_later or other.data.items > tested.data.items
        )
        if would_count and not other.finished:
            yield f"{evaluation.name} is unfinished, so run its command again"
        if is_later and any(other.weights) and other.weights != tested.weights:
            yield f"its score is of older weights than {evaluation.name} has, so run it again"
