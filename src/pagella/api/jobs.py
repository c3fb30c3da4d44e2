"""All that comes before a model is loaded: options checked, data read, answerers found."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from pagella import benchmarks
from pagella.api.leeway import Leeway
from pagella.api.results import Folder, Results
from pagella.api.scoring import assess
from pagella.audits import AUDITS
from pagella.benchmarks import Name, Resolved
from pagella.benchmarks.planning import plan_task, read_dataset
from pagella.benchmarks.taskfile import TaskFile
from pagella.core.cache import cache_folder, write_whole
from pagella.core.digests import digest
from pagella.core.errors import InapplicableError, InputError, MissingDataError, unknown
from pagella.core.plan import Dataset, Plan
from pagella.core.requests import Backend, Capabilities
from pagella.core.settings import flag
from pagella.data.sources import FRAMES, unpacked
from pagella.models.opening import open_model
from pagella.models.parser import Parser
from pagella.models.settings import ModelSettings
from pagella.store.runs import RUNS, create_run, known_as, run_folder
from pagella.task.run import check_verbs, evaluate
from pagella.task.settings import PromptSettings

Names = Name | Iterable[Name]
Options = Mapping[str, Any]
Found = list[tuple[Resolved, Dataset[Any]]]
_ANY_WRITER = Capabilities(frozenset({"score", "generate"}), vision=True)


@dataclass(frozen=True)
class Job:
    """Plans, and those who will answer them."""

    plans: Sequence[Plan]
    backends: Mapping[str, Backend]
    warnings: Sequence[str] = ()

    def run_folder(self, out: Folder | None, among: Path = RUNS) -> Path:
        """Where the model's evaluations go. Weights that have moved keep their run."""
        given = None if out is None else Path(out)
        for backend in self.backends.values():
            backend.identity.update(
                known_as(backend.identity, [given] if given else among.glob("*"))
            )
        return run_folder(self.backends["model"].identity, given, among)

    def carry_out(self, out: Folder | None, among: Path = RUNS) -> Results:
        run = create_run(self.backends["model"].identity, self.run_folder(out, among))
        try:
            for backend in self.backends.values():
                backend.recognise(run.folder, keep=True)
            evaluations = [evaluate(plan, self.backends, run) for plan in self.plans]
        finally:
            for backend in self.backends.values():
                backend.close()
        return Results(list(map(assess, evaluations)), self.warnings)


def job_for_tasks(names: Names, model: Any, data: Any, options: Options) -> Job:
    task_options, model_options = split_options(options)
    found, warnings = read_tasks(names, data, task_options)
    return job_for_model(found, model, model_options, warnings)


def job_for_model(
    found: Found, model: Any, options: Options, warnings: Sequence[str] = (), is_typed: bool = True
) -> Job:
    """`is_typed` says that any endpoint is the user's own choice, and not a study file's."""
    backend, plans = open_model(model, options, is_typed), []
    for each, dataset in found:
        settings = _with_chat_if_needed(each, backend)
        plan = plan_task(each.task, dataset, settings, backend.capabilities)
        plans.append(replace(plan, gives_room=not each.has_hard_limit))
    return open_auxiliary_models(plans, backend, options, warnings)


def _with_chat_if_needed(found: Resolved, model: Backend) -> Any:
    """A task's file may ask for plain text, which a chat API cannot go on from."""
    settings = found.settings
    is_plain = (
        isinstance(settings, PromptSettings) and settings.is_replied and settings.chat is False
    )
    if is_plain and "chat" not in found.typed and model.needs_a_chat():
        return settings.model_copy(update={"chat": True})
    return settings


def job_for_audit(kind: str, name: Name, model: Any, data: Any, options: Options) -> Job:
    audit = next((each for known, each in AUDITS.items() if known == kind.lower()), None)
    if audit is None:
        raise unknown("audit", kind, AUDITS)
    given, model_options = split_options(options)
    owned = {field for each in AUDITS.values() for field in each.settings.model_fields}
    for option in (n for n in given if n in owned - {"limit", "seed"} or not audit.takes(n)):
        if option not in audit.settings.model_fields.keys() - {"limit", "audit"}:
            raise InputError(f"{flag(option)} has no effect on the {kind} audit: leave it out.")
    own = audit.settings.of(kind, {n: value for n, value in given.items() if n in owned})
    task_options = {n: value for n, value in given.items() if n not in owned - {"limit", "seed"}}
    found = benchmarks.resolve(benchmarks.find_one(name), place_of(data), task_options)
    if not isinstance(found.settings, PromptSettings):
        raise InputError(f"There is no {kind} audit of {found.task.name}: it has no test set.")
    own = own.model_copy(update={"seed": found.settings.seed})
    dataset = audit.read(found.task, found.data, found.settings, own)
    backend = open_model(model, model_options)
    settings = _with_chat_if_needed(found, backend)
    plan = audit.plan(found.task, dataset, settings, own, backend.capabilities)
    return open_auxiliary_models(
        [replace(plan, gives_room=not found.has_hard_limit)], backend, options
    )


