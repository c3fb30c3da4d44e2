"""The one table of results, from which the terminal, the page and every export draw."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pagella.benchmarks.overall import Overall, overalls
from pagella.core.errors import InputError, listing
from pagella.core.options import Options
from pagella.report.formatting import qualified
from pagella.report.names import model_names
from pagella.report.ranking import Leaderboard, leaderboard, on_shared_items
from pagella.report.selection import Column, Source, select, small_trials
from pagella.results.conditions import describe, differing_entries
from pagella.results.result import Result
from pagella.stats.metric import ACCURACY_REVIEWED, CALIBRATED, Metric
from pagella.stats.ranks import on_one_scale, standings
from pagella.stats.scores import Reference, Score, Slice


@dataclass(frozen=True)
class Cell:
    score: Score
    sources: Sequence[Source]  # that score, or those that a group's figure is the mean of
    caveats: Sequence[str]  # in a few words each
    is_best: bool  # or cannot be told from the best

    def marks(self, letters: Mapping[str, str]) -> str:
        """Return a star if it is among the best, and its caveats' letters."""
        return ("*" if self.is_best else "") + "".join(sorted(letters[c] for c in self.caveats))


@dataclass(frozen=True)
class Line:
    """Every run's score by one metric: of a task, of a slice of it, or of a group of tasks."""

    group: str
    name: str
    metric: Metric
    details: Sequence[str]  # such as "5-shot"
    cells: Mapping[Path, Cell]
    references: Sequence[Reference]
    slice: Slice
    is_overall: bool = False

    @property
    def title(self) -> str:
        name = " ".join([self.name, *map(str, self.slice.values())])
        return qualified(name, ", ".join(detail for detail in self.details if detail != "0-shot"))


class ScoreTable:
    def __init__(self, results: Sequence[Result]) -> None:
        self.models = model_names(results)
        runs = {run: [r for r in results if r.run.folder == run] for run in self.models}
        self.columns, self._successors = select(runs)
        self.results = [r for r in results if r.evaluation.folder not in self._successors]
        self.superseded = [r for r in results if r.evaluation.folder in self._successors]

    @cached_property
    def overalls(self) -> list[Overall]:
        return overalls([r for column in self.columns for r in column.results.values()])

    @property
    def notes(self) -> list[str]:
        left_out = listing(result.evaluation.folder for result in self.superseded)
        note = f"Left out, since a later or larger evaluation of its task counts: {left_out}."
        return [note] if self.superseded else []

    def ranking(self, metric: str | None = None, rescaled: bool = True) -> Leaderboard:
        return leaderboard(self.columns, self.models, metric, rescaled)

    def lines(self, metric: str | None = None, by: str | None = None) -> list[Line]:
        """List each task's main scores or else `metric`, and each value of the slice `by`."""
        lines = [line for column in self.columns for line in self._task_lines(column, metric, by)]
        if not (metric or by):
            lines += self._group_lines()
        groups = list(dict.fromkeys(line.group for line in lines))
        return sorted(lines, key=lambda line: groups.index(line.group))

    def no_such_score_error(self) -> InputError:
        """Return the error for a metric or slice that no result has."""
        scores = [score for result in self.results for score in result.scores]
        metrics = listing(dict.fromkeys(score.name for score in scores), 30)
        slices = listing(dict.fromkeys(name for s in scores for name in s.slice)) or "none"
        return InputError(f"No score fits: the metrics are {metrics}, and the slices {slices}.")

    def rows(self) -> Iterator[dict[str, Any]]:
        for line in self.lines():
            task = {"task": line.name, "group": line.group, "metric": line.metric.name}
            for run, cell in line.cells.items():
                row = {"run": str(run), "name": self.models[run], **task, "slice": line.slice}
                marks = {"best": cell.is_best, "marks": cell.caveats}
                yield {**row, "details": line.details, **asdict(cell.score.estimate), **marks}

    def caveats(self, result: Result) -> list[str]:
        """List its limitations, and whether a trial has since been run on other data or weights."""
        trials = (r for r in self.superseded if self._successors[r.evaluation.folder] is result)
        older = (f"on older {what} than a later trial" for r in trials for what in r.newer(result))
        return [*result.limitations, *dict.fromkeys(older)]

    def _task_lines(self, column: Column, metric: str | None, by: str | None) -> Iterator[Line]:
        if not (headline := column.headline(metric)):
            return
        first, results, wanted = column.first, column.results.values(), [headline]
        if by:
            scores = (s for result in results for s in result.scores if [*s.slice] == [by])
            sliced = [Score(headline.metric, score.estimate, score.slice) for score in scores]
            wanted = [headline, *sliced] if any(map(column.sources, sliced)) else []
        elif not metric:
            # Ten tasks' twins would double a leaderboard's width, and --metric gives them.
            twins = ("cps", CALIBRATED) if first.definition.cps else ()
            main = (s for r in results for s in r.main_scores if not s.metric.on_request)
            wanted += [score for score in main if score.metric.variant not in twins]
        group = next(iter(first.definition.groups), "")
        references = [ref for r in results if r.setup_id == first.setup_id for ref in r.references]
        for like in {(score.name, *score.slice.items()): score for score in wanted}.values():
            if sources := column.sources(like):
                figures = {run: (source[1], [source]) for run, source in sources.items()}
                cells, names = self._cells(figures, first, metric), (like.name, metric)
                cited = [r for r in references if r.metric in names and r.slice == like.slice]
                details = _details(column, like.metric)
                yield Line(group, column.task, like.metric, details, cells, cited, like.slice)

    def _group_lines(self) -> Iterator[Line]:
        alike: defaultdict[tuple[str, str, str], dict[Path, Overall]] = defaultdict(dict)
        for overall in self.overalls:
            for name in overall.group.metrics:
                run = overall.members[0].run.folder
                alike[overall.name, name, overall.asked].setdefault(run, overall)
        for (group, name, setup), by_run in alike.items():
            metric, figures = Metric(name), {}
            for run, overall in by_run.items():
                figures[run] = Score(metric, overall.estimate(name)), overall.sources(name)
            cells = self._cells(figures)
            cited = [r for r in next(iter(by_run.values())).references if r.metric == name]
            yield Line(group, f"{group} overall", metric, [setup], cells, cited, {}, True)

    def _cells(
        self,
        figures: Mapping[Path, tuple[Score, Sequence[Source]]],
        usual: Result | None = None,
        metric: str | None = None,
    ) -> dict[Path, Cell]:
        """Make a line's cells, and mark those whose setup is not that of `usual`."""
        # An official figure beside better evidence names no winner, unless it was asked for.
        is_secondary = any(s.name == r.official_metric for _, ss in figures.values() for r, s in ss)
        defined = {run: ss for run, (s, ss) in figures.items() if s.estimate.value is not None}
        best, cells = [] if is_secondary and not metric else _best_runs(defined), {}
        for run, (score, sources) in figures.items():
            caveats = [caveat for result, _ in sources for caveat in self.caveats(result)]
            result, first_score = sources[0]
            if usual and result.setup_id != usual.setup_id:
                theirs, ours = map(describe, differing_entries([usual.setup, result.setup]))
                caveats.append(f"asked with {ours}" if ours else f"asked without {theirs}")
            if first_score.name == ACCURACY_REVIEWED.name:
                caveats.append("with people's grades")
            cells[run] = Cell(score, sources, list(dict.fromkeys(caveats)), run in best)
        return cells


