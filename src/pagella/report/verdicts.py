"""Print a comparison: for each task, a verdict in words and the figures behind it."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.console import Console, RenderableType
from rich.text import Text

from pagella.report.comparison import Difference, RunComparison
from pagella.report.formatting import interval, metric_label, number, p_value, printable
from pagella.report.terminal import console, plain, table, warn
from pagella.stats.paired import FEWEST_GROUPS, POWER

_FOOTNOTE = (
    "A verdict uses the p-value of the task's first metric, with Holm's correction for the number "
    "of tasks. --items lists the items on which the runs disagree."
)


def show(compared: RunComparison, warnings: Sequence[str], to: Console | None = None) -> None:
    """Print the comparison. Warnings go to standard error, unless `to` is given."""
    out = to or console()
    for (a, b), of_runs in groupby(compared.differences, lambda d: (d.pair.run_a, d.pair.run_b)):
        by_pair = {pair: list(tests) for pair, tests in groupby(of_runs, lambda d: d.pair)}
        first, tasks = next(iter(by_pair)), [pair.a.task for pair in by_pair]
        runs = f"a: {a} ({first.a.run.model})\nb: {b} ({first.b.run.model})\n"
        out.print(plain(runs), soft_wrap=True)
        for pair, tests in by_pair.items():
            evaluations = f"{pair.b.evaluation.name} against {pair.a.evaluation.name}"
            for part in _task(pair.a.task if tasks.count(pair.a.task) == 1 else evaluations, tests):
                out.print(part)
    out.print(plain(_FOOTNOTE, "dim"))
    warn(warnings, to)


def _task(title: str, tests: Sequence[Difference]) -> Iterator[RenderableType]:
    headline, *others = tests
    verdict = f"b is {headline.verdict}" if headline.significant else headline.verdict
    p = f" (Holm's p {p_value(headline.p_holm)})"
    yield Text.assemble((printable(f"{title}: {verdict}"), "bold"), p)
    yield plain(_sensitivity(headline))
    if drift := headline.pair.drift:
        yield plain(
            f"Answers that flipped: {number(drift.flipped.value)} {interval(drift.flipped)}. Mean "
            f"divergence of the options' probabilities: {drift.divergence:.3g} nats."
        )
    for direction, favours_b in ("better", True), ("worse", False):
        clear = [test for test in others if test.significant and test.favours_b == favours_b]
        if names := [metric_label(test.metric, test.slice) for test in clear]:
            yield plain(f"Without correction, b is {direction} on {', '.join(names)}.")
    for cause in headline.pair.causes:
        noun = "item" if cause.items == 1 else "items"
        yield plain(f"Cause: {cause.cause}, on {cause.items:,} {noun}. {cause.detail}")
    rows = []
    for test in tests:
        name, texts = metric_label(test.metric, test.slice), test.texts()
        difference = f"{texts['difference']} {texts['interval']}"
        rows.append([name, texts["a"], texts["b"], difference, p_value(test.p)])
    yield table(["metric", "a", "b", "b - a [95% interval]", "p"], rows)


def _sensitivity(test: Difference) -> str:
    if not test.rows:
        return f"The runs agree on all {test.n:,} items."
    counted = f"The runs disagree on {len(test.rows):,} of {test.n:,} items."
    if test.detectable is None:
        needs = f"A test needs {FEWEST_GROUPS} independent items or groups that differ"
        return f"{counted} {needs}, and has {test.differing_groups}."
    return f"{counted} Detectable at {POWER:.0%} power: {test.texts()['detectable']}."
