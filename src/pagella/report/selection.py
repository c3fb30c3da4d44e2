"""Choose the results that count. docs/statistics.md states this rule for users."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path, PurePath

from pagella import benchmarks
from pagella.report.formatting import qualified
from pagella.results.conditions import describe, differing_entries
from pagella.results.result import Result
from pagella.stats.metric import ACCURACY_REVIEWED, CORRECTED
from pagella.stats.scores import Score

Runs = Mapping[Path, Sequence[Result]]
Source = tuple[Result, Score]  # a score, with the result that it is from
ENOUGH_ITEMS = 100  # a trial does not cut the items that others are ranked on to fewer
DIFFERENT_SCORERS = (
    "different code, judges, data files or numbers of samples scored the runs (run them again with "
    "the same options, which asks for no reply twice)"
)


@dataclass(frozen=True)
class Column:
    """A task under one setup, with at most one result of each run."""

    task: str  # with its data's name, where two files go by one task
    first: Result  # one that has that setup
    results: Mapping[Path, Result]
    is_main: bool = False  # of the task's columns, it goes into means and ranks. No audit does
    differences: Mapping[str, object] = field(default_factory=dict)  # from its other columns

    @property
    def title(self) -> str:
        return qualified(self.task, "" if self.is_main else describe(self.differences))

    def sources(self, like: Score) -> dict[Path, Source]:
        """Find each run's score of the same metric and slice."""
        return {
            run: (result, score)
            for run, result in self.results.items()
            if (score := result.find(like.name, like.slice))
        }

    def headline(self, metric: str | None = None) -> Score | None:
        usual_first = sorted(self.results.values(), key=lambda r: r.setup_id != self.first.setup_id)
        return shared_headline(usual_first, metric)


def shared_headline(results: Sequence[Result], metric: str | None = None) -> Score | None:
    """Find the best evidence that all these results have, or else their score by `metric`."""
    scored = [result for result in results if result.scores]
    if metric:
        named = (r.find(metric, slice_) for r in scored for slice_ in (r.headline.slice, {}))
        return max(filter(None, named), key=lambda score: score.name == metric, default=None)
    # Fertility heads a corpus that has no bits per byte, and names no better model.
    headlines = [result.headline for result in scored if not result.headline.metric.on_request]
    headlines.sort(key=lambda s: (s.name != ACCURACY_REVIEWED.name, s.metric.variant != CORRECTED))
    others = (r.find(t.name, t.slice) for r in scored for t in r.tallies if not t.metric.on_request)
    candidates = filter(None, [*headlines, *others])
    shared = (score for score in candidates if all(r.find(score.name, score.slice) for r in scored))
    return next(shared, headlines[0] if headlines else None)


def select(runs: Runs) -> tuple[list[Column], dict[Path, Result]]:
    """Return the columns and, for each evaluation that is left out, the result that replaces it."""
    columns, successors = list[Column](), dict[Path, Result]()
    for name, task in _group_by_task(runs):
        counted = defaultdict(list)
        for run, results in task.items():
            for result in results:
                if (successor := _successor(result, results)) is result:
                    counted[run].append(result)
                else:
                    successors[result.evaluation.folder] = successor
        columns += _with_differences(_columns(name, counted))
    return columns, successors


def small_trials(results: Mapping[Path, Result]) -> list[Path]:
    """List the runs that would cut the shared items to too few, where the others share more."""
    trials, shared = [], frozenset[str]()
    for position, run in enumerate(sorted(results, key=lambda run: -results[run].size)):
        remaining = shared & results[run].keys if position else results[run].keys
        is_trial = results[run].sample or 2 * len(remaining) < len(shared)
        if position > 1 and is_trial and len(remaining) < min(ENOUGH_ITEMS, len(shared)):
            trials.append(run)
        else:
            shared = remaining
    return trials


