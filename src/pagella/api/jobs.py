"""All that comes before a model is loaded: options checked, data read, backends opened."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from pagella import benchmarks
from pagella.api.judging import Judges
from pagella.api.results import Folder, Results
from pagella.api.scoring import score_evaluation
from pagella.audits import AUDITS
from pagella.benchmarks import Name, Resolved
from pagella.benchmarks.lm_eval import library
from pagella.benchmarks.lm_eval.running import load_suites
from pagella.benchmarks.loading import LoadedTask, load_task
from pagella.benchmarks.taskfile import TaskFile
from pagella.core.declared import flag
from pagella.core.errors import InputError, MissingDataError, listing, unknown
from pagella.core.requests import Backend
from pagella.core.task import PROMPTED
from pagella.data.sources import data_location, unpack
from pagella.models.opening import open_model
from pagella.models.parser import Parser
from pagella.models.settings import ModelSettings
from pagella.scorers.user import load_function
from pagella.store.runs import RUNS, create_run, previous_names, run_folder
from pagella.task.plan import Plan
from pagella.task.run import check_verbs, evaluate

Names = Name | Iterable[Name]
RawOptions = Mapping[str, Any]  # options as the user gave them, not yet checked


@dataclass(frozen=True)
class Job:
    """The plan of each task, and the backends that will answer its requests, by their roles."""

    plans: Sequence[Plan]
    backends: Mapping[str, Backend]
    warnings: Sequence[str] = ()

    @property
    def all_backends(self) -> list[Backend]:
        judges = (backend for plan in self.plans for backend in plan.backends.values())
        return list({id(b): b for b in (*self.backends.values(), *judges)}.values())

    def run_folder(self, out: Folder | None, parent: Path = RUNS) -> Path:
        """Choose where the model's evaluations go. Weights that have moved keep their run."""
        folder = None if out is None else Path(out)
        for backend in self.all_backends:
            runs = [folder] if folder else parent.glob("*")
            backend.identity.update(previous_names(backend.identity, runs))
        return run_folder(self.backends["model"].identity, folder, parent)

    def run(self, out: Folder | None, parent: Path = RUNS) -> Results:
        """Ask the requests that the run has no record of, and score each task."""
        run = create_run(self.backends["model"].identity, self.run_folder(out, parent))
        try:
            for backend in self.all_backends:
                backend.recognise(run.folder, keep=True)
            evaluations = [evaluate(plan, self.backends, run) for plan in self.plans]
        finally:
            self.close()
        return Results(list(map(score_evaluation, evaluations)), self.warnings)

    def close(self) -> None:
        for backend in self.all_backends:
            backend.close()


def job_for_tasks(names: Names, model: Any, data: Any, options: RawOptions) -> Job:
    task_options, model_options = split_options(options)
    tasks, warnings = load_tasks(names, data, task_options)
    return job_for_model(tasks, model, model_options, [*warnings, *left_out_warnings(tasks)])


def job_for_model(
    tasks: Sequence[LoadedTask],
    model: Any,
    options: RawOptions,
    warnings: Sequence[str] = (),
    is_users_endpoint: bool = True,
) -> Job:
    """Open a model and plan its tasks. An endpoint that a file names does not get the main key."""
    return job_for_backend(tasks, open_model(model, options, is_users_endpoint), options, warnings)


def job_for_backend(
    tasks: Sequence[LoadedTask], backend: Backend, options: RawOptions, warnings: Sequence[str] = ()
) -> Job:
    judges = Judges(options)
    plans = [task.plan(backend, judges.backends_for(task)) for task in tasks]
    return Job(plans, open_auxiliary_models(plans, backend, options), warnings)


def job_for_audit(kind: str, name: Name, model: Any, data: Any, options: RawOptions) -> Job:
    if kind.lower() not in AUDITS:
        raise unknown("audit", kind, AUDITS)
    audit, (task_options, model_options) = AUDITS[kind.lower()], split_options(options)
    file = benchmarks.find_one(name)
    if file.kind not in PROMPTED:
        raise InputError(f"There is no {kind} audit of {file.name}: it has no test set.")
    resolved = benchmarks.resolve(file, data_location(data), task_options, kind.lower())
    resolved = replace(resolved, options=resolved.options.changed(audit=kind.lower()))
    loaded, backend = load_task(resolved, audit.read), open_model(model, model_options)
    audit_options = loaded.options_for(backend)
    plan = audit.plan(loaded.task, loaded.dataset, audit_options, backend.capabilities)
    return Job([loaded.finish(plan)], open_auxiliary_models([plan], backend, options))


