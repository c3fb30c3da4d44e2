"""Run the paired tests of every two runs, and chart how far the next few are from the first."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from pagella.report.comparison import Difference, compare_runs, overall_verdict
from pagella.report.formatting import qualified
from pagella.report.page import links
from pagella.report.page.drawing import COLOURS, Chart, Plot, Series, dots
from pagella.report.page.tasks import TaskResults
from pagella.report.page.terms import term_name
from pagella.report.table import ScoreTable
from pagella.stats.scores import Estimate


@dataclass(frozen=True)
class PairTests:
    """Run b against run a, where b is the better ranked."""

    anchor: str
    b: str
    a: str
    lines: Sequence[tuple[str, Difference, str]]  # with its title, and the address of its items
    warnings: Sequence[str]

    @property
    def verdict(self) -> str:
        """Of all the tasks together, where there are several."""
        tests = [test for _, test, _ in self.lines if test.p_holm is not None and test.pair.is_main]
        return overall_verdict(tests) if len(tests) > 1 else ""

    def wins_and_losses(self, run: str) -> tuple[int, int]:
        """Count the tasks on which that run is clearly better, and clearly worse."""
        clear = [test for _, test, _ in self.lines if test.p_holm is not None and test.significant]
        wins = sum(test.favours_b == (run == self.b) for test in clear)
        return wins, len(clear) - wins


def compare_all(
    scores: ScoreTable, best_first: Iterable[Path], tasks: Sequence[TaskResults], in_depth: bool
) -> dict[tuple[str, str], PairTests]:
    """Test every two runs that share a task, by the names of b and a. Audits take no part."""
    task_names = {
        folder: {r.task for r in scores.results if r.run.folder == folder and not r.audit}
        for folder in scores.models
    }
    folders, pairs = [folder for folder in best_first if task_names[folder]], {}
    runs = {id(run.result): run for task in tasks for run in task.runs}
    for (m, b), (n, a) in combinations(enumerate(folders, 1), 2):
        if not task_names[a] & task_names[b]:
            continue
        names, lines = {a: scores.models[a], b: scores.models[b]}, []
        compared = compare_runs(scores.columns, names, headlines_only=not in_depth)
        for test in compared.differences:
            ours, theirs = runs[id(test.pair.b)], runs[id(test.pair.a)]
            against = [] if ours.task == theirs.task else ["against", theirs.task]
            words = [qualified(ours.task, ours.variant), *against, *map(str, test.slice.values())]
            lines.append((" ".join(words), test, links.to_differing(ours, theirs, test)))
        key = names[b], names[a]
        pairs[key] = PairTests(f"pair-{m}-{n}", *key, lines, compared.warnings)
    return pairs


def difference_charts(pairs: Sequence[PairTests], models: Sequence[str]) -> Iterator[Chart]:
    """Chart the headlines' differences from the first run, in a figure for each scale."""
    tested = [pair for pair in pairs if pair.lines][: len(COLOURS) - 1]
    tested = [pair for pair in tested if pair.b == tested[0].b]
    by_scale: defaultdict[object, dict[str, dict[str, Estimate]]] = defaultdict(dict)
    for pair in tested:
        for title, test, _ in pair.lines:
            if test.p_holm is not None:
                # Two metrics without bounds have nothing in common.
                scale = (test.metric.worst, test.metric.best) if test.metric.is_bounded else title
                row = by_scale[scale].setdefault(f"{title}, {term_name(test.metric)}", {})
                row[pair.a] = Estimate(-test.difference, test.n, None, -test.high, -test.low)
    for rows in by_scale.values():
        lanes = {pair.a: [row.get(pair.a) for row in rows.values()] for pair in tested}
        series = [Series(models.index(name), name, lane) for name, lane in lanes.items()]
        figure = dots(Plot(list(rows), series, [[] for _ in rows]), "difference", around_zero=True)
        yield Chart("differences", f"Paired differences from {tested[0].b}", figure)
