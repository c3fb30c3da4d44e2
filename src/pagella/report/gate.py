"""The gate of `compare --fail-if-worse`: the reasons why a run may not replace its baseline."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from pathlib import Path

from pagella.report.comparison import Difference, RunComparison
from pagella.report.selection import ENOUGH_ITEMS, Column
from pagella.results.result import Result
from pagella.stats.paired import FEWEST_GROUPS, SIGNIFICANCE, holm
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
    tests = [d for d in compared.differences if d.pair.is_main and d.p_holm is not None]
    verdicts = clearly_worse([test.p for test in tests], [not test.favours_b for test in tests])
    failures = list(map(_worse, compress(tests, verdicts)))
    for column in columns:
        result = column.results.get(baseline)
        headline = column.headline(metric)
        if column.is_main and result and headline and result.find(headline.name, headline.slice):
            for run in (names[run] for run in runs):
                test = next((t for t in tests if t.pair.run_b == run and _is_on(t, result)), None)
                gaps = _gaps(test, result, stored[run]) if test else iter([_NO_SCORE])
                if gap := next(gaps, None):
                    failures.append(f"{run} cannot pass on {column.task}: {gap}.")
    return failures


def unclear_losses(compared: RunComparison) -> Iterator[str]:
    """Name the losses that a passed gate lets through."""
    for test in compared.differences:
        if test.p_holm is not None and test.difference and not test.favours_b:
            texts, pair = test.texts(), test.pair
            yield (
                f"{pair.run_b} may be worse on {pair.a.task}: {texts['b']} against {texts['a']}, "
                f"which {test.n:,} items do not make clear."
            )


def clearly_worse(ps: Sequence[float], are_worse: Sequence[bool]) -> list[bool]:
    """One correction over all tasks and runs keeps false alarms under 5% for the whole gate."""
    return [p < SIGNIFICANCE and is_worse for p, is_worse in zip(holm(ps), are_worse, strict=True)]


def _is_on(test: Difference, result: Result) -> bool:
    return test.pair.a.task == result.task and test.pair.a.is_same_task(result)


def _worse(test: Difference) -> str:
    texts, pair = test.texts(), test.pair
    return (
        f"{pair.run_b} is clearly worse on {pair.a.task}: its {test.metric.name} is {texts['b']}, "
        f"against {texts['a']} in {pair.run_a}."
    )


def _gaps(test: Difference, baseline: Result, stored: Sequence[Evaluation]) -> Iterator[str]:
    """Yield the reasons why a test says nothing of the run's present model."""
    if test.n < ENOUGH_ITEMS and 2 * test.n <= baseline.size:
        yield f"it has only {test.n:,} of the baseline's {baseline.size:,} items"
    groups = len({item.group for item in test.pair.a.items if item.key in test.pair.b.keys})
    if groups < FEWEST_GROUPS and test.difference and not test.favours_b:
        yield (
            f"its score is worse, and no loss can be clear on {groups} documents, passages or "
            f"items, so give it at least {FEWEST_GROUPS}"
        )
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
