"""Several models on several tasks: what is missing is run, and then the tables and the report."""

import gc
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from math import inf
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from pagella.api import jobs
from pagella.api.dry_run import dry_run
from pagella.api.options import RUN, documenting
from pagella.api.privacy import without_paths
from pagella.api.reporting import write_page
from pagella.api.results import Folder, Results
from pagella.benchmarks.lm_eval import library
from pagella.benchmarks.loading import LoadedTask
from pagella.benchmarks.studyfile import Entry, Study, Table, check_code_is_allowed, read_study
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


class StudyResults(Results):
    """The results of several models, with the failures of the others."""

    failures: Sequence[tuple[str, str]] = ()  # each model's name, and the warning about it
    report: Path | None = None
    notes: Sequence[str] = ()  # on sharing the report


@documenting(RUN)
def study(file: Folder, *, models: Any = None, out: Folder | None = None, **options: Any) -> Any:
    """Run what a study file or a bundled study still lacks, and write its tables and report.

    `models`, `out` and `options` override the file's. A model that fails is named in the warnings.
    `items` is as in `write_report`.
    Returns `Results` or, with `dry_run=True`, what `--dry-run --json` prints.
    """
    spec, items = read_study(fspath(file)), options.pop("items", None)
    check_code_is_allowed(spec, options.get("include_path"))
    if models:
        names = models if isinstance(models, list | tuple) else [models]
        spec = replace(spec, models=[Entry(name, {}) for name in names])
    if not spec.models:
        raise InputError(f"{fspath(file)} names no model: pass one or more with -m.")
    spec = replace(spec, out=Path(out).expanduser() if out else spec.out)
    is_dry = options.pop("dry_run", False)
    results = run_study(spec, options, is_dry)
    if is_dry:
        return results
    if _is_trial(spec, options.get("limit")):
        results.general_warnings.append("The tables and the report keep the larger evaluations.")
    else:
        _publish(spec, results, items)
    return results


def run_study(spec: Study, overrides: jobs.RawOptions, is_dry: bool) -> Any:
    """Evaluate each model in a run of its own, and go on past those that fail.

    Returns `StudyResults` or, for a dry run, what `--dry-run --json` prints.
    """
    prepared, warnings = _load_tasks(spec, overrides)
    is_users_endpoint = overrides.get("endpoint") is not None
    outcomes: list[Any] = []
    failures, queue = [], []

    def note_failure(model: Any, error: Exception) -> None:
        name = fspath(model) if isinstance(model, str | PathLike) else "A model in memory"
        reason = error if isinstance(error, PagellaError) else f"{type(error).__name__}: {error}"
        failures.append((name, f"{name} failed, and has no scores here. {reason}"))
        warn([failures[-1][1]])  # at once, since the other models may take hours

    for model, tasks, options in prepared:
        try:
            queue.append((model, jobs.job_for_model(tasks, model, options, (), is_users_endpoint)))
        except PagellaError as error:
            note_failure(model, error)
    while queue:
        model, job = queue.pop(0)
        try:
            outcomes.append(dry_run(job, None, spec.out) if is_dry else job.run(None, spec.out))
        except OSError:
            raise  # a full disk would fail every model
        except Exception as error:
            note_failure(model, error)
        del job
        gc.collect()  # the next model needs this one's memory
    if not outcomes:
        raise PagellaError("No model could be evaluated: see the warnings above.")

    messages = [message for _, message in failures]
    if is_dry:
        tables = [str(spec.out / STUDY_TABLES / f"{table.name}.md") for table in spec.tables]
        return {"models": outcomes, "tables": tables, "failures": messages, "warnings": warnings}
    by_folder = {r.evaluation.folder: r for outcome in outcomes for r in outcome.results}
    results = StudyResults(in_step_order(list(by_folder.values())), [*warnings, *messages])
    results.failures = failures
    return results


