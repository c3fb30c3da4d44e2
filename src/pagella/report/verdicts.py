"""Print a comparison: the verdict in words first, and then the figures behind it."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.console import Console, RenderableType

from pagella.report.comparison import Difference, RunComparison, overall_verdict
from pagella.report.formatting import metric_label, p_value
from pagella.report.terminal import console, plain, table, warn
from pagella.stats.paired import FEWEST_GROUPS

_FOOTNOTE = (
    "p is how often two equally good models would differ by so much. A difference is clear if p, "
    "raised to allow for the number of tasks, is under 0.05. --items lists the items that differ."
)


def show(compared: RunComparison, warnings: Sequence[str], to: Console | None = None) -> None:
    """Print the comparison. Warnings go to standard error, unless `to` is given."""
    out = to or console()
    for _, of_runs in groupby(compared.differences, lambda test: test.pair.run_b):
        by_pair = {pair: list(tests) for pair, tests in groupby(of_runs, lambda test: test.pair)}
        tasks = [pair.a.task for pair in by_pair]
        if sum(pair.is_main for pair in by_pair) > 1:
            headlines = [tests[0] for tests in by_pair.values()]
            out.print(plain(overall_verdict(headlines), "bold"), end="\n\n")
        for pair, tests in by_pair.items():
            evaluations = f"{pair.b.evaluation.name} against {pair.a.evaluation.name}"
            for part in _task(pair.a.task if tasks.count(pair.a.task) == 1 else evaluations, tests):
                out.print(part)
    out.print(plain(_FOOTNOTE, "dim"))
    warn(warnings, to)


def _task(title: str, tests: Sequence[Difference]) -> Iterator[RenderableType]:
    headline, *others = tests
    a, b = headline.pair.names
    yield plain(
        f"{title}: {headline.summary}{f' than {a}' if headline.significant else ''}", "bold"
    )
    yield plain(_scores(headline))
    if headline.rows:
        yield plain(_sensitivity(headline))
    if drift := headline.pair.drift:
        changed = round((drift.flipped.value or 0) * drift.flipped.n)
        yield plain(
            f"{changed:,} of {drift.flipped.n:,} answers changed, counting those that stayed "
            f"wrong. The options' probabilities diverge by {drift.divergence:.3g} nats on average."
        )
    for direction, favours_b in ("better", True), ("worse", False):
        clear = [test for test in others if test.significant and test.favours_b == favours_b]
        also = "also " if headline.significant and headline.favours_b == favours_b else ""
        if names := [metric_label(test.metric, test.slice) for test in clear]:
            yield plain(f"By one test each, {b} is {also}{direction} on {', '.join(names)}.")
    for cause in headline.pair.causes:
        noun = "item" if cause.items == 1 else "items"
        yield plain(f"Cause: {cause.cause}, on {cause.items:,} {noun}. {cause.detail}")
    rows = []
    for test in tests:
        name, texts = metric_label(test.metric, test.slice), test.texts()
        difference = f"{texts['difference']} {texts['interval']}"
        rows.append([name, texts["a"], texts["b"], difference, p_value(test.p)])
    yield table(["metric", a, b, "difference [95% interval]", "p"], rows)


def _scores(test: Difference) -> str:
    (a, b), texts, metric = test.pair.names, test.texts(), metric_label(test.metric, test.slice)
    if test.rows:
        return f"{b} scores {texts['b']} and {a} {texts['a']}, by {metric}."
    replies = [(x.response, y.response) for x, y in test.pair.item_pairs]
    differing = sum(x != y for x, y in replies if x is not None and y is not None)
    though = f", though {differing:,} of their {len(replies):,} replies differ" if differing else ""
    return f"Both score {texts['a']}, by {metric}{though}."


def _sensitivity(test: Difference) -> str:
    counted = f"They score differently on {len(test.rows):,} of {test.n:,} items."
    if test.detectable is None:
        needs = f"A test needs {FEWEST_GROUPS} independent items or groups that differ"
        return f"{counted} {needs}, and has {test.differing_groups}."
    if test.significant:
        return counted
    return f"{counted} A true difference under {test.texts()['detectable']} could well go unseen."
