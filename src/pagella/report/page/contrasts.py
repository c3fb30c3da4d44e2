"""Several runs side by side, and the paired differences of every two."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from pagella.kinds.result import Result
from pagella.metrics.scores import Estimate
from pagella.report.comparison import Difference, compare_sides
from pagella.report.overview import Overview, model_names, overview
from pagella.report.page import drawing, links
from pagella.report.page.canvas import COLOURS, Chart
from pagella.report.page.drawing import Plot, Series
from pagella.report.page.entries import Entry, Subject, qualified
from pagella.report.page.naming import metric_name
from pagella.report.pairing import Side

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
        won = sum((each.difference > 0) == (of == self.b) for each in clear)
        return won, len(clear) - won


@dataclass(frozen=True)
class Contrasts:
    grid: Overview
    runs: Sequence[str]  # that have a duel
    duels: Mapping[tuple[str, str], Duel]  # by b and a
    in_depth: bool
    charts: Sequence[Chart]


def contrasts(results: Sequence[Result], subjects: Sequence[Subject]) -> Contrasts | None:
    """None unless two runs have a task in common. Audits are not scores, and take no part."""
    names = model_names(results)
    scored = [result for result in results if not result.audit]
    runs = {names[r.run.folder]: r.run for r in scored}
    sides = [Side(name, [r for r in scored if r.run == run]) for name, run in runs.items()]
    entries = {(e.model, e.result.evaluation.name): e for s in subjects for e in s.entries}
    in_depth = len(sides) <= _RUNS_IN_DEPTH
    duels = {
        (b.name, a.name): _duel(f"pair-{m}-{n}", b, a, entries, in_depth)
        for (m, b), (n, a) in combinations(enumerate(sides, 1), 2)
        if a.by_task().keys() & b.by_task().keys()
    }
    if not duels:
        return None
    met = [name for name in runs if any(name in pair for pair in duels)]
    grid = overview(scored)
    lines = [line for line in grid.lines if len(line.cells) > 1]
    models = {run: names[run] for run in grid.models if any(run in line.cells for line in lines)}
    charts = list(_chart([duel for duel in duels.values() if duel.lines], [*names.values()]))
    return Contrasts(Overview(models, lines, grid.notes), met, duels, in_depth, charts)


def _duel(
    anchor: str, b: Side, a: Side, entries: Mapping[tuple[str, str], Entry], in_depth: bool
) -> Duel:
    compared, lines = compare_sides([a, b], headlines_only=not in_depth), []
    for each in compared.differences:
        ours, theirs = entries[b.name, each.evaluation_b], entries[a.name, each.evaluation_a]
        task = qualified(ours.task, ours.variant)
        if ours.task != theirs.task:
            task = f"{task} against {theirs.task}"
        title = " ".join([task, *map(str, each.slice.values())])
        lines.append((title, each, links.to_differing(ours, theirs, each.metric)))
    return Duel(anchor, b.name, a.name, lines, compared.warnings)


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