def _group_by_task(runs: Runs) -> Iterator[tuple[str, Runs]]:
    """Yield each task's results: in the order of `pagella tasks`, then users', then audits."""
    order = {name: position for position, name in enumerate(benchmarks.bundled())}
    pairs = [(run, result) for run, results in runs.items() for result in results]
    pairs.sort(key=lambda p: (bool(p[1].audit), order.get(p[1].task, len(order)), p[1].label))
    for label, same_label in groupby(pairs, lambda pair: pair[1].label):
        tasks: list[tuple[Result, dict[Path, list[Result]]]] = []  # each with its largest result
        for run, result in sorted(same_label, key=lambda pair: -pair[1].size):
            for largest, task in tasks:
                if any(map(result.is_same_task, [largest, *task.get(run, ())[:1]])):
                    task.setdefault(run, []).append(result)
                    break
            else:
                tasks.append((result, {run: [result]}))
        files = [PurePath(largest.settings["data"]).name for largest, _ in tasks]
        for file, (largest, task) in sorted(zip(files, tasks, strict=True), key=lambda p: p[0]):
            data = file if files.count(file) == 1 else f"{file} {largest.data_digest}"
            name = f"{label} on {data}" if len(tasks) > 1 else label
            yield name, {run: task[run] for run in runs if run in task}


def _successor(result: Result, others: Sequence[Result]) -> Result:
    """Find what counts in its place: the last requested, unless that is a trial of a larger one."""

    def is_trial(small: Result, large: Result) -> bool:
        return small.size < large.size and (bool(small.sample) or 2 * small.size < large.size)

    same_setup = (other for other in others if other.setup_id == result.setup_id)
    alike = [other for other in same_setup if bool(other.scores) == bool(result.scores)]
    full = [r for r in alike if not any(is_trial(r, other) for other in alike)]
    full.sort(key=lambda r: r.evaluation.manifest.last_requested, reverse=True)
    # Another seed or precision, on as many items, is worth seeing beside it.
    twins = (r for r in full if (r.conditions, r.size) == (result.conditions, full[0].size))
    return next(twins, full[0])


def _columns(task: str, runs: Runs) -> list[Column]:
    """Make a column for each setup, the main one first. There, each run has its nearest result."""
    largest = {run: max(result.size for result in results) for run, results in runs.items()}
    # Small trials will get no rank, and so have no say.
    voters = [run for run in runs if largest[run] >= ENOUGH_ITEMS]
    voters = voters if len(voters) > 1 else list(runs)
    enough = max(ENOUGH_ITEMS, min(largest[run] for run in voters))
    eligible = {
        run: [r for r in results if not r.sample or r.size >= min(enough, largest[run])]
        for run, results in runs.items()
    }
    setups = Counter(setup for run in voters for setup in {r.setup_id for r in eligible[run]})
    exact = Counter((r.setup_id, describe(r.conditions)) for run in voters for r in eligible[run])

    def preference(result: Result) -> tuple[object, ...]:
        votes = setups[result.setup_id], exact[result.setup_id, describe(result.conditions)]
        last = result.evaluation.manifest.last_requested
        return bool(result.scores), *votes, result.size, -_count_non_defaults(result), last

    first = max((result for results in eligible.values() for result in results), key=preference)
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
    columns = [Column(task, first, main, is_main=not first.audit)]
    for by_run in rest.values():
        if any(result is not main[run] for run, result in by_run.items()):
            columns.append(Column(task, next(iter(by_run.values())), by_run))
    return columns


def _count_non_defaults(result: Result) -> int:
    file = benchmarks.bundled().get(result.task)
    defaults = {"method": "likelihood", "shots": 0, "seed": 0, **(file.keys if file else {})}
    names = {"shots", "seed", *result.setup}
    return sum(result.settings.get(name) != defaults.get(name) for name in names)


def _with_differences(columns: Sequence[Column]) -> list[Column]:
    """Tell a task's columns apart: by setup, or else by conditions, or else by evaluation."""
    run = next(iter(columns[-1].results))
    results = [column.results.get(run, column.first) for column in columns]
    entries = differing_entries([column.first.setup for column in columns])
    names = [{"evaluation": result.evaluation.name} for result in results]
    for more in [result.conditions for result in results], names:
        if len({*map(describe, entries)}) < len(entries):
            entries = [a | b for a, b in zip(entries, differing_entries(more), strict=True)]
    return [replace(column, differences=e) for column, e in zip(columns, entries, strict=True)]
