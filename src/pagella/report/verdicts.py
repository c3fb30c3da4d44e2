"""A comparison in a terminal: for each task, a verdict in words and the figures behind it."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.console import Console, RenderableType
from rich.text import Text

from pagella.report.comparison import Compared, Difference, Pair
from pagella.report.formatting import interval, number, p_value, printable
from pagella.report.terminal import console, table, warn
from pagella.stats.paired import FEWEST_GROUPS, POWER

_KEY = (
    "A verdict uses the p-value of the task's first metric, with Holm's correction for the number "
    "of tasks. --items lists the items on which the runs disagree."
)


def show(compared: Compared, warnings: Sequence[str], to: Console | None = None) -> None:
    """Warnings go to standard error, unless `to`."""
    out = to or console()
    models = {pair.run_a: pair.a.run.model for pair in compared.pairs}
    models |= {pair.run_b: pair.b.run.model for pair in compared.pairs}
    pairs = {(pair.run_b, pair.b.evaluation.name): pair for pair in compared.pairs}
    for (a, b), own in groupby(compared.differences, lambda each: (each.run_a, each.run_b)):
        out.print(Text(printable(f"a: {a} ({models[a]})\nb: {b} ({models[b]})\n")), soft_wrap=True)
        by_pair = [list(tested) for _, tested in groupby(own, _evaluations)]
        tasks = [tested[0].task for tested in by_pair]
        for task, tested in zip(tasks, by_pair, strict=True):
            title = task if tasks.count(task) == 1 else _evaluations(tested[0])
            for part in _task(title, tested, pairs[b, tested[0].evaluation_b]):
                out.print(part)
    out.print(Text(_KEY, "dim"))
    warn(warnings, to)


def _evaluations(difference: Difference) -> str:
    return f"{difference.evaluation_b} against {difference.evaluation_a}"


def _task(title: str, tested: Sequence[Difference], pair: Pair) -> Iterator[RenderableType]:
    headline, *others = tested
    subject = "b is " if headline.significant else ""
    yield Text.assemble(
        (f"{title}: {subject}{headline.verdict}", "bold"), f" (Holm's p {p_value(headline.p_holm)})"
    )
    yield Text(_reach(headline))
    if drift := pair.drift:
        yield Text(
            f"Answers that flipped: {number(drift.flipped.value)} {interval(drift.flipped)}. Mean "
            f"divergence of the options' probabilities: {drift.divergence:.3g} nats."
        )
    for direction, favours_b in ("better", True), ("worse", False):
        if names := [_name(d) for d in others if d.significant and d.favours_b == favours_b]:
            yield Text(f"Without correction, b is {direction} on {', '.join(names)}.")
    for each in pair.causes:
        touched = f"{each.items:,} item{'s' * (each.items != 1)}"
        yield Text(printable(f"Cause: {each.cause}, on {touched}. {each.detail}"))
    rows = [
        [
            _name(each),
            number(each.a),
            number(each.b),
            f"{each.difference:+.3f} [{each.low:+.3f}, {each.high:+.3f}]",
            p_value(each.p),
        ]
        for each in tested
    ]
    yield table(["metric", "a", "b", "b - a [95% interval]", "p"], rows)


def _reach(difference: Difference) -> str:
    if not difference.rows:
        return f"The runs agree on all {difference.n:,} items."
    counted = f"The runs disagree on {len(difference.rows):,} of {difference.n:,} items."
    if difference.detectable is None:
        return (
            f"{counted} A test needs {FEWEST_GROUPS} independent items or groups that differ, "
            f"and has {difference.differing_groups}."
        )
    return f"{counted} Detectable at {POWER:.0%} power: {difference.detectable:.3f}."


def _name(difference: Difference) -> str:
    return " ".join([*map(str, difference.slice.values()), difference.metric])
