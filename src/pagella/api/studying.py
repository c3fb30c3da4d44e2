"""Several models on several tasks: what is missing is run, and then the tables and the report."""

import gc
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from pagella.api.dry_run import dry_run
from pagella.api.jobs import Job, job_for_model, left_out_warnings, load_tasks, split_options
from pagella.api.options import RUN, documenting
from pagella.api.privacy import without_paths
from pagella.api.results import Folder, Results, unwrap
from pagella.api.scoring import score_evaluation
from pagella.benchmarks.loading import LoadedTask
from pagella.benchmarks.studyfile import Entry, Study, Table, read_study
from pagella.core.cache import write_whole
from pagella.core.digests import digest
from pagella.core.errors import InputError, PagellaError
from pagella.models.settings import ModelSettings
from pagella.report.exports.grid import Layout, grid
from pagella.report.exports.latex import as_latex
from pagella.report.exports.markdown import as_markdown
from pagella.report.names import in_step_order
from pagella.report.table import ScoreTable
from pagella.report.terminal import warn
from pagella.results.result import Result
from pagella.scorers.user import load_function
from pagella.store.runs import STUDY_FIGURES, STUDY_REPORT, STUDY_TABLES, open_run


@dataclass
class Outcome:
    results: list[Result] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)  # the models, by names without their folders
    report: Path | None = None
    notes: Sequence[str] = ()  # on sharing it

    def as_results(self) -> Results:
        return Results(self.results, [*dict.fromkeys(self.warnings), *self.failures])

    def fail(self, model: Entry, error: Exception) -> None:
        """It is said at once, since the other models may take hours."""
        reason = (
            str(error) if isinstance(error, PagellaError) else f"{type(error).__name__}: {error}"
        )
        name = fspath(model.name) if isinstance(model.name, str | PathLike) else "A model in memory"
        self.failures.append(f"{name} failed, and has no scores here. {reason}")
        self.failed.append(Path(name).name)
        warn(self.failures[-1:])


@documenting(RUN)
def study(file: Folder, *, models: Any = None, out: Folder | None = None, **options: Any) -> Any:
    """Run what a study file or a bundled study still lacks, and write its tables and report.

    `models`, `out` and `options` override the file's. A model that fails is named in the warnings.
    `items` is as in `write_report`.
    Returns `Results` or, with `dry_run=True`, what `--dry-run --json` prints.
    """
    planned = study_of(file, models, out)
    if options.pop("dry_run", False):
        return dry_run_of(planned, options)
    items = options.pop("items", None)
    return carried_out(planned, options, items).as_results()


def study_of(file: Folder, models: Any, out: Folder | None) -> Study:
    planned = read_study(fspath(file))
    if models:
        named = models if isinstance(models, list | tuple) else [models]
        planned = replace(planned, models=[Entry(each, {}) for each in named])
    if not planned.models:
        raise InputError(f"{fspath(file)} names no model: pass one or more with -m.")
    return replace(planned, out=Path(out).expanduser() if out else planned.out)


