"""Runs in the order of their mean over the tasks that they share, on the items that they share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

from pagella.core.errors import listing
from pagella.report.selection import DIFFERENT_SCORERS, Column, small_trials
from pagella.results.conditions import conditions_note
from pagella.results.result import Result
from pagella.stats.intervals import mean_of
from pagella.stats.ranks import Standing, TaskScores, on_one_scale, standings
from pagella.stats.scores import Estimate, Score
from pagella.stats.tally import aligned, by_different_scorers, least_favourable

Source = tuple[Result, Score]


@dataclass(frozen=True)
class Place:
    run: Path
    name: str  # a short one, which no other run has
    standing: Standing
    plain: Estimate  # the mean without rescaling
    results: Sequence[Result]  # that went into it


@dataclass(frozen=True)
class Leaderboard:
    notes: Sequence[str]  # what was left out, and what was not alike
    places: Sequence[Place] = ()  # the best first
    tasks: Sequence[str] = ()
    metrics: Sequence[str] = ()  # one for each task
    is_rescaled: bool = False  # so that chance is 0 and perfect is 1

    @property
    def winner(self) -> Place | None:
        is_clear = len(self.places) > 1 and self.places[0].standing.rank_high == 1
        return self.places[0] if is_clear else None

    @property
    def verdict(self) -> tuple[str, str]:
        """Who leads, and whether the lead is real."""
        first, *others = self.places
        lows = [place.standing.mean.low for place in self.places]
        guessing = self.is_rescaled and all(low is not None and low <= 0 for low in lows)
        ending = " No model is clearly above chance." if guessing else ""
        if self.winner:
            return f"{first.name} is best.", f"Its lead is too large to be luck.{ending}"
        rivals = [each.name for each in others if each.standing.rank_low == 1] or [others[0].name]
        leads = "ties with" if others[0].standing.rank == 1 else "leads, but may be no better than"
        return "There is no clear winner.", f"{first.name} {leads} {listing(rivals, 4)}.{ending}"

    def rows(self) -> Iterator[dict[str, Any]]:
        for place in self.places:
            standing, mean = place.standing, place.standing.mean
            yield (
                {"run": str(place.run), "model": place.results[0].run.model, "name": place.name}
                | {"mean": mean.value, "low": mean.low, "high": mean.high}
                | {name: getattr(standing, name) for name in ("rank", "rank_low", "rank_high")}
                | {"scores": dict(zip(self.tasks, standing.scores, strict=True))}
            )


def leaderboard(
    columns: Sequence[Column], names: Mapping[Path, str], metric: str | None, rescaled: bool
) -> Leaderboard:
    """A task counts if most runs have it, and a run that lacks such a task gets no rank."""
    held: dict[str, dict[Path, Source]] = {}
    notes = []
    for column in (each for each in columns if each.is_main):
        headline = column.headline(metric)
        scores = column.scores(headline) if headline else {}
        if any(score.estimate.value is None for score in scores.values()):
            notes.append(f"Left out of the mean, since a score is undefined: {column.task}.")
        elif scores:
            held[column.task] = {run: (column.results[run], s) for run, s in scores.items()}
        elif metric:
            notes.append(f"Left out of the mean, since it has no {metric}: {column.task}.")
    counted, runs = _without_trials(held, list(names), names, notes)
    if rare := [task for task in held if task not in counted]:
        notes.append(f"Left out of the mean, since at most half the runs have it: {listing(rare)}.")
    for run in runs.copy():
        if lacking := [task for task in counted if run not in held[task]]:
            notes.append(f"{names[run]} has no rank, since it lacks {listing(lacking)}.")
            runs.remove(run)

    tasks, sources = {}, {}
    for task in counted if runs else ():
        alike = [held[task][run] for run in runs]
        if found := on_shared_items(alike):
            tasks[task], sources[task] = found, alike
            notes += _unlike(task, found, [result for result, _ in alike], names)
        elif by_different_scorers(score.metric for _, score in alike):
            notes.append(f"Left out of the mean, since {DIFFERENT_SCORERS}: {task}.")
        else:
            notes.append(f"Left out of the mean, since the runs share no item of it: {task}.")
    unbounded = [task for task, scores in tasks.items() if not scores.metric.is_bounded]
    if unbounded and len(tasks) > 1:
        notes.append(
            "Left out of the mean, since their scores have no bounds (rank each alone, with "
            f"--task): {listing(unbounded)}."
        )
        tasks = {task: scores for task, scores in tasks.items() if task not in unbounded}
    if not tasks:
        return Leaderboard(notes)
    plain, scaled = on_one_scale([*tasks.values()]), on_one_scale([*tasks.values()], rescaled)
    places = [
        Place(
            run,
            names[run],
            standing,
            mean_of([task.rescaled(n) for task in plain]),
            [sources[task][n][0] for task in tasks],
        )
        for n, (run, standing) in enumerate(zip(runs, standings(scaled), strict=True))
    ]
    places.sort(key=lambda place: place.standing.rank)
    metrics = [max((score.name for _, score in sources[task]), key=len) for task in tasks]
    is_rescaled = rescaled and any(task.chance for task in scaled)
    return Leaderboard(notes, places, [*tasks], metrics, is_rescaled)


def on_shared_items(sources: Sequence[Source]) -> TaskScores | None:
    """Cut each run's score down to the items that all have. None if they cannot be compared."""
    metric, estimates = sources[0][1].metric, [score.estimate for _, score in sources]
    if by_different_scorers(score.metric for _, score in sources):
        return None
    chances = [(-result.size, result.chance(score) or 0.0) for result, score in sources]
    chance = max(chances)[1]  # of the fewest items, which are nearest to the shared ones
    chance = 0.0 if chance == metric.best else chance
    wholes = [tally for result, score in sources if (tally := result.tally_of(score))]
    if len(wholes) < len(sources):
        return TaskScores(metric, estimates, chance=chance)
    if not (parts := aligned(wholes)):
        return None
    estimates = [
        estimate if len(part.keys) == len(whole.keys) else part.estimate()
        for estimate, part, whole in zip(estimates, parts, wholes, strict=True)
    ]
    return TaskScores(parts[0].metric, estimates, parts, chance)


