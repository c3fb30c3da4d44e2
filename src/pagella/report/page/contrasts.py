"""Several runs side by side, and the paired differences of every two."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from pagella.report.comparison import Compared, Difference, compare_runs
from pagella.report.formatting import qualified
from pagella.report.page import drawing, links
from pagella.report.page.canvas import COLOURS, Chart
from pagella.report.page.drawing import Plot, Series
from pagella.report.page.entries import Entry, Subject
from pagella.report.page.naming import metric_name
from pagella.report.table import ScoreTable
from pagella.stats.scores import Estimate

_RUNS_IN_DEPTH = 6  # with more, the pairs are so many that only headlines are tested


@dataclass(frozen=True)
class Duel:
    """Run b against run a, where b is the better ranked."""

    anchor: str
    b: str
    a: str
    lines: Sequence[tuple[str, Difference, str]]  # with its title, and the address of its items
    warnings: Sequence[str]

    def record(self, of: str) -> tuple[int, int]:
        """On how many tasks that run is clearly better, and on how many clearly worse."""
        clear = [d for _, d, _ in self.lines if d.p_holm is not None and d.significant]
        won = sum(each.favours_b == (of == self.b) for each in clear)
        return won, len(clear) - won


@dataclass(frozen=True)
class Contrasts:
    runs: Sequence[str]  # that have a duel
    duels: Mapping[tuple[str, str], Duel]  # by b and a
    in_depth: bool
    charts: Sequence[Chart]


def contrasts(scores: ScoreTable, subjects: Sequence[Subject]) -> Contrasts | None:
    """None unless two runs have a task in common. Audits are not scores, and take no part."""
    tasks = {
        run: {r.task for r in scores.results if r.run.folder == run and not r.audit}
        for run in scores.models
    }
    runs = [(run, name) for run, name in scores.models.items() if tasks[run]]
    entries = {(e.model, e.result.evaluation.name): e for s in subjects for e in s.entries}
    in_depth, duels = len(runs) <= _RUNS_IN_DEPTH, {}
    for (m, b), (n, a) in combinations(enumerate(runs, 1), 2):
        if tasks[a[0]] & tasks[b[0]]:
            compared = compare_runs(scores.columns, dict([a, b]), headlines_only=not in_depth)
            duels[b[1], a[1]] = _duel(f"pair-{m}-{n}", b[1], a[1], compared, entries)
    if not duels:
        return None
    met = [name for _, name in runs if any(name in pair for pair in duels)]
    charts = _chart([duel for duel in duels.values() if duel.lines], [*scores.models.values()])
    return Contrasts(met, duels, in_depth, list(charts))


def _duel(
    anchor: str, b: str, a: str, compared: Compared, entries: Mapping[tuple[str, str], Entry]
) -> Duel:
    lines = []
    for each in compared.differences:
        ours, theirs = entries[b, each.evaluation_b], entries[a, each.evaluation_a]
        task = qualified(ours.task, ours.variant)
        if ours.task != theirs.task:
            task = f"{task} against {theirs.task}"
        title = " ".join([task, *map(str, each.slice.values())])
        lines.append((title, each, links.to_differing(ours, theirs, each.metric)))
    return Duel(anchor, b, a, lines, compared.warnings)


def _chart(duels: Sequence[Duel], models: Sequence[str]) -> Iterator[Chart]:
    """How far the next few runs are from the first."""
    if not duels:
        return
    first = duels[0].b
    behind = {
        duel.a: {
            f"{title}, {metric_name(d.metric)}": Estimate(-d.difference, d.n, None, -d.high, -d.low)
            for title, d, _ in duel.lines
            if d.p_holm is not None
        }
        for duel in duels[: len(COLOURS) - 1]
        if duel.b == first
    }
    rows = list(dict.fromkeys(row for own in behind.values() for row in own))
    series = [
        Series(model, models.index(model), [own.get(row) for row in rows])
        for model, own in behind.items()
    ]
    figure = drawing.dots(Plot(rows, series, [[] for _ in rows]), "difference", around_zero=True)
    yield Chart("differences", f"Paired differences from {first}", figure)