def _load_tasks(
    spec: Study, overrides: jobs.RawOptions
) -> tuple[list[tuple[Any, list[LoadedTask], jobs.RawOptions]], list[str]]:
    """Return each model with its tasks and options, and warnings. Any mistake stops the study."""
    overrides = {name: value for name, value in overrides.items() if value is not None}
    if "scorer" in overrides:
        overrides["scorer"] = load_function(overrides["scorer"])  # its file runs once
    cache: dict[str, list[LoadedTask]] = {}
    prepared: list[tuple[Any, list[LoadedTask], jobs.RawOptions]] = []
    warnings = []
    for model in spec.models:
        tasks, entries = [], []
        for task in spec.tasks:
            merged = {**spec.options, **model.options, **task.options, **overrides}
            options, model_options = jobs.split_options(merged)
            entries.append((task, options))
        taken = {
            name for t, options in entries for name in jobs.taken_from_constraints(t.name, options)
        }
        for task, options in entries:
            if (key := repr([task.name, options, sorted(taken)])) not in cache:
                data, required = options.pop("data", None), task.options.keys() - overrides.keys()
                optional = {*options} - required
                cache[key], absent = jobs.load_tasks(task.name, data, options, optional, taken)
                warnings += absent
            tasks += cache[key]
        if isinstance(model.name, str | PathLike):
            ModelSettings.of("a model", model_options)  # only to refuse a mistake
        prepared.append((model.name, tasks, model_options))
    warnings += jobs.left_out_warnings([task for tasks in cache.values() for task in tasks])
    return prepared, list(dict.fromkeys(warnings))


def _is_trial(spec: Study, limit: int | None) -> bool:
    """Tell whether --limit cuts down a study whose report was written on more items."""
    if not (limit and (spec.out / STUDY_REPORT).exists()):
        return False
    runs = (open_run(path.parent) for path in spec.out.glob("*/run.json"))
    manifests = (evaluation.manifest for run in runs for evaluation in run.evaluations())
    # lm-eval's groups are limited subtask by subtask, and so have more items than the limit.
    sizes = (min(m.data.items, m.settings.get("limit") or inf) for m in manifests if m.finished)
    return any(size > limit for size in sizes)


def _publish(spec: Study, scored: StudyResults, items: bool | None) -> None:
    """Write the tables, and the report with its figures unless it shows these scores already."""
    for table in spec.tables:
        try:
            _write_table(table, scored.results, spec.out / STUDY_TABLES)
        except InputError:
            warning = f"The table {table.name} was not written: no score fits it."
            scored.general_warnings.append(warning)
    # The report is for sharing, and the reason for a failure may name a private path.
    brief = {m: f"{Path(name).name} failed, and has no scores here." for name, m in scored.failures}
    warnings = [brief.get(warning, warning) for warning in scored.general_warnings]
    signatures = [[result.signature, result.run.folder.name] for result in scored.results]
    checksum = digest(version("pagella"), signatures, warnings, items).encode()
    scored.report, stamp = spec.out / STUDY_REPORT, spec.out / ".shown"
    if not (scored.report.exists() and stamp.exists() and stamp.read_bytes() == checksum):
        shown, figures = Results(scored.results, warnings), spec.out / STUDY_FIGURES
        scored.notes = write_page(shown, scored.runs, scored.report, items, figures)
        write_whole(stamp, [checksum])


def _write_table(table: Table, results: Sequence[Result], folder: Path) -> None:
    names = {library.spec_of(name) or name for name in table.tasks}
    results = [
        result
        for result in results
        if result.scores
        and table.method in (None, result.method)
        and (not table.tasks or {result.task, *result.definition.groups} & names)
    ]
    scores = ScoreTable(without_paths(results, (), [result.run.folder for result in results])[0])
    cells = grid(scores, Layout(table.metric, table.mean, table.by, table.published, table.names))
    write_whole(folder / f"{table.name}.md", [as_markdown(cells).encode()])
    write_whole(folder / f"{table.name}.tex", [as_latex(cells, scores.results).encode()])
