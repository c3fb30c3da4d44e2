"""Rank runs by their mean over the tasks that they share, on the items that they share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

from pagella.core.errors import listing
from pagella.report.comparison import COUNTED_DIFFERENTLY
from pagella.report.selection import DIFFERENT_SCORERS, Column, Source, small_trials
from pagella.results.conditions import conditions_note
from pagella.results.result import Result
from pagella.stats.intervals import mean_of
from pagella.stats.metric import Metric
from pagella.stats.ranks import Standing, TaskScores, on_one_scale, standings
from pagella.stats.scores import Score
from pagella.stats.tally import aligned, by_different_scorers, least_favourable

_MEAN = Metric("mean")


@dataclass(frozen=True)
class RankedRun:
    run: Path
    name: str
    standing: Standing
    mean: Score  # by which it is ranked
    plain_mean: Score  # without regard to chance
    results: Sequence[Result]  # that went into them

    @property
    def rank_range(self) -> str:
        low, high = self.standing.rank_low, self.standing.rank_high
        return f"{low} to {high}" if low < high else str(low)


@dataclass(frozen=True)
class Leaderboard:
    notes: Sequence[str]  # what was left out, and what was not alike
    runs: Sequence[RankedRun] = ()  # the best first
    tasks: Sequence[str] = ()
    metrics: Sequence[str] = ()  # one for each task
    is_rescaled: bool = False  # so that chance is 0 and perfect is 1
    scale_note: str = ""  # how to read the mean, unless every score runs from 0 up to 1

    @property
    def winner(self) -> RankedRun | None:
        is_clear = len(self.runs) > 1 and self.runs[0].standing.rank_high == 1
        return self.runs[0] if is_clear else None

    @property
    def verdict(self) -> tuple[str, str]:
        """Who leads, and whether the lead is real."""
        first, *others = self.runs
        lows = [ranked.standing.mean.low for ranked in self.runs]
        guessing = self.is_rescaled and all(low is not None and low <= 0 for low in lows)
        ending = " No model is clearly above chance." if guessing else ""
        if self.winner:
            return f"{first.name} is best.", f"Its lead is too large to be luck.{ending}"
        rivals = [run.name for run in others if run.standing.rank_low == 1] or [others[0].name]
        leads = "ties with" if others[0].standing.rank == 1 else "leads, but may be no better than"
        return "There is no clear winner.", f"{first.name} {leads} {listing(rivals, 4)}.{ending}"

    def rows(self) -> Iterator[dict[str, Any]]:
        for ranked in self.runs:
            standing, mean = ranked.standing, ranked.standing.mean
            model = ranked.results[0].run.model
            row = {"run": str(ranked.run), "model": model, "name": ranked.name}
            values = {"mean": mean.value, "low": mean.low, "high": mean.high}
            ranks = {name: getattr(standing, name) for name in ("rank", "rank_low", "rank_high")}
            scores = dict(zip(self.tasks, standing.scores, strict=True))
            yield {**row, **values, **ranks, "scores": scores}


def leaderboard(
    columns: Sequence[Column], names: Mapping[Path, str], metric: str | None, rescaled: bool
) -> Leaderboard:
    """Rank the runs on the tasks that most have. A run that lacks such a task gets no rank."""
    sources: dict[str, dict[Path, Source]] = {}
    notes = []

    def leave_out(reason: str, *tasks: str) -> None:
        notes.append(f"Left out of the mean, since {reason}: {listing(tasks)}.")

    for column in (column for column in columns if column.is_main):
        headline = column.headline(metric)
        by_run = column.sources(headline) if headline else {}
        if any(score.estimate.value is None for _, score in by_run.values()):
            leave_out("a score is undefined", column.task)
        elif by_run:
            sources[column.task] = by_run
        elif metric:
            leave_out(f"it has no {metric}", column.task)
    counted, runs = _without_trials(sources, dict(names), notes)
    if rare := [task for task in sources if task not in counted]:
        leave_out("at most half the runs have it", *rare)
    for run in list(runs):
        if lacking := [task for task in counted if run not in sources[task]]:
            notes.append(f"{runs.pop(run)} has no rank, since it lacks {listing(lacking)}.")

    tasks = {}
    for task in counted if runs else ():
        candidates = [sources[task][run] for run in runs]
        if scores := on_shared_items(candidates):
            tasks[task] = scores
            notes += _fairness_notes(task, scores, [(runs[r], sources[task][r][0]) for r in runs])
        elif by_different_scorers(score.metric for _, score in candidates):
            leave_out(DIFFERENT_SCORERS, task)
        elif frozenset.intersection(*(result.keys for result, _ in candidates)):
            leave_out(COUNTED_DIFFERENTLY, task)
        else:
            leave_out("the runs share no item of it", task)
    unbounded = [task for task, scores in tasks.items() if not scores.metric.is_bounded]
    if unbounded and len(tasks) > 1:
        leave_out("their scores have no bounds (rank each alone, with --task)", *unbounded)
        tasks = {task: scores for task, scores in tasks.items() if task not in unbounded}
    if not tasks:
        return Leaderboard(notes)

    plain, scaled = on_one_scale([*tasks.values()]), on_one_scale([*tasks.values()], rescaled)
    is_rescaled = rescaled and any(task.chance for task in scaled)
    scale, scale_note = _scale([task.metric for task in plain])
    by_rank = []
    for position, (run, standing) in enumerate(zip(runs, standings(scaled), strict=True)):
        mean = Score(_MEAN if is_rescaled else scale, standing.mean)
        plain_mean = Score(scale, mean_of([task.rescaled(position) for task in plain]))
        results = [sources[task][run][0] for task in tasks]
        by_rank.append(RankedRun(run, runs[run], standing, mean, plain_mean, results))
    by_rank.sort(key=lambda ranked: ranked.standing.rank)
    metrics = [max((sources[task][run][1].name for run in runs), key=len) for task in tasks]
    return Leaderboard(notes, by_rank, [*tasks], metrics, is_rescaled, scale_note)


def on_shared_items(sources: Sequence[Source]) -> TaskScores | None:
    """Cut each run's score down to the items that all have. None if they cannot be compared."""
    metric, estimates = sources[0][1].metric, [score.estimate for _, score in sources]
    if by_different_scorers(score.metric for _, score in sources):
        return None
    chances = [(-result.size, result.chance(score) or 0.0) for result, score in sources]
    chance = max(chances)[1]  # of the fewest items, which are nearest to the shared ones
    chance = 0.0 if chance == metric.best else chance
    tallies = [tally for result, score in sources if (tally := result.tally_of(score))]
    if len(tallies) < len(sources):
        return TaskScores(metric, estimates, chance=chance)
    if not (shared := aligned(tallies)):
        return None
    for position, part in enumerate(shared):
        if len(part.keys) != len(tallies[position].keys):
            estimates[position] = part.estimate()
    return TaskScores(shared[0].metric, estimates, shared, chance)