def split_options(options: Options) -> tuple[dict[str, Any], dict[str, Any]]:
    """Of those that were given, the task's, then the model's."""
    given = {name: value for name, value in options.items() if value is not None}
    model = {name: value for name, value in given.items() if name in ModelSettings.model_fields}
    return {name: value for name, value in given.items() if name not in model}, model


def place_of(data: Any) -> str | None:
    """What --data names. A data frame is saved first, and then read as any file is."""
    if data is None or isinstance(data, str | PathLike):
        return None if data is None else str(fspath(data))
    if not hasattr(data, "to_json"):
        raise InputError("data takes a path, an hf: address or a pandas data frame.")
    rows = data.to_json(orient="records", lines=True, date_format="iso", double_precision=15)
    path = cache_folder(FRAMES, digest(rows)[:16], "data-frame.jsonl")
    write_whole(path, [rows.encode()])
    return str(path)


def read_tasks(
    names: Names,
    data: Any,
    options: Options,
    leeway: Leeway | None = None,
    firm: Collection[str] = (),
) -> tuple[Found, list[str]]:
    """Each task's data. A group goes on without the tasks that have none, and names them.

    A study has one `leeway` for all its tasks, whose own options are `firm`.
    """
    named = [fspath(n) for n in ([names] if isinstance(names, str | PathLike) else names)]
    files, place = benchmarks.find(named), place_of(data)
    if len(files) > 1:
        is_one_file = place and (place.startswith("hf:") or unpacked(place).is_file())
        if is_one_file and not all(file.shown for file in files):
            raise InputError(
                f"{place} is one task's data: name one task, or pass a folder. "
                "In a study file, each task can have its own."
            )
        if "name" in options:
            raise InputError("--name names one task: run the others with a command of their own.")
    own = leeway or Leeway()
    trial = Leeway()  # a mistake in an option should not wait for a download
    for file in files:
        trial.fit(file.name, options, partial(benchmarks.resolve, file, place), firm)
    if not leeway:
        trial.warnings()
    found, absent = [], []
    for file in files:
        try:
            found.append(own.fit(file.name, options, partial(_read, file, place), firm))
        except MissingDataError as error:
            if len(files) == 1 or file.shown or file.name in map(str.lower, named):
                raise
            absent.append(f"{file.name} was not run. {error}")
    if not found:
        raise MissingDataError(f"None of the tasks has its data. {absent[0]}")
    return found, absent if leeway else [*absent, *own.warnings()]


def _read(file: TaskFile, place: str | None, options: Options) -> tuple[Resolved, Dataset[Any]]:
    found = benchmarks.resolve(file, place, options)
    dataset = read_dataset(found.task, found.data, found.settings)
    # Some options show only in the plan that they have no effect. Other faults wait for the model.
    try:
        plan_task(found.task, dataset, found.settings, _ANY_WRITER)
    except InputError as error:
        if (
            isinstance(error, InapplicableError) and error.option != "whole_word"
        ):  # a masked model's
            raise
    return found, dataset


def open_auxiliary_models(
    plans: Sequence[Plan], model: Backend, options: Options, warnings: Sequence[str] = ()
) -> Job:
    backends, helpers = {"model": model}, dict[str, str]()
    for plan in plans:
        settings, roles = plan.settings.model_dump(), {stage.role for stage in plan.stages}
        if "parser" in roles:
            backends["parser"] = Parser(settings["parser"])
        for role, option in {"judge": "judge", "reader": "reader_model"}.items():
            if role in roles and role in backends and settings[option] != helpers[role]:
                raise InputError(f"The tasks of one run share their {flag(option)}: name just one.")
            if role in roles and role not in backends:
                helpers[role] = settings[option]
                backends[role] = open_model(settings[option], {"device": options.get("device")})
        check_verbs(plan, backends)
    return Job(plans, backends, warnings)
