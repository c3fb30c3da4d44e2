"""The one table of results, from which the terminal, the page and every export draw."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pagella.benchmarks.overall import Overall, overalls
from pagella.core.errors import InputError, listing
from pagella.report.formatting import qualified
from pagella.report.names import model_names
from pagella.report.ranking import Leaderboard, Source, leaderboard, on_shared_items
from pagella.report.selection import Column, select, small_trials
from pagella.results.conditions import describe, differing_entries
from pagella.results.result import Result
from pagella.stats.metric import ACCURACY_REVIEWED, CALIBRATED
from pagella.stats.ranks import on_one_scale, standings
from pagella.stats.scores import Estimate, Reference, Score, Slice


@dataclass(frozen=True)
class Cell:
    estimate: Estimate
    sources: Sequence[Source]  # one score, or those that a group's figure is the mean of
    marks: Sequence[str]  # its caveats, in a few words each
    is_best: bool  # or cannot be told from the best


@dataclass(frozen=True)
class Line:
    """Every run's score by one metric: of a task, of a slice of it, or of a group of tasks."""

    group: str
    name: str
    metric: str
    details: Sequence[str]  # how it was asked, such as "5-shot"
    cells: Mapping[Path, Cell]
    references: Sequence[Reference]
    slice: Slice
    is_overall: bool = False


class ScoreTable:
    def __init__(self, results: Sequence[Result]) -> None:
        self.models = model_names(results)
        runs = {run: [each for each in results if each.run.folder == run] for run in self.models}
        self.columns, self._successors = select(runs)
        self.results = [r for r in results if r.evaluation.folder not in self._successors]
        self.superseded = [r for r in results if r.evaluation.folder in self._successors]

    @cached_property
    def overalls(self) -> list[Overall]:
        return overalls([r for column in self.columns for r in column.results.values()])

    @property
    def notes(self) -> list[str]:
        left_out = listing(each.evaluation.folder for each in self.superseded)
        note = f"Left out, since a later or larger evaluation of its task counts: {left_out}."
        return [note] if self.superseded else []

    def ranking(self, metric: str | None = None, rescaled: bool = True) -> Leaderboard:
        return leaderboard(self.columns, self.models, metric, rescaled)

    def lines(self, metric: str | None = None, by: str | None = None) -> list[Line]:
        """Each task's main scores or else `metric`, and each value of the slice `by`, by group."""
        found = [line for column in self.columns for line in self._of_task(column, metric, by)]
        if not (metric or by):
            found += self._of_groups()
        groups = list(dict.fromkeys(line.group for line in found))
        return sorted(found, key=lambda line: groups.index(line.group))

    def refusal(self) -> InputError:
        """For a metric or slice that no result has."""
        scores = [score for result in self.results for score in result.scores]
        metrics = listing(dict.fromkeys(score.name for score in scores), 30)
        slices = listing(dict.fromkeys(name for s in scores for name in s.slice)) or "none"
        return InputError(f"No score fits: the metrics are {metrics}, and the slices {slices}.")

    def rows(self) -> Iterator[dict[str, Any]]:
        for line in self.lines():
            about = {name: getattr(line, name) for name in ("group", "metric", "slice", "details")}
            for run, cell in line.cells.items():
                head = {"run": str(run), "name": self.models[run], "task": line.name} | about
                yield head | asdict(cell.estimate) | {"best": cell.is_best, "marks": cell.marks}

    def marks(self, result: Result) -> list[str]:
        """Its own limitations, and whether a trial has since been run on other data or weights."""
        trials = (r for r in self.superseded if self._successors[r.evaluation.folder] is result)
        older = (f"on older {what} than a later trial" for r in trials for what in r.newer(result))
        return [*result.limitations, *dict.fromkeys(older)]

    def _of_task(self, column: Column, metric: str | None, by: str | None) -> Iterator[Line]:
        if not (headline := column.headline(metric)):
            return
        results = column.results.values()
        wanted = [headline]
        if by:
            every = (s for r in results for s in r.scores if [*s.slice] == [by])
            sliced = [Score(headline.metric, s.estimate, s.slice) for s in every]
            wanted = [*wanted, *sliced] if any(map(column.scores, sliced)) else []
        elif not metric:
            # Ten tasks' twins would double a leaderboard's width, and --metric gives them.
            twins = ("cps", CALIBRATED) if column.first.definition.cps else ()
            wanted += [s for r in results for s in r.main_scores if s.metric.variant not in twins]
        for like in {(s.name, *s.slice.items()): s for s in wanted}.values():
            if not (scores := column.scores(like)):
                continue
            references = [
                each
                for result in results
                if result.setup_id == column.first.setup_id
                for each in result.references
                if each.metric in (like.name, metric) and each.slice == like.slice
            ]
            sources = {run: [(column.results[run], score)] for run, score in scores.items()}
            estimates = {run: score.estimate for run, score in scores.items()}
            cells = self._cells(estimates, sources, column.first, metric)
            group = next(iter(column.first.definition.groups), "")
            details = _details(column, like)
            yield Line(group, column.task, like.name, details, cells, references, like.slice)

    def _of_groups(self) -> Iterator[Line]:
        alike: defaultdict[tuple[str, str, str], dict[Path, Overall]] = defaultdict(dict)
        for each in self.overalls:
            for metric in each.group.metrics:
                alike[each.name, metric, each.asked].setdefault(each.members[0].run.folder, each)
        for (group, metric, asked), found in alike.items():
            estimates = {run: each.estimate(metric) for run, each in found.items()}
            cells = self._cells(estimates, {run: e.sources(metric) for run, e in found.items()})
            cited = [r for r in next(iter(found.values())).references if r.metric == metric]
            yield Line(group, f"{group} overall", metric, [asked], cells, cited, {}, True)

    def _cells(
        self,
        estimates: Mapping[Path, Estimate],
        sources: Mapping[Path, Sequence[Source]],
        usual: Result | None = None,
        metric: str | None = None,
    ) -> dict[Path, Cell]:
        # A figure that stands beside better evidence names no winner, unless it was asked for.
        is_beside = any(s.name == r.official_metric for each in sources.values() for r, s in each)
        defined = {run: each for run, each in sources.items() if estimates[run].value is not None}
        best, cells = [] if is_beside and not metric else _best(defined), {}
        for run, estimate in estimates.items():
            marks = [mark for result, _ in sources[run] for mark in self.marks(result)]
            result, score = sources[run][0]
            if usual and result.setup_id != usual.setup_id:
                theirs, ours = map(describe, differing_entries([usual.setup, result.setup]))
                marks.append(f"asked with {ours}" if ours else f"asked without {theirs}")
            if score.name == ACCURACY_REVIEWED.name:
                marks.append("with people's grades")
            cells[run] = Cell(estimate, sources[run], list(dict.fromkeys(marks)), run in best)
        return cells


