"""The bundled tasks, in a folder for each benchmark, and finding a task by name or by path."""

import re
import tomllib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from os import PathLike, fspath
from pathlib import Path
from typing import Any, get_args

from pagella.benchmarks.conversations.mt_bench import read_mt_bench
from pagella.benchmarks.evalita.readers import EVALITA_READERS
from pagella.benchmarks.invalsi.questions import EXAM_READERS
from pagella.benchmarks.lm_eval import library
from pagella.benchmarks.maths.mmlu_prox import read_mmlu_prox
from pagella.benchmarks.maths.polymath import read_polymath
from pagella.benchmarks.preparing import PREPARING_READERS
from pagella.benchmarks.taskfile import TaskFile
from pagella.core.declared import flag, no_effect
from pagella.core.errors import InputError, listing, unknown
from pagella.core.options import Options
from pagella.core.task import KindName, Task
from pagella.scorers.user import UserFunction
from pagella.task.layout import Reader
from pagella.task.read import Data

FOLDER = Path(__file__).parent
# Model-written and model-labelled: scores on them are not comparable with any benchmark's.
SAMPLES = {
    "exam": FOLDER / "own/exam.csv",
    "classify": FOLDER / "own/classify.csv",
    "instructions": FOLDER / "own/instructions.jsonl",
    "constraints": FOLDER / "constraints/sample.conllu",
}
# What a task file can name as its `prepare`.
READERS = {
    "": Reader(),
    "mt-bench": Reader(read_mt_bench),
    "mmlu-prox": Reader(read_mmlu_prox),
    "polymath": Reader(read_polymath),
    **EXAM_READERS,
    **EVALITA_READERS,
    **PREPARING_READERS,
}
_COMMANDS = {"run": "outside an audit", "score": "on outputs made elsewhere", "seal": "on sealing"}
_DESCRIPTIVE_KEYS = ("title", "groups", "area", "citation", "licence", "published", "wordings")

Name = str | PathLike[str]


@dataclass(frozen=True)
class Resolved:
    """A task with its options, and where its data is."""

    task: Task
    options: Options
    data: Data
    typed: frozenset[str]  # the options that came from the user, and not from the task's file
    left_out: Mapping[str, str]  # those that do not apply to it, and why
    function: UserFunction | None  # of --scorer
    has_default_metrics: bool


@cache
def bundled() -> dict[str, TaskFile]:
    """Read the bundled tasks, sorted by kind, and in each with those for users' data last."""
    paths = (path for path in FOLDER.glob("*/*.toml") if path.parent.name != "studies")
    files = [TaskFile.read(path) for path in sorted(paths, key=lambda p: p.name)]
    kinds = get_args(KindName)
    files.sort(key=lambda file: (kinds.index(file.kind), file.path.parent.name == "own"))
    return {file.name: file for file in files}


@cache
def groups() -> dict[str, list[str]]:
    members: dict[str, list[str]] = {}
    for name, file in bundled().items():
        for group in file.keys.get("groups", ()):
            members.setdefault(group, []).append(name)
    return members


def find(names: Iterable[Name], include_path: Sequence[Path] = ()) -> list[TaskFile]:
    """Return the task files that these tasks, groups and paths stand for, once each."""
    files: list[TaskFile] = []
    for name in (fspath(name) for name in names):
        if name.lower().endswith(".toml"):
            files.append(TaskFile.read(Path(name).expanduser(), typed_path=name))
        elif name.lower() in bundled() or name.lower() in groups():
            files += [bundled()[task] for task in groups().get(name.lower(), [name.lower()])]
        elif library.spec_of(name) is not None:
            raise InputError(f"{name} is marked by lm-eval, so only run, study and fetch take it.")
        elif Path(name).is_file() and not library.is_file(name):
            raise InputError(f"{name} is no task file: if it is data, pass it with --data.")
        elif (Path(name) / "config.json").is_file():
            raise InputError(f"{name} is a model, not a task: give each model a -m of its own.")
        elif command := _command_for_lm_eval(name):
            raise InputError(
                f"{name} is lm-eval's name. To ask the same as its defaults do, "
                f"use: pagella run {command}"
            )
        elif command := library.command_for(name, include_path):
            ours = f"{name.lower()}-it"
            hint = f", and {ours} is Pagella's" if ours in bundled() else ""
            raise InputError(
                f"{name} is lm-eval's{hint}. For lm-eval's, use: pagella run {command}"
            )
        else:
            raise unknown("task", name, [*bundled(), *groups()])
    if not files:
        raise InputError("Name at least one task: pagella tasks lists them.")
    return list({file.path.resolve(): file for file in files}.values())


