"""Several models on several tasks: what is missing is run, and then the tables and the report."""

import gc
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from pagella.api.jobs import Found, Job, job_for_model, read_tasks, split_options
from pagella.api.leeway import Leeway
from pagella.api.options import RUN, taking
from pagella.api.results import Folder, Results, unwrap
from pagella.catalog.studyfile import Entry, Study, Table, read_study
from pagella.core.cache import write_whole
from pagella.core.digests import digest
from pagella.core.errors import InputError, PagellaError
from pagella.kinds.result import Result
from pagella.models.settings import ModelSettings
from pagella.report.exports import by_model
from pagella.report.steps import in_step_order
from pagella.report.terminal import warn
from pagella.store.runs import STUDY_FIGURES, STUDY_REPORT, STUDY_TABLES, run_folder


@dataclass
class Outcome:
    results: list[Result] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    report: Path | None = None

    def as_results(self) -> Results:
        return Results(self.results, [*dict.fromkeys(self.warnings), *self.failures])

    def fail(self, model: Entry, error: Exception) -> None:
        """It is said at once, since the other models may take hours."""
        reason = (
            str(error) if isinstance(error, PagellaError) else f"{type(error).__name__}: {error}"
        )
        name = fspath(model.name) if isinstance(model.name, str | PathLike) else "A model in memory"
        self.failures.append(f"{name} failed, and has no scores here. {reason}")
        warn(self.failures[-1:])


@taking(*RUN)
def study(
    file: Folder, *, models: Any = None, out: Folder | None = None, **options: Any
) -> Results:
    """Run what a study file or a bundled study still lacks, and write its tables and report.

    `models`, `out` and `options` override the file's. A model that fails is named in the warnings.
    """
    return carried_out(file, models, out, options).as_results()


def carried_out(
    file: Folder, models: Any, out: Folder | None, options: Mapping[str, Any]
) -> Outcome:
    planned = read_study(fspath(file))
    if models:
        named = models if isinstance(models, list | tuple) else [models]
        planned = replace(planned, models=[Entry(each, {}) for each in named])
    if not planned.models:
        raise InputError(f"{fspath(file)} names no model: pass one or more with -m.")
    planned = replace(planned, out=Path(out).expanduser() if out else planned.out)
    outcome = sit(planned, options)
    outcome.report = _published(planned, outcome)
    return outcome


def sit(planned: Study, overrides: Mapping[str, Any]) -> Outcome:
    """Each model sits every task, in a run of its own under the study's folder."""
    outcome = Outcome()
    waiting = list(_jobs(planned, overrides, outcome))
    while waiting:
        model, job = waiting.pop(0)
        try:
            results, warnings = unwrap(
                job.carry_out(run_folder(job.answerers["model"].identity, None, planned.out))
            )
        except OSError:
            raise  # a full disk would fail every model
        except Exception as error:
            outcome.fail(model, error)
        else:
            outcome.results += results
            outcome.warnings += warnings
        del job
        gc.collect()  # the next model needs this one's memory
    if not outcome.results:
        raise PagellaError("No model could be evaluated: see the warnings above.")
    outcome.results = in_step_order(
        list({r.evaluation.folder: r for r in outcome.results}.values())
    )
    return outcome


def _jobs(
    planned: Study, overrides: Mapping[str, Any], outcome: Outcome
) -> Iterator[tuple[Entry, Job]]:
    """A mistake in a task or an option stops the study. One that is a model's own does not."""
    given = {name: value for name, value in overrides.items() if value is not None}
    read: dict[str, tuple[Found, list[str]]] = {}
    ready, leeway = [], Leeway()
    for model in planned.models:
        found: Found = []
        for task in planned.tasks:
            options, loading = split_options(
                {**planned.options, **model.options, **task.options, **given}
            )
            if (key := repr([task.name, options])) not in read:
                data, firm = options.pop("data", None), task.options.keys() - given.keys()
                read[key] = read_tasks(task.name, data, options, leeway, firm)
            found += read[key][0]
            outcome.warnings += read[key][1]
        if isinstance(model.name, str | PathLike):
            ModelSettings.of("a model", loading)
        ready.append((model, found, loading))
    outcome.warnings += leeway.warnings()
    for model, found, loading in ready:
        try:
            yield model, job_for_model(found, model.name, loading)
        except PagellaError as error:
            outcome.fail(model, error)


def _published(planned: Study, outcome: Outcome) -> Path:
    """The tables, the figures and the report, unless they show these scores already."""
    report, seal = planned.out / STUDY_REPORT, planned.out / ".shown"
    for table in planned.tables or [Table(name="scores")]:
        try:
            _write_table(table, outcome.results, planned.out / STUDY_TABLES)
        except InputError:
            outcome.warnings.append(f"The table {table.name} was not written: no score fits it.")
    results, warnings = unwrap(outcome.as_results())
    shown = digest(
        version("pagella"), [[r.signature, r.run.folder.name] for r in results], warnings
    )
    if not (report.exists() and seal.exists() and seal.read_bytes() == shown.encode()):
        from pagella.api.pages import write_page

        runs = list(dict.fromkeys(result.run.folder for result in results))
        write_page(results, warnings, runs, report, True, planned.out / STUDY_FIGURES)
        write_whole(seal, [shown.encode()])
    return report


def _write_table(table: Table, results: Sequence[Result], folder: Path) -> None:
    chosen = [
        result
        for result in results
        if result.scores
        and table.method in (None, result.method)
        and (not table.tasks or {result.task, *result.definition.groups} & {*table.tasks})
    ]
    grid = by_model.grid(chosen, by_model.Layout(table.metric, table.mean, table.by))
    write_whole(folder / f"{table.name}.md", [by_model.as_markdown(grid).encode()])
    write_whole(folder / f"{table.name}.tex", [by_model.as_latex(grid, chosen).encode()])
