"""Say what a test can tell: which items all the models agree on, and how many it would need."""

from dataclasses import dataclass, replace
from math import ceil, floor, log10
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pagella.report.diagnosis.answers import AnswerSheet
from pagella.report.formatting import extra_digits, number
from pagella.report.ranking import leaderboard
from pagella.stats.paired import items_needed
from pagella.stats.tally import aligned


@dataclass(frozen=True)
class Unanimity:
    """The items that every model has, and those that all get right or wrong, by row."""

    models: int
    n: int
    all_right: frozenset[int]
    all_wrong: frozenset[int]

    @property
    def sentence(self) -> str:
        who = "both models" if self.models == 2 else f"all {self.models} models"
        rest = self.n - len(self.all_right) - len(self.all_wrong)
        return (
            f"Of {self.n:,} items, {who} get {len(self.all_right):,} right and "
            f"{len(self.all_wrong):,} wrong, which leaves {rest:,} to tell them apart."
        )

    def as_row(self) -> dict[str, Any]:
        return {"n": self.n, "all_right": len(self.all_right), "all_wrong": len(self.all_wrong)}


@dataclass(frozen=True)
class Separation:
    """The two best runs, on the items that the ranked runs share."""

    names: tuple[str, str]
    metric: str
    scores: tuple[str, str]
    n: int
    is_clear: bool
    items_needed: int | None  # to show a lead of this size 80% of the time. None for a tie

    @property
    def sentence(self) -> str:
        first, second = self.names
        if self.items_needed is None:
            tie = f"{first} and {second} tie at {self.metric} {self.scores[0]}"
            return f"{tie}, which gives no hint of how many items would part them."
        lead = f"{first} leads {second}, with {self.metric} {' against '.join(self.scores)}"
        if self.is_clear:
            return f"{lead}, and these {self.n:,} items are enough to show it."
        if self.items_needed <= self.n:
            return f"{lead}, but that is not clear: see pagella rank."
        return (
            f"{lead}, which may be luck. Showing a true lead of that size would take about "
            f"{self.items_needed:,} items, where there are {self.n:,}."
        )

    def as_row(self) -> dict[str, Any]:
        return {
            "best": [*self.names],
            "separated": self.is_clear,
            "items_needed": self.items_needed,
        }


def find_unanimity(sheet: AnswerSheet) -> Unanimity | None:
    """An item counts as right, or as wrong, if it is so under all its labels and prompts."""
    reference, runs = sheet.reference, sheet.full_runs
    if len(runs) < 2 or not reference.metric.is_binary:
        return None
    marks = sheet.marks_of(runs)[:, reference.positions]
    rows = np.array([items[0].row for items in reference.items])

    def rows_where(holds: NDArray[np.bool_]) -> frozenset[int]:
        return frozenset(np.setdiff1d(rows, rows[~holds.all(axis=0)]).tolist())

    shared = len(rows_where(~np.isnan(marks)))
    return (
        Unanimity(len(runs), shared, rows_where(marks == 1), rows_where(marks == 0))
        if shared
        else None
    )


def find_separation(sheet: AnswerSheet) -> Separation | None:
    """Rank the runs as `pagella rank` does on this task, and size the first one's lead."""
    if sheet.left_out:  # one of those may be the best
        return None
    runs = {run.result.run.folder: run for run in sheet.runs}
    column = replace(sheet.column, is_main=True)
    board = leaderboard([column], {folder: run.name for folder, run in runs.items()}, None, False)
    if len(board.runs) < 2:
        return None
    ranked = [runs[entry.run] for entry in board.runs]
    tallies = [tally for run in ranked if (tally := run.result.tally_of(run.headline))]
    if not (len(tallies) == len(ranked) and (shared := aligned(tallies))):
        return None
    first, second = (entry.standing.mean.value for entry in board.runs[:2])
    digits = 3 + extra_digits(shared[0].metric, first, second)
    needed = items_needed(shared[0], shared[1]) if board.runs[1].standing.rank > 1 else None
    return Separation(
        (ranked[0].name, ranked[1].name),
        ranked[0].headline.name,
        (number(first, digits), number(second, digits)),
        len(shared[0].keys),
        board.winner is not None,
        _rounded_up(needed) if needed else None,
    )


def _rounded_up(count: float) -> int:
    """Keep two digits, since the lead itself is known only roughly."""
    step: int = 10 ** max(floor(log10(count)) - 1, 0)
    return ceil(count / step) * step