def _scale(metrics: Sequence[Metric]) -> tuple[Metric, str]:
    """Return the scale of a plain mean over these metrics, and a sentence on how to read it."""
    scales = {(metric.worst, metric.best) for metric in metrics}
    if len(scales) > 1:
        return _MEAN, "Each score is rescaled so that its worst is 0 and its best is 1."
    note = "Lower is better." if metrics[0].lower_is_better else "Higher is better."
    return metrics[0], "" if scales == {(0, 1)} else note


def _without_trials(
    sources: Mapping[str, Mapping[Path, Source]], runs: dict[Path, str], notes: list[str]
) -> tuple[list[str], dict[Path, str]]:
    """Drop the small trials from `runs`. Returns the tasks that most of the rest have, and them."""
    sampled = {run for task in sources.values() for run, (r, _) in task.items() if r.sample}
    full = runs.keys() - sampled
    # Runs of samples take no task from the full ones, unless they outnumber them.
    voters = [{*runs}, full] if len(full) >= max(2, len(runs) / 2) else [{*runs}]
    counted = [t for t in sources if any(2 * len(sources[t].keys() & v) > len(v) for v in voters)]
    for task in counted:
        results = {run: sources[task][run][0] for run in runs if run in sources[task]}
        if trials := small_trials(results):
            for run in trials:
                size = f"{results[run].size:,} items of {task}"
                notes.append(f"{runs.pop(run)} has no rank, since it was tried on only {size}.")
            return _without_trials(sources, runs, notes)
    return counted, runs


def _fairness_notes(
    task: str, scores: TaskScores, named_results: Sequence[tuple[str, Result]]
) -> Iterator[str]:
    shared = len(scores.tallies[0].keys) if scores.tallies else None
    if shared and any(result.size > shared for _, result in named_results):
        yield f"The runs have different items of {task}, and are scored on the {shared:,} shared."
    if any(least_favourable([pair]) for pair in combinations(scores.tallies, 2)):
        yield (
            f"The runs are graded unequally on {task}, so a lead is clear only if grading the "
            "other doubtful replies could not overturn it."
        )
    yield from conditions_note(task, named_results)