def legend(lines: Sequence[Line]) -> dict[str, str]:
    """Give each caveat a letter: a to z, then aa to zz."""
    cells = (cell for line in lines for cell in line.cells.values())
    caveats = dict.fromkeys(caveat for cell in cells for caveat in cell.caveats)
    return {caveat: chr(ord("a") + n % 26) * (1 + n // 26) for n, caveat in enumerate(caveats)}


def footnotes(lines: Sequence[Line]) -> list[str]:
    """Explain the star on the best scores, and each caveat's letter."""
    has_best = any(cell.is_best for line in lines for cell in line.cells.values())
    best = ["*: the best on the shared items, or not clearly worse."] if has_best else []
    return [*best, *(f"{letter}: {caveat}." for caveat, letter in legend(lines).items())]


def references_of(score: Score, references: Sequence[Reference]) -> list[Reference]:
    return [r for r in references if (r.metric, r.slice) == (score.name, score.slice)]


def unusual_method(result: Result) -> str:
    """Name the method where a task with choices or labels was not scored by likelihood."""
    is_unusual = result.kind != "text" and result.method in ("written", "first-token")
    return str(result.method) if is_unusual else ""


def _details(column: Column, metric: Metric) -> list[str]:
    first = column.first
    takes_shots = Options.applies("shots", kind=first.kind)
    details = [
        "official" if metric.name in {r.official_metric for r in column.results.values()} else "",
        "lower is better" if metric.lower_is_better else "",
        f"{first.settings.get('shots', 0)}-shot" if first.has_prompts and takes_shots else "",
        unusual_method(first),
        describe({k: v for k, v in column.differences.items() if k not in ("method", "shots")}),
    ]
    return list(filter(None, details))


def _best_runs(sources: Mapping[Path, Sequence[Source]]) -> list[Path]:
    """List the runs that no other is clearly better than, by the test that ranks them."""
    by_task = [dict(zip(sources, t, strict=True)) for t in zip(*sources.values(), strict=False)]
    trials = {run for task in by_task for run in small_trials({r: s[0] for r, s in task.items()})}
    runs = [run for run in sources if run not in trials]
    tasks = [on_shared_items([task[run] for run in runs]) for task in by_task if len(runs) > 1]
    if not tasks or not all(task and task.estimates[0].low is not None for task in tasks):
        return []
    ranks = standings(on_one_scale(list(filter(None, tasks))))
    return [run for run, standing in zip(runs, ranks, strict=True) if standing.rank_low == 1]
