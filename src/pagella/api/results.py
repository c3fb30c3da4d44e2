"""Scores and items, of a run that has just ended or of stored ones."""

import gc
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pagella import benchmarks
from pagella.api.scoring import score_evaluation
from pagella.core.errors import InputError, listing, unknown
from pagella.report.names import in_step_order
from pagella.report.table import ScoreTable
from pagella.results.result import Result
from pagella.store.evaluation import Evaluation
from pagella.store.runs import Run, open_run, runs_among

if TYPE_CHECKING:
    import pandas

Folder = str | PathLike[str]
JSON_FORMAT = 1  # of what --json prints, which has only gained fields


class Results:
    """What `run`, `score`, `audit` and `load` return."""

    def __init__(self, results: Sequence[Result], warnings: Sequence[str] = ()) -> None:
        self._results, self._warnings = list(results), list(warnings)

    @property
    def runs(self) -> list[Path]:
        """The folders that hold the records."""
        return list(dict.fromkeys(result.run.folder for result in self._results))

    @property
    def scores(self) -> "pandas.DataFrame":
        """A row for each metric and slice, with its n, 95% interval and signature."""
        return data_frame(self._score_rows())

    @property
    def table(self) -> "pandas.DataFrame":
        """A row for each run and main score that counts, with its marks and whether it is best."""
        return data_frame(self._table.rows())

    @property
    def references(self) -> "pandas.DataFrame":
        """Baselines computed from the data, and published figures."""
        return data_frame(row for result in self._results for row in result.reference_rows())

    @property
    def overall(self) -> "pandas.DataFrame":
        """The figures of groups such as evalita-llm, where a run holds all their tasks."""
        return data_frame(self._overall_rows())

    @property
    def items(self) -> "pandas.DataFrame":
        """A row for each item (and label), with its prompt and the model's output."""
        return data_frame(row for result in self._results for row in result.item_rows())

    @property
    def warnings(self) -> list[str]:
        """Whatever makes a score doubtful, and what could not be scored."""
        own = [f"{r.evaluation.name}: {text}" for r in self._results for text in r.warnings]
        return [*self._warnings, *own]

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        results = self._results
        return {
            "format": JSON_FORMAT,
            "scores": self._score_rows(),
            "table": list(self._table.rows()),
            "references": [row for result in results for row in result.reference_rows()],
            "overall": self._overall_rows(),
            "notes": [f"{r.evaluation.name}: {n}" for r in results for n in (*r.caveats, *r.notes)],
            "warnings": self.warnings,
        }

    @cached_property
    def _table(self) -> ScoreTable:
        return ScoreTable(self._results)

    def _score_rows(self) -> list[dict[str, Any]]:
        counted = (row for result in self._table.results for row in result.score_rows())
        return [*counted, *(row for r in self._table.superseded for row in r.score_rows(True))]

    def _overall_rows(self) -> list[dict[str, Any]]:
        return [row for each in self._table.overalls for row in each.rows()]

    def __repr__(self) -> str:
        from pagella.report.terminal import as_text, show

        return as_text(lambda console: show(self._table, self._warnings, console))


def unwrap(results: Results) -> tuple[list[Result], list[str]]:
    """For the rest of the package: the evaluations, and the warnings that belong to none."""
    return results._results, results._warnings


def table_of(results: Results) -> ScoreTable:
    """For the rest of the package."""
    return results._table