def legend(lines: Sequence[Line]) -> dict[str, str]:
    """A letter for each mark."""
    marks = dict.fromkeys(m for line in lines for cell in line.cells.values() for m in cell.marks)
    return {mark: chr(ord("a") + n % 26) * (1 + n // 26) for n, mark in enumerate(marks)}


def marks_of(cell: Cell, letters: Mapping[str, str]) -> str:
    return "*" * cell.is_best + "".join(sorted(letters[mark] for mark in cell.marks))


def key(lines: Sequence[Line]) -> list[str]:
    """What the signs of `marks_of` mean."""
    has_best = any(cell.is_best for line in lines for cell in line.cells.values())
    best = ["*: the best on the shared items, or not clearly worse."] if has_best else []
    return [*best, *(f"{letter}: {mark}." for mark, letter in legend(lines).items())]


def title(line: Line) -> str:
    name = " ".join([line.name, *map(str, line.slice.values())])
    return qualified(name, ", ".join(each for each in line.details if each != "0-shot"))


def _details(column: Column, score: Score) -> list[str]:
    first = column.first
    others = {n: v for n, v in column.differences.items() if n not in ("method", "shots")}
    is_official = any(r.official_metric == score.name for r in column.results.values())
    found = {
        "official": is_official,
        f"{first.settings.get('shots', 0)}-shot": first.has_prompts,
        str(first.method): first.kind != "text" and first.method in ("written", "first-token"),
        describe(others): bool(others),
    }
    return [words for words, holds in found.items() if holds]


def _best(sources: Mapping[Path, Sequence[Source]]) -> list[Path]:
    """The runs that no other is clearly better than, by the test that ranks them."""
    count = min(map(len, sources.values()), default=0)
    by_task = [{run: each[n] for run, each in sources.items()} for n in range(count)]
    trials = {run for task in by_task for run in small_trials({r: s[0] for r, s in task.items()})}
    runs = [run for run in sources if run not in trials]
    tasks = [on_shared_items([task[run] for run in runs]) for task in by_task if runs[1:]]
    if not tasks or not all(task and task.estimates[0].low is not None for task in tasks):
        return []
    found = standings(on_one_scale(list(filter(None, tasks))))
    return [run for run, standing in zip(runs, found, strict=True) if standing.rank_low == 1]