def dry_run_of(planned: Study, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Each model's dry run, and the tables that would be written."""
    outcome, models = Outcome(), []
    for model, job in _jobs(planned, overrides, outcome):
        try:
            models.append(dry_run(job, None, planned.out))
        except PagellaError as error:
            outcome.fail(model, error)
    if not models:
        raise PagellaError("No model could be evaluated: see the warnings above.")
    return {
        "models": models,
        "tables": [str(planned.out / STUDY_TABLES / f"{each.name}.md") for each in planned.tables],
        "failures": outcome.failures,
        "warnings": list(dict.fromkeys(outcome.warnings)),
    }


def carried_out(planned: Study, options: Mapping[str, Any], items: bool | None) -> Outcome:
    outcome = run_study(planned, options)
    if _is_a_trial(planned, options):
        outcome.warnings.append("The tables and the report keep the larger evaluations.")
    else:
        outcome.report = _published(planned, outcome, items)
    return outcome


def run_study(planned: Study, overrides: Mapping[str, Any]) -> Outcome:
    """Each model sits every task, in a run of its own under the study's folder."""
    outcome = Outcome()
    waiting = list(_jobs(planned, overrides, outcome))
    while waiting:
        model, job = waiting.pop(0)
        try:
            results, warnings = unwrap(job.run(None, planned.out))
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
    if "scorer" in given:
        given["scorer"] = load_function(given["scorer"])  # its file runs once
    read: dict[str, tuple[list[LoadedTask], list[str]]] = {}
    ready = []
    for model in planned.models:
        found: list[LoadedTask] = []
        for task in planned.tasks:
            options, loading = split_options(
                {**planned.options, **model.options, **task.options, **given}
            )
            if (key := repr([task.name, options])) not in read:
                data, firm = options.pop("data", None), task.options.keys() - given.keys()
                read[key] = load_tasks(task.name, data, options, options.keys() - firm)
            found += read[key][0]
            outcome.warnings += read[key][1]
        if isinstance(model.name, str | PathLike):
            ModelSettings.of("a model", loading)
        ready.append((model, found, loading))
    outcome.warnings += left_out_warnings([task for tasks, _ in read.values() for task in tasks])
    for model, found, loading in ready:
        try:
            yield model, job_for_model(found, model.name, loading, (), "endpoint" in given)
        except PagellaError as error:
            outcome.fail(model, error)


def _is_a_trial(planned: Study, overrides: Mapping[str, Any]) -> bool:
    """Of a study that has already been published on more items."""
    limit = overrides.get("limit")
    if not (limit and (planned.out / STUDY_REPORT).exists()):
        return False
    runs = (open_run(path.parent) for path in planned.out.glob("*/run.json"))
    stored = (each.manifest for run in runs for each in run.evaluations())
    return any(manifest.finished and manifest.data.items > limit for manifest in stored)


def _published(planned: Study, outcome: Outcome, items: bool | None) -> Path:
    """The tables, the figures and the report, unless they show these scores already."""
    report, seal = planned.out / STUDY_REPORT, planned.out / ".shown"
    results = [*outcome.results, *_larger_than(outcome.results)]
    for table in planned.tables:
        try:
            _write_table(table, results, planned.out / STUDY_TABLES)
        except InputError:
            outcome.warnings.append(f"The table {table.name} was not written: no score fits it.")
    warnings = list(dict.fromkeys(outcome.warnings))
    warnings += [f"{name} failed, and has no scores here." for name in outcome.failed]
    shown = digest(
        version("pagella"), [[r.signature, r.run.folder.name] for r in results], warnings, items
    )
    if not (report.exists() and seal.exists() and seal.read_bytes() == shown.encode()):
        from pagella.api.pages import write_page

        runs = list(dict.fromkeys(result.run.folder for result in results))
        figures = planned.out / STUDY_FIGURES
        outcome.notes = write_page(results, warnings, runs, report, items, figures)
        write_whole(seal, [shown.encode()])
    return report


def _larger_than(results: Sequence[Result]) -> Iterator[Result]:
    """The stored evaluations of which these are trials."""
    seen = {result.evaluation.folder for result in results}
    for result in (each for each in results if each.sample):
        trial = result.evaluation.manifest
        for stored in result.run.evaluations():
            other = stored.manifest
            is_same_task = (other.task, other.audit) == (trial.task, trial.audit)
            is_alike = is_same_task and other.setup == trial.setup
            is_larger = other.finished and other.data.items > trial.data.items
            if is_alike and is_larger and stored.folder not in seen:
                larger = score_evaluation(stored)
                if larger.is_same_task(result):
                    seen.add(stored.folder)
                    yield larger


def _write_table(table: Table, results: Sequence[Result], folder: Path) -> None:
    chosen = [
        result
        for result in results
        if result.scores
        and table.method in (None, result.method)
        and (not table.tasks or {result.task, *result.definition.groups} & {*table.tasks})
    ]
    scores = ScoreTable(without_paths(chosen, (), [each.run.folder for each in chosen])[0])
    laid_out = grid(
        scores, Layout(table.metric, table.mean, table.by, table.published, table.names)
    )
    write_whole(folder / f"{table.name}.md", [as_markdown(laid_out).encode()])
    write_whole(folder / f"{table.name}.tex", [as_latex(laid_out, scores.results).encode()])
