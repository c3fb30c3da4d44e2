"""Runs in the order of their mean over the tasks that they share, on the items that they share."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from pagella.core.errors import InputError, listing
from pagella.kinds.result import Result
from pagella.metrics.ranks import Sat, Standing, standings
from pagella.report.formatting import differences, number, printable
from pagella.report.overview import in_task_order, model_names
from pagella.report.pairing import common_positions
from pagella.report.terminal import console, table, warn, warnings_of_runs

Column = Mapping[Path, Result]  # one task, by run


@dataclass(frozen=True)
class Place:
    run: Path
    model: str
    name: str  # a short one, which no other run has
    standing: Standing


@dataclass(frozen=True)
class Leaderboard:
    places: Sequence[Place]  # the best first
    tasks: Sequence[str]
    rescaled: bool
    caveats: Sequence[str]  # what was left out, and what was not alike
    results: Sequence[Result]  # that went into the means

    @property
    def warnings(self) -> list[str]:
        return [*self.caveats, *warnings_of_runs(self.results)]

    def rows(self) -> Iterator[dict[str, Any]]:
        for place in self.places:
            scores = dict(zip(self.tasks, place.standing.scores, strict=True))
            own = asdict(place.standing) | {"scores": scores}
            yield {"run": str(place.run), "model": place.model} | own

    def show(self, to: Console | None = None) -> None:
        out = to or console()
        rows: list[list[str | Text]] = [
            [
                str(own.rank),
                f"{own.rank_low}" + f" to {own.rank_high}" * (own.rank_high > own.rank_low),
                place.name,
                Text.assemble(
                    (number(own.mean), "bold"), f" [{number(own.low)}, {number(own.high)}]"
                ),
            ]
            for place in self.places
            for own in [place.standing]
        ]
        out.print(table(["rank", "95% range", "model", "mean [95% interval]"], rows))
        scale = ", rescaled so that chance is 0 and perfect is 1" * self.rescaled
        out.print(Text(printable(f"The mean is of {listing(self.tasks, 50)}{scale}.")))
        out.print(
            Text("Where two ranges of ranks overlap, the order of those models may be chance.")
        )
        warn(self.warnings, to)


def leaderboard(
    results: Sequence[Result],
    rescaled: bool,
    warnings: Sequence[str],
    task_of: Callable[[Result], str] = attrgetter("task"),
) -> Leaderboard:
    """A task counts if most runs have it, and a run that lacks such a task gets no rank."""
    names = model_names(results)
    columns, warnings = _columns(results, task_of), list(warnings)
    counted = {task: own for task, own in columns.items() if 2 * len(own) > len(names)}
    if rare := [task for task in columns if task not in counted]:
        warnings.append(
            f"Left out of the mean, since at most half the runs have it: {listing(rare)}."
        )
    ranked = [run for run in names if all(run in own for own in counted.values())]
    for run in (run for run in names if run not in ranked):
        lacking = listing(task for task, own in counted.items() if run not in own)
        warnings.append(f"{names[run]} has no rank, since it lacks {lacking}.")
    if not counted or not ranked:
        problem = "These runs have no task in common to rank them on: name only those to rank."
        raise InputError(" ".join([problem, *warnings]))

    tasks = []
    for task, own in counted.items():
        alike = [own[run] for run in ranked]
        tasks.append(_sat(task, alike, rescaled))
        warnings += _unlike(task, alike, len(tasks[-1].groups))
    models = {result.run.folder: result.run.model for result in results}
    places = [
        Place(run, models[run], names[run], standing)
        for run, standing in zip(ranked, standings(tasks), strict=True)
    ]
    places.sort(key=lambda place: place.standing.rank)
    sat = [own[run] for own in counted.values() for run in ranked]
    return Leaderboard(places, [*counted], rescaled, warnings, sat)


def _columns(results: Sequence[Result], task_of: Callable[[Result], str]) -> dict[str, Column]:
    """A task that some run holds several times is a column for each of its conditions."""
    by_task = defaultdict(list)
    for result in in_task_order(results):
        if result.tallies and not result.audit:
            by_task[task_of(result)].append(result)
    columns: defaultdict[str, dict[Path, Result]] = defaultdict(dict)
    for task, alike in by_task.items():
        repeated = max(Counter(result.run.folder for result in alike).values()) > 1
        for result, variant in zip(alike, differences(alike, of_models=False), strict=True):
            column = columns[f"{task} ({variant or 'defaults'})" if repeated else task]
            if column.setdefault(result.run.folder, result) is not result:
                raise InputError(
                    f"{result.run.folder} holds {task} twice under the same conditions: pass the "
                    "folders of the evaluations to rank, or give each model a run of its own."
                )
    return dict(columns)


def _sat(task: str, results: Sequence[Result], rescaled: bool) -> Sat:
    tallies = [result.tallies[0] for result in results]
    if len({tally.metric for tally in tallies}) > 1:
        metrics = listing(dict.fromkeys(tally.metric for tally in tallies))
        raise InputError(
            f"The runs have different headlines on {task} ({metrics}): rank them apart."
        )
    positions = common_positions([tally.keys for tally in tallies])
    if not positions[0]:
        raise InputError(f"The runs share no item of {task}: run them on the same data.")
    place = "chance", tallies[0].metric.removesuffix("_calibrated"), tallies[0].slice
    chance = [r.value for r in results[0].references if (r.name, r.metric, r.slice) == place]
    groups = ([tally.groups[n] for n in own] for tally, own in zip(tallies, positions, strict=True))
    return Sat(
        [tally.counts[own] for tally, own in zip(tallies, positions, strict=True)],
        [tally.value for tally in tallies],
        min(groups, key=lambda each: len(set(each))),
        chance[0] if rescaled and chance and chance[0] < 1 else 0.0,
    )


def _unlike(task: str, results: Sequence[Result], shared: int) -> Iterator[str]:
    if any(len(result.tallies[0].keys) > shared for result in results):
        yield f"The runs have different items of {task}, and are scored on the {shared:,} shared."
    conditions = dict.fromkeys(each or "defaults" for each in differences(results))
    if len(conditions) > 1:
        yield f"The conditions of {task} differ ({'; '.join(list(conditions)[:5])})."
