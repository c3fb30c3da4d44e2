"""Stored runs against each other: their paired differences, and their ranks."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

from pagella.api.results import JSON_FORMAT, Folder, data_frame, load
from pagella.core.errors import InputError, listing
from pagella.report import terminal, verdicts
from pagella.report.comparison import RunComparison, compare_runs
from pagella.report.gate import gate_failures, unclear_losses
from pagella.report.names import shortest_names
from pagella.report.ranking import Leaderboard
from pagella.report.selection import select
from pagella.results.result import Result
from pagella.store.evaluation import Evaluation
from pagella.store.runs import find_runs, open_run

if TYPE_CHECKING:
    import pandas


@dataclass(eq=False)
class Comparison:
    """What `compare` returns. Run a is the baseline, and run b is compared with it."""

    compared: RunComparison
    warnings: list[str]
    # The tasks on which a run is clearly worse, or was not tested. --fail-if-worse goes by them.
    failures: list[str]
    unclear_losses: list[str]  # which it lets through

    @property
    def differences(self) -> "pandas.DataFrame":
        """A row for each run, task and metric: b minus a, its interval, p-value and verdict."""
        return data_frame(self.to_dict()["differences"])

    @property
    def disagreements(self) -> "pandas.DataFrame":
        """A row for each item (and label) that only one run has right, or that they score apart."""
        return data_frame(self.compared.disagreements())

    @property
    def causes(self) -> "pandas.DataFrame":
        """What differs between the runs on each task, and how many items it touches."""
        return data_frame(self.to_dict()["causes"])

    @property
    def drift(self) -> "pandas.DataFrame":
        """For runs by likelihood: the share of answers that flipped, and the mean divergence."""
        return data_frame(self.to_dict()["drift"])

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `--json` prints."""
        pairs = self.compared.pairs
        return {
            "format": JSON_FORMAT,
            "differences": [difference.as_row() for difference in self.compared.differences],
            "causes": [pair.context | asdict(cause) for pair in pairs for cause in pair.causes],
            "drift": [
                pair.context
                | {"n": d.flipped.n, "flipped": d.flipped.value, "divergence": d.divergence}
                for pair in pairs
                if (d := pair.drift)
            ],
            "failures": self.failures,
            "warnings": self.warnings,
        }

    def show(self, console: Console | None = None) -> None:
        verdicts.show(self.compared, self.warnings, console)

    def __repr__(self) -> str:
        return terminal.as_text(self.show)


def compare(
    baseline: Folder,
    *runs: Folder,
    task: str | None = None,
    evaluation: str | None = None,
    metric: str | None = None,
) -> Comparison:
    """Test each run's difference from the baseline, on the tasks and items that they share.

    A run may also be one evaluation's folder. `task` is a task or group. `evaluation` is the
    start of a name in any of the runs, whose partners are then found in the others. `metric` is
    tested in place of each task's headline.
    """
    folders = find_runs([baseline, *runs])
    if len(folders) < 2:
        raise InputError("Name a baseline and at least one more run, or two evaluations' folders.")
    # A side goes by its position, since a run may be compared with itself.
    folders = [folders[0], *dict.fromkeys(folders[1:])]
    names = {Path(str(position)): str(folder) for position, folder in enumerate(folders)}
    sides, warnings = {}, []
    for side, folder in names.items():
        loaded = load(folder, task=task)
        sides[side] = loaded.results
        warnings += loaded.general_warnings
    columns, _ = select(_with_partners(evaluation, sides) if evaluation else sides)
    compared = compare_runs(columns, names, metric, short_names=_short_names(names, sides))
    warnings += compared.warnings
    if not compared.differences:
        if any(result.audit for results in sides.values() for result in results):
            warnings.append("Audits are not compared: pagella show prints them side by side.")
        raise InputError(" ".join(["These runs have no scores to compare.", *warnings]))
    for result in (result for pair in compared.pairs for result in (pair.a, pair.b)):
        warnings += [f"{result.evaluation.folder}: {text}" for text in result.warnings]
    stored = {str(folder): [] if evaluation else _stored_in(folder) for folder in folders}
    failures = gate_failures(columns, names, compared, stored, metric)
    losses = list(unclear_losses(columns, compared))
    return Comparison(compared, list(dict.fromkeys(warnings)), failures, losses)


