"""Paired differences between stored runs."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pagella.api.results import JSON_FORMAT, Folder, data_frame, load, unwrap
from pagella.core.errors import InputError, listing
from pagella.report.comparison import Compared, compare_runs
from pagella.report.selection import select
from pagella.results.result import Result
from pagella.store.runs import runs_among

if TYPE_CHECKING:
    import pandas


class Comparison:
    """What `compare` returns. Run a is the baseline, and run b is compared with it."""

    def __init__(self, compared: Compared, warnings: Sequence[str]) -> None:
        self._compared, self._warnings = compared, list(warnings)

    @property
    def differences(self) -> "pandas.DataFrame":
        """A row for each run, task and metric: b minus a, its interval, p-value and verdict."""
        return data_frame(each.as_row() for each in self._compared.differences)

    @property
    def disagreements(self) -> "pandas.DataFrame":
        """A row for each item (and label) that one run has right and the other wrong."""
        return data_frame(self._compared.disagreements())

    @property
    def causes(self) -> "pandas.DataFrame":
        """What differs between the runs on each task, and how many items it touches."""
        return data_frame(self._cause_rows())

    @property
    def drift(self) -> "pandas.DataFrame":
        """For runs by likelihood: the share of answers that flipped, and the mean divergence."""
        return data_frame(self._drift_rows())

    @property
    def warnings(self) -> list[str]:
        """What differs besides the models, what was left out, and what makes a score doubtful."""
        return list(self._warnings)

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        rows = [each.as_row() for each in self._compared.differences]
        found = {"differences": rows, "causes": self._cause_rows(), "drift": self._drift_rows()}
        return {"format": JSON_FORMAT, **found, "warnings": self.warnings}

    def _cause_rows(self) -> list[dict[str, Any]]:
        return [
            pair.context | asdict(each) for pair in self._compared.pairs for each in pair.causes
        ]

    def _drift_rows(self) -> list[dict[str, Any]]:
        return [
            pair.context
            | {"n": own.flipped.n, "flipped": own.flipped.value, "divergence": own.divergence}
            for pair in self._compared.pairs
            if (own := pair.drift)
        ]

    def __repr__(self) -> str:
        from pagella.report.terminal import as_text
        from pagella.report.verdicts import show

        return as_text(lambda console: show(self._compared, self._warnings, console))


def compared(comparison: Comparison) -> Compared:
    """For the rest of the package."""
    return comparison._compared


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
    named = list(runs_among(map(Path, [baseline, *runs])))
    if len(named) < 2:
        raise InputError("Name a baseline and at least one more run, or two evaluations' folders.")
    # By position, since a run may be compared with itself.
    names = {Path(str(n)): str(f) for n, f in enumerate([named[0], *dict.fromkeys(named[1:])])}
    sides, warnings = {}, []
    for side, folder in names.items():
        sides[side], unscored = unwrap(load(folder, task=task))
        warnings += unscored
    columns, _ = select(_selected(sides, evaluation) if evaluation else sides)
    found = compare_runs(columns, names, metric)
    warnings += found.warnings
    if not found.differences:
        if any(result.audit for results in sides.values() for result in results):
            warnings.append("Audits are not compared: pagella show prints them side by side.")
        raise InputError(" ".join(["These runs have no scores to compare.", *warnings]))
    for result in (result for pair in found.pairs for result in (pair.a, pair.b)):
        warnings += [f"{result.evaluation.folder}: {text}" for text in result.warnings]
    return Comparison(found, list(dict.fromkeys(warnings)))


def _selected(sides: Mapping[Path, Sequence[Result]], evaluation: str) -> dict[Path, list[Result]]:
    """A name ends in a checksum of its model, so it is seldom found in more than one run."""
    every = [result for results in sides.values() for result in results]
    if not (named := [each for each in every if each.evaluation.name.startswith(evaluation)]):
        held = dict.fromkeys(result.evaluation.name for result in every)
        raise InputError(f"No evaluation's name starts with {evaluation!r}: use {listing(held)}.")

    def of_task(results: Sequence[Result], task: str) -> list[Result]:
        alike = [each for each in results if each.task == task]
        return [each for each in alike if each.evaluation.name.startswith(evaluation)] or alike

    tasks = dict.fromkeys(result.task for result in named)
    return {side: [r for task in tasks for r in of_task(rs, task)] for side, rs in sides.items()}
