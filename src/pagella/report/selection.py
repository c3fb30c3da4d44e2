"""Which results count. docs/statistics.md states this rule for users."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path, PurePath

from pagella import benchmarks
from pagella.report.formatting import qualified
from pagella.results.conditions import describe, differing_entries
from pagella.results.result import Result
from pagella.stats.metric import ACCURACY_REVIEWED, CORRECTED
from pagella.stats.scores import Score

Runs = Mapping[Path, Sequence[Result]]
ENOUGH_ITEMS = 100  # a trial does not cut the items that others are ranked on to fewer

DIFFERENT_SCORERS = (
    "different code scored the runs (run them again with one --scorer, which asks no model)"
)


@dataclass(frozen=True)
class Column:
    """A task, asked in one way, with at most one result of each run."""

    task: str  # with its data's name, where two files go by one task
    first: Result  # one that was asked in that way
    results: Mapping[Path, Result]
    is_main: bool  # of the task's columns, it goes into means and ranks. No audit does
    differences: Mapping[str, object]  # from the task's other columns

    @property
    def title(self) -> str:
        return qualified(self.task, describe(self.differences))

    def scores(self, like: Score) -> dict[Path, Score]:
        found = {run: each.find(like.name, like.slice) for run, each in self.results.items()}
        return {run: score for run, score in found.items() if score}

    def headline(self, metric: str | None = None) -> Score | None:
        usual_first = sorted(
            self.results.values(), key=lambda each: each.setup_id != self.first.setup_id
        )
        return shared_headline(usual_first, metric)


def shared_headline(results: Sequence[Result], metric: str | None = None) -> Score | None:
    """The best evidence that all these can be held to, or else their score by `metric`."""
    scored = [each for each in results if each.scores]
    if metric:
        named = (r.find(metric, place) for r in scored for place in (r.headline.slice, {}))
        return max(filter(None, named), key=lambda score: score.name == metric, default=None)
    headlines = [each.headline for each in scored]
    headlines.sort(
        key=lambda score: (score.name != ACCURACY_REVIEWED.name, CORRECTED not in score.name)
    )
    others = (r.find(t.name, t.slice) for r in scored for t in r.tallies if not t.metric.on_request)
    candidates = filter(None, [*headlines, *others])
    shared = (each for each in candidates if all(r.find(each.name, each.slice) for r in scored))
    return next(shared, headlines[0] if headlines else None)


def select(runs: Runs) -> tuple[list[Column], dict[Path, Result]]:
    """The columns and, for each evaluation that is left out, the result that takes its place."""
    columns, superseded = list[Column](), dict[Path, Result]()
    for name, task in _tasks(runs):
        counted = {}
        for run, results in task.items():
            successors = {each.evaluation.folder: _successor(each, results) for each in results}
            counted[run] = [each for each in results if successors[each.evaluation.folder] is each]
            superseded |= {f: r for f, r in successors.items() if r.evaluation.folder != f}
        columns += _columns(name, counted)
    return columns, superseded


def small_trials(results: Mapping[Path, Result]) -> list[Path]:
    """The runs that would cut the shared items to too few, where the others share more."""
    largest_first = sorted(results, key=lambda run: -results[run].size)
    trials, shared = [], frozenset[str]()
    for position, run in enumerate(largest_first):
        result = results[run]
        left = shared & result.keys if position else result.keys
        is_trial = result.sample or 2 * len(left) < len(shared)
        if position > 1 and is_trial and len(left) < min(ENOUGH_ITEMS, len(shared)):
            trials.append(run)
        else:
            shared = left
    return trials


def _tasks(runs: Runs) -> Iterator[tuple[str, Runs]]:
    """In the order of `pagella tasks`, then users' own, then audits."""
    order = {name: place for place, name in enumerate(benchmarks.bundled())}
    held = [(run, result) for run, results in runs.items() for result in results]
    held.sort(key=lambda e: (bool(e[1].audit), order.get(e[1].task, len(order)), e[1].label))
    for label, named_so in groupby(held, lambda each: each[1].label):
        tasks: list[dict[Path, list[Result]]] = []
        for run, result in sorted(named_so, key=lambda each: -each[1].size):
            if not (task := next((each for each in tasks if _belongs(result, run, each)), {})):
                tasks.append(task)
            task.setdefault(run, []).append(result)
        files = [PurePath(_largest(task).settings["data"]).name for task in tasks]
        for file, task in sorted(zip(files, tasks, strict=True), key=lambda each: each[0]):
            data = file if files.count(file) == 1 else f"{file} {_largest(task).data_digest}"
            name = f"{label} on {data}" if tasks[1:] else label
            yield name, {run: task[run] for run in runs if run in task}