def load(*runs: Folder, task: str | None = None, evaluation: str | None = None) -> Results:
    """Score stored runs again, without their models or data.

    `task` (a task or group) and `evaluation` (the start of its name) select within each run.
    An evaluation's own folder stands for a run that holds nothing else, and a folder of runs,
    such as a study's, for all of them.
    """
    if not (opened := list(_opened(runs))):
        raise InputError("Name at least one run.")
    tasks = _tasks_called(task, [each for _, stored in opened for each in stored]) if task else None
    to_score, warnings, held = [], [], []
    for run, stored in opened:
        held += [each.name for each in stored]
        chosen = [
            each
            for each in stored
            if (tasks is None or each.manifest.task in tasks)
            and each.name.startswith(evaluation or "")
        ]
        replaced = {
            old for each in chosen if each.manifest.finished for old in each.manifest.replaces
        }
        chosen = [each for each in chosen if each.name not in replaced]
        finished = [each for each in chosen if each.manifest.finished]
        to_score += [each for each in finished if not _extended(each, finished)]
        warnings += [
            f"{each.folder} is unfinished, and has no score: run its command again to resume."
            for each in chosen
            if not each.manifest.finished
        ]
        if not chosen:
            warnings.append(f"{run.folder} holds no such evaluation.")
        if len({each.manifest.weights for each in finished}) > 1:
            warnings.append(
                f"{run.folder} holds several versions of the weights: see the signatures."
            )
    if not to_score:
        raise InputError(" ".join(warnings) + (f" There are: {listing(held)}." if held else ""))
    return Results(in_step_order(_scored_together(to_score)), warnings)


def _scored_together(evaluations: Sequence[Evaluation]) -> list[Result]:
    pool: dict[tuple[str, str], Any] = {}
    was_collecting = gc.isenabled()
    gc.disable()  # results hold no cycles, and looking for some takes a third of the time
    try:
        return [score_evaluation(replace(each, pool=pool)) for each in evaluations]
    finally:
        pool.clear()
        if was_collecting:
            gc.enable()


def _tasks_called(name: str, stored: Sequence[Evaluation]) -> set[str]:
    """A stored task is known by its name and groups, even if its file is gone."""
    wanted = {name.lower(), Path(name).stem.lower()}
    found = {
        manifest.task
        for manifest in (each.manifest for each in stored)
        if wanted
        & {manifest.task.lower(), *(manifest.definition.groups if manifest.definition else ())}
    }
    if name.lower() in {*benchmarks.bundled(), *benchmarks.groups()}:
        found |= {file.name for file in benchmarks.find([name])}
    if not found:
        raise unknown(
            "task", name, {*(each.manifest.task for each in stored), *benchmarks.bundled()}
        )
    return found


def _opened(folders: Iterable[Folder]) -> Iterator[tuple[Run, list[Evaluation]]]:
    """Each run once, with the evaluations that these folders name."""
    named: dict[Path, set[Path]] = {}
    for folder in runs_among(map(Path, folders)):
        is_evaluation = (folder / "manifest.json").is_file()
        named.setdefault(folder.parent if is_evaluation else folder, set()).add(folder)
    for folder, wanted in named.items():
        run = open_run(folder)
        yield run, [each for each in run.evaluations() if wanted & {folder, each.folder}]


def _extended(evaluation: Evaluation, others: Sequence[Evaluation]) -> bool:
    """Whether another has the same records and more, as when a parser was added later."""

    own = evaluation.manifest

    def extends(other: Evaluation) -> bool:
        more = other.manifest
        added = more.backends.keys() - own.backends.keys()
        # Each added answerer is named by the option of the same name, and nothing else may differ.
        changed = {n for n in own.settings if own.settings[n] != more.settings.get(n)}
        return (
            bool(added)
            and {name.removesuffix("_model") for name in changed} <= added
            and all(more.backends.get(role) == who for role, who in own.backends.items())
            and evaluation.items_checksum == other.items_checksum
            and (own.task, own.audit, _checksum(evaluation))
            == (more.task, more.audit, _checksum(other))
        )

    return any(map(extends, others))


def _checksum(evaluation: Evaluation) -> str:
    definition = evaluation.manifest.definition
    return definition.checksum if definition else ""


def data_frame(rows: Iterable[dict[str, Any]]) -> "pandas.DataFrame":
    import pandas

    return pandas.DataFrame(list(rows))