def find_one(name: Name) -> TaskFile:
    files = find([name])
    if len(files) > 1:
        tasks = listing(file.name for file in files)
        raise InputError(f"{fspath(name)} is a group: name one of its tasks, {tasks}.")
    return files[0]


def resolve(
    file: TaskFile,
    data: str | None,
    given: Mapping[str, Any],
    command: str = "run",
    optional: Collection[str] = (),
) -> Resolved:
    """Apply the options to a task file, without reading any data. `name` renames the task."""
    typed = {name: value for name, value in given.items() if name != "name" and value is not None}
    for name in typed.keys() & Options.declarations.keys():
        if not Options.applies(name, command):
            reason = _COMMANDS.get(command, f"on the {command} audit")
            raise InputError(no_effect(reason).format(flag=flag(name)))
    if typed.get("thinking") and file.keys.get("chat") is False:  # a model thinks only in a chat
        typed = {"chat": True} | typed
    function = typed["scorer"] if isinstance(typed.get("scorer"), UserFunction) else None
    if function:
        typed["scorer"] = function.name
    task, options, left_out = file.resolve(typed, optional)
    if (reader := READERS.get(task.prepare)) is None:
        file.refuse("prepare", f"choose from {listing(filter(None, READERS), 30)}")
    if reader.exam and task.kind != "choice":
        file.refuse("prepare", f'{task.prepare} reads an exam, so set kind = "choice"')
    if file.typed_path:
        task = task.changed(published=_drop_inherited_figures(file, task))
    if given.get("name") is not None:
        task = task.changed(name=check_name(given["name"], file.name))
    original = bundled().get(task.name)
    if original is None or _scoring_keys(original) != _scoring_keys(file):
        task = task.changed(checksum=task.fingerprint[:8])
    bundled_files = {
        name: [*other.keys.get("files", ()), other.keys.get("texts_file", "")]
        for name, other in bundled().items()
        if not file.typed_path
    }
    task_data = Data(data, file.path.parent, reader, bundled_files, optional=optional)
    function = function if options.scorer else None
    no_metrics = not file.keys.keys() & {"metrics", "scorer", "written", "presets"}
    return Resolved(task, options, task_data, frozenset(typed), left_out, function, no_metrics)


def named_by_lm_eval(name: str) -> str | None:
    """Name the bundled task that one of lm-eval's is, or is a prompt or a subset of."""
    return (_command_for_lm_eval(name) or "").partition(" ")[0] or None


def _command_for_lm_eval(name: str) -> str | None:
    """Return the arguments of `pagella run` that ask the same as a task of lm-eval."""
    commands = tomllib.loads((FOLDER / "lm-eval.toml").read_text("utf-8"))
    matches = ((re.fullmatch(pattern, name.lower()), commands[pattern]) for pattern in commands)
    return next((match.expand(command) for match, command in matches if match), None)


def _scoring_keys(file: TaskFile) -> dict[str, Any]:
    return {key: value for key, value in file.keys.items() if key not in _DESCRIPTIVE_KEYS}


def _drop_inherited_figures(file: TaskFile, task: Task) -> tuple[Any, ...]:
    """Drop the published figures that a changed copy of a bundled task has inherited."""
    others = [other for other in bundled().values() if _scoring_keys(other) != _scoring_keys(file)]
    inherited = [table["rows"] for other in others for table in other.keys.get("published", ())]
    return tuple(
        table
        for table in task.published
        if {name: list(row) for name, row in table.rows.items()} not in inherited
    )


def check_name(name: object, present: str = "") -> str:
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]{0,59}", name):
        raise InputError("--name takes up to 60 letters, digits, dots and hyphens, as verifica-3b.")
    if name.lower() in {*bundled(), *groups()} - {present}:
        raise InputError(f"{name} is a bundled task or group: choose another --name.")
    return name
