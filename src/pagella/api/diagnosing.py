"""What stored runs say of their models' weaknesses, and of their tests' faults."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

from pagella.api.results import JSON_FORMAT, Folder, data_frame, load, without_collection
from pagella.core.errors import InputError, listing
from pagella.report import spreadsheet
from pagella.report.diagnosis import TaskDiagnosis, diagnose_tasks
from pagella.report.diagnosis.suspects import SHEET_COLUMNS
from pagella.report.diagnosis.terminal import show
from pagella.report.terminal import as_text

if TYPE_CHECKING:
    import pandas


@dataclass(eq=False)
class Diagnosis:
    """What `diagnose` returns."""

    by_task: Sequence[TaskDiagnosis]
    warnings: list[str]

    @property
    def weak_spots(self) -> "pandas.DataFrame":
        """A row for each slice on which a run is clearly worse than elsewhere, or than expected."""
        return data_frame(self.to_dict()["weak_spots"])

    @property
    def failures(self) -> "pandas.DataFrame":
        """A row for each way in which a run fails, such as cut replies or a favourite letter."""
        return data_frame(self.to_dict()["failures"])

    @property
    def suspects(self) -> "pandas.DataFrame":
        """A row for each item to check, the most suspect of each task first."""
        return data_frame(self.to_dict()["suspects"])

    @property
    def tasks(self) -> "pandas.DataFrame":
        """A row for each task: the items that all get right or wrong, and how many it needs."""
        return data_frame(self.to_dict()["tasks"])

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `--json` prints."""
        return {
            "format": JSON_FORMAT,
            "weak_spots": [row for task in self.by_task for row in task.weak_spot_rows()],
            "failures": [row for task in self.by_task for row in task.failure_rows()],
            "suspects": [row for task in self.by_task for row in task.suspect_rows()],
            "tasks": [task.as_row() for task in self.by_task],
            "warnings": self.warnings,
        }

    def show(self, console: Console | None = None) -> None:
        show(self.by_task, self.warnings, console)

    def __repr__(self) -> str:
        return as_text(self.show)


def diagnose(
    *runs: Folder, out: Folder | None = None, task: str | None = None, evaluation: str | None = None
) -> Diagnosis:
    """Find each model's weak spots, the items whose gold may be wrong, and what the test can tell.

    `out` is a .xlsx or .csv file, to which the items to check are written. `task` and `evaluation`
    select within each run, as in `load`.
    """
    if out is not None:
        spreadsheet.check_replaceable(Path(out))
    with without_collection():
        loaded = load(*runs, task=task, evaluation=evaluation)
        tasks = diagnose_tasks(loaded.score_table)
    if not tasks:
        problem = "These runs have no scores to diagnose: audits and tasks without gold have none."
        raise InputError(" ".join([problem, *loaded.general_warnings]))
    warnings = [*loaded.general_warnings, *loaded.score_table.notes]
    if sampled := dict.fromkeys(t.title for t in tasks if t.sheet.reference.result.sample):
        warnings.append(f"Only a --limit sample of {listing(sampled)} was looked at.")
    if out is not None:
        rows = [row for task_diagnosis in tasks for row in task_diagnosis.suspect_rows()]
        spreadsheet.write_sheet(Path(out), SHEET_COLUMNS, rows)
        listed = (t for t in tasks if t.suspects and t.suspects.items)
        if gated := [t.title for t in listed if t.sheet.reference.result.is_restricted]:
            warnings.append(f"{out} holds items of {listing(gated)}, which may not be passed on.")
    return Diagnosis(tasks, warnings)