def _stored_in(folder: Path) -> list[Evaluation]:
    """List a run's evaluations. One that is named by its own folder stands alone."""
    return open_run(folder).evaluations() if (folder / "run.json").is_file() else []


def _short_names(
    folders: Mapping[Path, str], sides: Mapping[Path, list[Result]]
) -> dict[Path, str]:
    """Call each side by its model, or by its folder where two have the same model."""
    by_run = shortest_names([results[0] for results in sides.values()])
    models = {side: by_run[results[0].run.folder] for side, results in sides.items()}
    uses = Counter(models.values())
    return {side: name if uses[name] == 1 else folders[side] for side, name in models.items()}


def _with_partners(prefix: str, sides: Mapping[Path, list[Result]]) -> dict[Path, list[Result]]:
    """Select evaluations by name, and those of the same task in the runs that lack the name."""
    everything = [result for results in sides.values() for result in results]
    tasks = dict.fromkeys(r.task for r in everything if r.evaluation.name.startswith(prefix))
    if not tasks:
        names = dict.fromkeys(result.evaluation.name for result in everything)
        raise InputError(f"No evaluation's name starts with {prefix!r}: use {listing(names)}.")

    def of_task(results: list[Result], task: str) -> list[Result]:
        candidates = [result for result in results if result.task == task]
        return [r for r in candidates if r.evaluation.name.startswith(prefix)] or candidates

    return {side: [r for task in tasks for r in of_task(rs, task)] for side, rs in sides.items()}


@dataclass(eq=False)
class Ranking:
    """What `rank` returns."""

    board: Leaderboard
    warnings: list[str]

    @property
    def ranks(self) -> "pandas.DataFrame":
        """A row for each run, the best first: its mean and interval, and its range of ranks."""
        return data_frame(self.board.rows())

    @property
    def winner(self) -> str | None:
        """The name of the run that is clearly better than every other, if there is one."""
        return self.board.winner.name if self.board.winner else None

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `--json` prints."""
        return {
            "format": JSON_FORMAT,
            "ranks": list(self.board.rows()),
            "tasks": list(self.board.tasks),
            "metrics": list(self.board.metrics),
            "rescaled": self.board.is_rescaled,
            "winner": self.winner,
            "warnings": self.warnings,
        }

    def show(self, console: Console | None = None) -> None:
        terminal.show_ranking(self.board, self.warnings, console)

    def __repr__(self) -> str:
        return terminal.as_text(self.show)


def rank(
    *runs: Folder,
    raw: bool = False,
    task: str | None = None,
    evaluation: str | None = None,
    metric: str | None = None,
) -> Ranking:
    """Order runs by their mean over tasks, with the range of ranks that the data allow each.

    Each task's headline, or else `metric`, is rescaled so that chance is 0 and perfect is 1,
    unless `raw`.
    """
    loaded = load(*runs, task=task, evaluation=evaluation)
    if metric and not any(column.headline(metric) for column in loaded.score_table.columns):
        raise loaded.score_table.no_such_score_error()
    board = loaded.score_table.ranking(metric, not raw)
    warnings = [*loaded.general_warnings, *board.notes]
    if not board.runs:
        problem = "These runs have no task in common to rank them on: name only those to rank."
        raise InputError(" ".join([problem, *warnings]))
    ranked = [result for run in board.runs for result in run.results]
    if sampled := dict.fromkeys(result.task for result in ranked if result.sample):
        warnings.append(f"The ranks rest on a --limit sample of {listing(sampled)}.")
    return Ranking(board, [*warnings, *terminal.warnings_of_runs(ranked)])