def _largest(task: Runs) -> Result:
    return next(iter(task.values()))[0]


def _belongs(result: Result, run: Path, task: Runs) -> bool:
    return any(map(result.is_same_task, [_largest(task), *task.get(run, ())[:1]]))


def _successor(result: Result, others: Sequence[Result]) -> Result:
    """What counts in its place: the last requested, unless that is a trial of a larger one."""

    def is_trial(small: Result, large: Result) -> bool:
        return small.size < large.size and (bool(small.sample) or 2 * small.size < large.size)

    alike = [
        r for r in others if (r.setup_id, bool(r.scores)) == (result.setup_id, bool(result.scores))
    ]
    standing = [each for each in alike if not any(is_trial(each, other) for other in alike)]
    standing.sort(key=lambda each: each.evaluation.manifest.last_requested, reverse=True)
    # Another seed or precision, on as many items, is worth seeing beside it.
    twins = (r for r in standing if (r.conditions, r.size) == (result.conditions, standing[0].size))
    return next(twins, standing[0])


def _columns(task: str, runs: Runs) -> list[Column]:
    """The main one first. A run that lacks its way stands in it with the best that it has."""
    largest = {run: max(each.size for each in results) for run, results in runs.items()}
    # Small trials will get no rank, and so have no say.
    voters = [run for run in runs if largest[run] >= ENOUGH_ITEMS]
    voters = voters if voters[1:] else list(runs)
    enough = max(ENOUGH_ITEMS, min(largest[run] for run in voters))
    eligible = {
        run: [r for r in results if not r.sample or r.size >= min(enough, largest[run])]
        for run, results in runs.items()
    }
    ways = Counter(way for run in voters for way in {r.setup_id for r in eligible[run]})
    exact = Counter((r.setup_id, describe(r.conditions)) for run in voters for r in eligible[run])

    def preference(result: Result) -> tuple[object, ...]:
        shared = ways[result.setup_id], exact[result.setup_id, describe(result.conditions)]
        last = result.evaluation.manifest.last_requested
        return bool(result.scores), *shared, result.size, -_departures(result), last

    first = max((each for results in eligible.values() for each in results), key=preference)
    main = {
        run: max(results, key=lambda r: (r.setup_id == first.setup_id, preference(r)))
        for run, results in eligible.items()
    }
    rest: defaultdict[tuple[str, int], dict[Path, Result]] = defaultdict(dict)
    for run, results in runs.items():
        seen = Counter[str]()
        for result in sorted(results, key=preference, reverse=True):
            if result is not main[run] or result.setup_id != first.setup_id:
                rest[result.setup_id, seen[result.setup_id]][run] = result
                seen[result.setup_id] += 1
    others = [each for each in rest.values() if any(r is not main[run] for run, r in each.items())]
    columns = [Column(task, first, main, not first.audit, {})]
    columns += [Column(task, next(iter(each.values())), each, False, {}) for each in others]
    return _told_apart(columns)


def _departures(result: Result) -> int:
    """How many of its settings are not the task's defaults."""
    file = benchmarks.bundled().get(result.task)
    defaults = {"method": "likelihood", "shots": 0, "seed": 0, **(file.keys if file else {})}
    names = {"shots", "seed", *result.setup}
    return sum(result.settings.get(name) != defaults.get(name) for name in names)


def _told_apart(columns: Sequence[Column]) -> list[Column]:
    run = next(iter(columns[-1].results))
    shown = [each.results.get(run, each.first) for each in columns]
    found = differing_entries([each.first.setup for each in columns])
    for more in (lambda r: r.conditions, lambda r: {"evaluation": r.evaluation.name}):
        if len({*map(describe, found)}) < len(found):
            found = [
                a | b for a, b in zip(found, differing_entries(list(map(more, shown))), strict=True)
            ]
    return [replace(each, differences=own) for each, own in zip(columns, found, strict=True)]
