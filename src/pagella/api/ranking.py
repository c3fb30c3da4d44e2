"""A leaderboard of stored runs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pagella.api.results import JSON_FORMAT, Folder, data_frame, load, table_of, unwrap
from pagella.core.errors import InputError, listing
from pagella.report.ranking import Leaderboard

if TYPE_CHECKING:
    import pandas


class Ranking:
    """What `rank` returns."""

    def __init__(self, board: Leaderboard, warnings: Sequence[str]) -> None:
        self._board, self._warnings = board, list(warnings)

    @property
    def ranks(self) -> "pandas.DataFrame":
        """A row for each run, the best first: its mean and interval, and its range of ranks."""
        return data_frame(self._board.rows())

    @property
    def winner(self) -> str | None:
        """The name of the run that is clearly better than every other, if there is one."""
        return self._board.winner.name if self._board.winner else None

    @property
    def warnings(self) -> list[str]:
        """What was left out, and what makes a score doubtful."""
        return list(self._warnings)

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        board = self._board
        found = {
            "ranks": list(board.rows()),
            "tasks": list(board.tasks),
            "metrics": list(board.metrics),
            "rescaled": board.is_rescaled,
            "winner": self.winner,
        }
        return {"format": JSON_FORMAT, **found, "warnings": self.warnings}

    def __repr__(self) -> str:
        from pagella.report.terminal import as_text, show_ranking

        return as_text(lambda console: show_ranking(self._board, self._warnings, console))


def board_of(ranking: Ranking) -> Leaderboard:
    """For the rest of the package."""
    return ranking._board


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
    from pagella.report.terminal import warnings_of_runs

    loaded = load(*runs, task=task, evaluation=evaluation)
    scores = table_of(loaded)
    if metric and not any(column.headline(metric) for column in scores.columns):
        raise scores.refusal()
    board = scores.ranking(metric, not raw)
    warnings = [*unwrap(loaded)[1], *board.notes]
    if not board.places:
        problem = "These runs have no task in common to rank them on: name only those to rank."
        raise InputError(" ".join([problem, *warnings]))
    ranked = [result for place in board.places for result in place.results]
    if sampled := dict.fromkeys(result.task for result in ranked if result.sample):
        warnings.append(f"The ranks rest on a --limit sample of {listing(sampled)}.")
    return Ranking(board, [*warnings, *warnings_of_runs(ranked)])