def split_options(options: RawOptions) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split the options that are set into the task's and the model's."""
    options = {name: value for name, value in options.items() if value is not None}
    of_model = {name: options.pop(name) for name in ModelSettings.model_fields if name in options}
    return options, of_model


def load_tasks(
    tasks: Names,
    data: Any,
    options: RawOptions,
    optional: Collection[str] | None = None,
    taken: Collection[str] = (),
) -> tuple[list[LoadedTask], list[str]]:
    """Read each task's data. A group goes on without the tasks that have none, and names them.

    The `optional` options are left out where they do not apply. With several tasks, all options
    are optional by default. Those that other tasks have `taken` do not reach `constraints`.
    """
    names, options = _as_list(tasks), dict(options)
    folders = library.include_folders(options.pop("include_path", None))
    specs = [spec for spec in map(library.spec_of, names) if spec is not None]
    names = [name for name in names if library.spec_of(name) is None]
    files = benchmarks.find(names, folders) if names or not specs else []
    if optional is None and folders and not specs:
        raise InputError("--include-path is for tasks named as lm-eval:NAME: leave it out.")
    if optional is None and data is not None and not files:
        raise InputError("--data does not apply to lm-eval's tasks, whose files name their data.")
    if "name" in options and len(files) + len(specs) > 1:
        raise InputError("--name names one task: run the others with a command of their own.")
    loaded, warnings = list[LoadedTask](), list[str]()
    if files:
        may_leave_out = options.keys() if specs and optional is None else optional
        loaded, warnings = _load_files(files, names, data, options, may_leave_out, taken)
    if specs and data is not None:
        warnings.append("--data does not apply to lm-eval's tasks, and was left out there.")
    return [*loaded, *_load_suites(specs, folders, options, optional)], warnings


def _load_suites(
    specs: Sequence[str],
    folders: Sequence[Path],
    options: RawOptions,
    optional: Collection[str] | None,
) -> list[LoadedTask]:
    """Load lm-eval's tasks, once each however many groups hold them."""
    suites: dict[tuple[str, str], LoadedTask] = {}
    for spec in specs:
        for suite in load_suites(spec, folders, options):
            suites.setdefault((suite.task.name, suite.task.checksum), suite)
    for name in options.keys() - (options if optional is None else optional):
        if suites and all(name in suite.left_out for suite in suites.values()):
            raise InputError(next(iter(suites.values())).left_out[name])
    return list(suites.values())


def _load_files(
    files: Sequence[TaskFile],
    names: Sequence[str],
    data: Any,
    options: RawOptions,
    optional: Collection[str] | None,
    taken: Collection[str],
) -> tuple[list[LoadedTask], list[str]]:
    path = data_location(data)
    if len(files) > 1:
        is_one_file = path and (path.startswith("hf:") or unpack(path).is_file())
        if is_one_file and not all(file.typed_path for file in files):
            raise InputError(
                f"{path} is one task's data: name one task, or pass a folder. "
                "In a study file, each task can have its own."
            )
    if "scorer" in options:
        options = {**options, "scorer": load_function(options["scorer"])}  # its file runs once
    may_leave_out = options.keys() if optional is None and len(files) > 1 else optional or ()
    taken = {*taken, *taken_from_constraints(names, options)} & {*may_leave_out}
    resolved = [_resolve(file, path, options, may_leave_out, taken) for file in files]
    if optional is None:
        left_out_warnings(resolved)  # a mistake in an option should not wait for a download
    loaded, absent = [], []
    for file, task in zip(files, resolved, strict=True):
        try:
            loaded.append(load_task(task))
        except MissingDataError as error:
            if len(files) == 1 or file.typed_path or file.name in map(str.lower, names):
                raise
            absent.append(f"{file.name} was not run. {error}")
    if not loaded:
        raise MissingDataError(f"None of the tasks has its data. {absent[0]}")
    return loaded, absent


def taken_from_constraints(tasks: Names, options: RawOptions) -> set[str]:
    """Find the options that a written task takes, and that would mean otherwise in constraints."""
    if not (shared := options.keys() & {"samples", "judge"}):
        return set()
    options = {
        name: value for name, value in options.items() if name not in ("data", "include_path")
    }
    names = [name for name in _as_list(tasks) if library.spec_of(name) is None]
    files = (
        file for name in names for file in benchmarks.find([name]) if file.kind != "constraints"
    )
    left_out = (
        benchmarks.resolve(file, None, options, optional=options).left_out for file in files
    )
    return {name for names in left_out for name in shared - names.keys()}


def _resolve(
    file: TaskFile,
    path: str | None,
    options: RawOptions,
    optional: Collection[str],
    taken: Collection[str],
) -> Resolved:
    withheld = dict.fromkeys(taken if file.kind == "constraints" else (), "")
    options = {name: value for name, value in options.items() if name not in withheld}
    resolved = benchmarks.resolve(file, path, options, optional=optional)
    return replace(resolved, left_out={**resolved.left_out, **withheld})


def _as_list(tasks: Names) -> list[str]:
    return [fspath(name) for name in ([tasks] if isinstance(tasks, str | PathLike) else tasks)]


def left_out_warnings(tasks: Sequence[Resolved | LoadedTask]) -> list[str]:
    """Name the tasks that each option was left out of. One that applies to none is refused."""
    warnings = []
    for name in dict.fromkeys(name for task in tasks for name in task.left_out):
        ignoring = [task for task in tasks if name in task.left_out]
        taking = {t.task.name for t in tasks if name in t.typed and name not in t.left_out}
        if not taking:
            raise InputError(ignoring[0].left_out[name])
        # A study may ask one task in two ways, of which only one takes the option.
        labels = (
            t.task.name
            + (f" by {t.options.method or 'likelihood'}" if t.task.name in taking else "")
            for t in ignoring
        )
        names = listing(dict.fromkeys(labels), 50)
        warnings.append(f"{flag(name)} does not apply to {names}, and was left out there.")
    return warnings


def open_auxiliary_models(
    plans: Sequence[Plan], model: Backend, options: RawOptions
) -> dict[str, Backend]:
    """Return the model with any parser and reader that the plans need, by their roles."""
    backends, readers = {"model": model}, {plan.options.reader_model for plan in plans} - {None}
    if len(readers) > 1:
        raise InputError("The tasks of one run share their --reader-model: name just one.")
    for plan in plans:
        roles = {stage.role for stage in plan.stages}
        if "parser" in roles:
            backends["parser"] = Parser(plan.options.parser)
        if "reader" in roles and "reader" not in backends:
            reader = plan.options.reader_model
            backends["reader"] = open_model(reader, {"device": options.get("device")})
        check_verbs(plan, backends)
    return backends