def _without_trials(
    held: Mapping[str, Mapping[Path, Source]],
    runs: list[Path],
    names: Mapping[Path, str],
    notes: list[str],
) -> tuple[list[str], list[Path]]:
    """The tasks that most of the remaining runs have, and those runs."""
    full = {*runs} - {run for each in held.values() for run, (r, _) in each.items() if r.sample}
    # Runs of samples take no task from the full ones, unless they outnumber them.
    voters = [{*runs}, full] if len(full) >= max(2, len(runs) / 2) else [{*runs}]
    counted = [t for t in held if any(2 * len(held[t].keys() & v) > len(v) for v in voters)]
    for task in counted:
        results = {run: held[task][run][0] for run in runs if run in held[task]}
        if trials := small_trials(results):
            for run in trials:
                size = f"{results[run].size:,} items of {task}"
                notes.append(f"{names[run]} has no rank, since it was tried on only {size}.")
            return _without_trials(held, [run for run in runs if run not in trials], names, notes)
    return counted, runs


def _unlike(
    task: str, scores: TaskScores, results: Sequence[Result], names: Mapping[Path, str]
) -> Iterator[str]:
    shared = len(scores.tallies[0].keys) if scores.tallies else None
    if shared and any(result.size > shared for result in results):
        yield f"The runs have different items of {task}, and are scored on the {shared:,} shared."
    if any(least_favourable([pair]) for pair in combinations(scores.tallies, 2)):
        yield (
            f"The runs are graded unequally on {task}, so a lead is clear only if grading the "
            "other doubtful replies could not overturn it."
        )
    yield from conditions_note(task, [(names[result.run.folder], result) for result in results])
