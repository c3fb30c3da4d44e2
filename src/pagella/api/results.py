"""Scores and items, of a run that has just ended or of stored ones."""

import gc
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

from pagella import benchmarks
from pagella.api.scoring import score_evaluation
from pagella.core.errors import InputError, listing, unknown
from pagella.report import terminal
from pagella.report.names import in_step_order
from pagella.report.table import ScoreTable
from pagella.results.result import Result
from pagella.store.evaluation import Evaluation
from pagella.store.runs import find_runs, open_run

if TYPE_CHECKING:
    import pandas

Folder = str | PathLike[str]
JSON_FORMAT = 1  # of what --json prints, which has only gained fields


class Results:
    """What `run`, `score`, `audit` and `load` return: a `Result` for each evaluation."""

    def __init__(self, results: Sequence[Result], warnings: Sequence[str] = ()) -> None:
        self.results = list(results)
        self.general_warnings = list(warnings)  # those that belong to no one evaluation

    @property
    def runs(self) -> list[Path]:
        """The folders that hold the records."""
        return list(dict.fromkeys(result.run.folder for result in self.results))

    @property
    def scores(self) -> "pandas.DataFrame":
        """A row for each metric and slice, with its n, 95% interval and signature."""
        return data_frame(self._score_rows())

    @property
    def table(self) -> "pandas.DataFrame":
        """A row for each run and main score that counts, with its marks and whether it is best."""
        return data_frame(self.score_table.rows())

    @property
    def references(self) -> "pandas.DataFrame":
        """Baselines computed from the data, and published figures."""
        return data_frame(row for result in self.results for row in result.reference_rows())

    @property
    def overall(self) -> "pandas.DataFrame":
        """The figures of groups such as evalita-llm, where a run holds all their tasks."""
        return data_frame(row for overall in self.score_table.overalls for row in overall.rows())

    @property
    def items(self) -> "pandas.DataFrame":
        """A row for each item (and label), with its prompt and the model's output."""
        return data_frame(row for result in self.results for row in result.item_rows())

    @property
    def warnings(self) -> list[str]:
        """Whatever makes a score doubtful, and what could not be scored."""
        specific = [f"{r.evaluation.name}: {text}" for r in self.results for text in r.warnings]
        return [*self.general_warnings, *specific]

    @cached_property
    def score_table(self) -> ScoreTable:
        return ScoreTable(self.results)

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `--json` prints."""
        results = self.results
        return {
            "format": JSON_FORMAT,
            "scores": self._score_rows(),
            "table": list(self.score_table.rows()),
            "references": [row for result in results for row in result.reference_rows()],
            "overall": [row for overall in self.score_table.overalls for row in overall.rows()],
            "notes": [f"{r.evaluation.name}: {n}" for r in results for n in (*r.caveats, *r.notes)],
            "warnings": self.warnings,
        }

    def show(self, console: Console | None = None) -> None:
        terminal.show(self.score_table, self.general_warnings, console)

    def __repr__(self) -> str:
        return terminal.as_text(self.show)

    def _score_rows(self) -> list[dict[str, Any]]:
        counted = (row for result in self.score_table.results for row in result.score_rows())
        return [*counted, *(row for r in self.score_table.superseded for row in r.score_rows(True))]


def load(*runs: Folder, task: str | None = None, evaluation: str | None = None) -> Results:
    """Score stored runs again, without their models or data.

    `task` (a task or group) and `evaluation` (the start of its name) select within each run.
    An evaluation's own folder stands for a run that holds nothing else, and a folder of runs,
    such as a study's, for all of them.
    """
    if not (by_run := _evaluations_by_run(runs)):
        raise InputError("Name at least one run.")
    stored = [e for evaluations in by_run.values() for e in evaluations]
    tasks = _task_names(task, stored) if task else {e.manifest.task for e in stored}
    to_score, warnings = [], []
    for run, evaluations in by_run.items():
        selected = [e for e in evaluations if e.manifest.task in tasks]
        selected = [e for e in selected if e.name.startswith(evaluation or "")]
        selected = [e for e in selected if not any(other.replaces(e) for other in selected)]
        finished = [e for e in selected if e.manifest.finished]
        to_score += finished
        warnings += [
            f"{e.folder} is unfinished, and has no score: run its command again to resume."
            for e in selected
            if not e.manifest.finished
        ]
        if not selected:
            warnings.append(
                f"{run} holds no such evaluation: pagella show lists those that it has."
            )
        if len({e.manifest.weights for e in finished}) > 1:
            warnings.append(f"{run} holds several versions of the weights: see the signatures.")
    if not to_score:
        names = listing(e.name for e in stored)
        raise InputError(" ".join(warnings) + (f" There are: {names}." if names else ""))
    return Results(in_step_order(_score_all(to_score)), warnings)


def _evaluations_by_run(folders: Iterable[Folder]) -> dict[Path, list[Evaluation]]:
    """Open each run once, and keep the evaluations that these folders name."""
    named: dict[Path, set[Path]] = {}
    for folder in find_runs(folders):
        is_evaluation = (folder / "manifest.json").is_file()
        named.setdefault(folder.parent if is_evaluation else folder, set()).add(folder)
    return {
        run: [e for e in open_run(run).evaluations() if paths & {run, e.folder}]
        for run, paths in named.items()
    }


def _task_names(name: str, stored: Sequence[Evaluation]) -> set[str]:
    """Find the tasks that a name or group stands for, even if their files are gone."""
    spellings, tasks = {name.lower(), Path(name).stem.lower()}, set()
    for manifest in (evaluation.manifest for evaluation in stored):
        groups = manifest.definition.groups if manifest.definition else ()
        if spellings & {manifest.task.lower(), *groups}:
            tasks.add(manifest.task)
    if name.lower() in {*benchmarks.bundled(), *benchmarks.groups()}:
        tasks |= {file.name for file in benchmarks.find([name])}
    if not tasks:
        raise unknown("task", name, {*(e.manifest.task for e in stored), *benchmarks.bundled()})
    return tasks


def _score_all(evaluations: Sequence[Evaluation]) -> list[Result]:
    """Score evaluations together, so that the items they share are read and rendered once."""
    pool: dict[tuple[str, str], Any] = {}
    try:
        with without_collection():
            return [score_evaluation(replace(evaluation, pool=pool)) for evaluation in evaluations]
    finally:
        pool.clear()


@contextmanager
def without_collection() -> Iterator[None]:
    """Pause the garbage collector. Results hold no cycles, and it takes a third of the time."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


def data_frame(rows: Iterable[dict[str, Any]]) -> "pandas.DataFrame":
    import pandas

    return pandas.DataFrame(list(rows))
