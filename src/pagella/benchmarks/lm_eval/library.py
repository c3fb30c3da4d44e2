"""Finding and loading lm-eval's tasks, and refusing those that must not run."""

import inspect
import json
import logging
import random
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from dataclasses import replace
from difflib import get_close_matches
from functools import cache, lru_cache, partial
from importlib.util import find_spec
from os import PathLike, fspath, walk
from pathlib import Path
from shlex import quote
from typing import Any

from pagella.core.digests import digest
from pagella.core.errors import InputError, PagellaError, require_extra
from pagella.data.data_sets import quiet_datasets
from pagella.data.hub import hub_error, hub_failures

PREFIX = "lm-eval:"
SEED = 1234  # lm-eval's, for examples and for NumPy
_NOT_CONFIGS = (".py", ".pyc", ".md", ".json", ".jsonl", ".csv", ".txt")
_DEFINITION = re.compile(rb"""(?m)^"?(?:task|group)"?: *["']?([\w.+-]+)""")
_FAR_INCLUDE = re.compile(rb"include: *(\.\./\S+/\S+)")

Config = Mapping[str, Any]


def spec_of(name: str) -> str | None:
    """Return what follows `lm-eval:`, or None for any other name of a task."""
    return name[len(PREFIX) :] if name.lower().replace("_", "-").startswith(PREFIX) else None


def is_file(spec: str) -> bool:
    return spec.lower().endswith((".yaml", ".yml"))


def include_folders(paths: Any) -> list[Path]:
    """Check the value of --include-path."""
    paths = [paths] if isinstance(paths, str | PathLike) else paths or ()
    folders = [Path(path).expanduser() for path in paths]
    for folder in (folder for folder in folders if not folder.is_dir()):
        raise InputError(f"{folder} is no folder: --include-path takes one with lm-eval's tasks.")
    return folders


def command_for(name: str, folders: Sequence[Path]) -> str | None:
    """Return the arguments of `pagella run` for a bare name or file that lm-eval would take."""
    is_known = is_file(name)
    if not is_known and find_spec("lm_eval") and (folders or _folders_naming(name)):
        is_known = _entry(name, _index_of(*folders)) is not None
    paths = "".join(f" --include-path {quote(fspath(folder))}" for folder in folders)
    return quote(PREFIX + name) + paths if is_known else None


def load(spec: str, folders: Sequence[Path]) -> tuple[str, Mapping[str, Any]]:
    """Load a task, group, tag or file with its data. Returns its name, and lm-eval's objects."""
    require_extra("lm-eval", "lm_eval", PREFIX + spec)
    with lm_eval_at_work():
        from lm_eval.tasks import TaskManager

        manager, index, name = TaskManager(include_defaults=False), _index_of(*folders), spec
        if is_file(spec):
            name, entry = _read_file(Path(spec).expanduser())
            index[name] = entry
        elif not _entry(spec, index):
            raise _unknown_error(spec, index, folders)
        configs = list(_configs(name, index, manager.task_index))
        for config in configs:  # before any of its code is imported
            _check_config(config, name)
        try:
            loaded = manager.load([name])
        except Exception as error:
            raise _loading_error(name, configs, error) from error
    for task in loaded["tasks"].values():  # a task in Python may say so only now
        flags = {"unsafe_code": "UNSAFE_CODE", "doc_to_image": "MULTIMODAL"}
        flagged = {key: getattr(task, flag, False) for key, flag in flags.items()}
        _check_config({"task": task.task_name, **flagged}, name)
    return name, loaded


@contextmanager
def lm_eval_at_work() -> Iterator[None]:
    """Seed and quieten lm-eval and its tasks' code, and leave the caller's state as it was."""
    import numpy as np
    from lm_eval import utils

    logger = logging.getLogger("lm_eval")
    with ExitStack() as stack:
        stack.callback(logger.setLevel, logger.level)
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        stack.callback(vars(utils.env).pop, "from_string", None)
        stack.enter_context(redirect_stdout(sys.stderr))  # which --json needs for itself
        stack.enter_context(quiet_datasets())
        logger.setLevel(logging.CRITICAL)
        random.seed(0)  # some tasks shuffle their choices
        np.random.seed(SEED)
        # lm-eval compiles a template again for every row, which is most of the time that it takes.
        utils.env.from_string = lru_cache(utils.env.from_string)
        yield


def code_checksum(tasks: Iterable[Any]) -> str:
    """Sign the whole files of the tasks' functions and classes, since those call their helpers."""
    named = set()

    def note(part: Any) -> None:
        part = inspect.unwrap(part.func if isinstance(part, partial) else part)
        if inspect.isfunction(part) or inspect.isclass(part):
            with suppress(TypeError, OSError):  # it has no file
                source = Path(inspect.getfile(part)).read_text("utf-8", "replace")
                named.add((part.__qualname__, source))

    for task in tasks:
        own_class = None if type(task).__module__ == "lm_eval.api.task" else type(task)
        json.dumps([own_class, task.config.to_dict(keep_callable=True)], default=note)
    return digest(sorted(named))[:8] if named else ""


def failure(what: str, error: Exception, remedy: str = "check the task's files") -> InputError:
    """Explain in one sentence an error of lm-eval or of a task's code."""
    if isinstance(error, ModuleNotFoundError) and error.name:
        return InputError(f"{what}, since it needs {error.name.partition('.')[0]}: install that.")
    reason = " ".join(str(error).split())[:300].rstrip(".")
    return InputError(f"{what} ({type(error).__name__}: {reason}): {remedy}.")


def _read_file(path: Path) -> tuple[str, Any]:
    """Return the name that a file defines, and its entry in an index. None of its code is run."""
    from lm_eval.tasks.manager import TaskIndex, load_yaml

    if not path.is_file():
        raise InputError(f"{path} does not exist: check the path.")
    index: dict[str, Any] = {}
    try:
        TaskIndex.process_cfg(load_yaml(path, resolve_func=False), path.resolve(), index)
    except Exception as error:
        raise failure(f"{path} is no task or group of lm-eval", error, "correct it") from error
    name = next(iter(index))
    return str(name), index[name]


def _index_of(*folders: Path) -> dict[str, Any]:
    from lm_eval.tasks import TaskManager

    return dict(TaskManager(include_path=list(folders), include_defaults=False).task_index)


def _entry(name: str, index: Mapping[str, Any]) -> Any:
    """Look a name up in the user's index, and then among the installed tasks.

    lm-eval would parse all its 14,000 files for that. Here only the folders that spell the name
    are parsed.
    """
    if name in index:
        return index[name]
    indexes = map(_installed_index, _folders_naming(name))
    entries = [installed[name] for installed in indexes if name in installed]
    if entries and not entries[0].yaml_path:  # a tag, which may span folders
        return replace(entries[0], tags={task for entry in entries for task in entry.tags})
    return next(iter(entries), None)


_installed_index = cache(_index_of)


def _folders_naming(name: str) -> list[Path]:
    spelt = re.escape(name.encode(errors="replace"))
    as_value = re.compile(rb"%b(?<=[\s\"'\[,]%b)[\"']?[ \t\r]*[,\]#\n]" % (spelt, spelt))
    return [folder for folder, text in _installed_texts().items() if as_value.search(text)]


@cache
def _installed_texts() -> dict[Path, bytes]:
    """Join the configuration files of each of lm-eval's folders, without importing it."""
    package = find_spec("lm_eval")
    assert package and package.origin
    texts = {}
    for folder in sorted(Path(package.origin).with_name("tasks").glob("*/"), key=lambda p: f"{p}/"):
        names = ((parent, name) for parent, _, files in walk(folder) for name in files)
        files = (Path(parent, name) for parent, name in names if not name.endswith(_NOT_CONFIGS))
        texts[folder] = b"".join(map(_with_includes, files))
    return texts


def _with_includes(file: Path) -> bytes:
    """Read a file with any that it includes from another folder, whose tags it inherits."""
    text = file.read_bytes() + b"\n"
    included = (file.parent / name.decode() for name in _FAR_INCLUDE.findall(text))
    return text + b"".join(path.read_bytes() + b"\n" for path in included if path.is_file())


def _configs(name: str, index: Mapping[str, Any], needed: dict[str, Any]) -> Iterator[Config]:
    """Yield the configuration of all that a name stands for, and add its entries to `needed`."""

    def members(config: Config) -> Iterator[Config]:
        yield config
        for member in config["task"] if isinstance(config.get("task"), list) else ():
            inline = member if isinstance(member, dict) else None
            named = str(inline.get("group") or inline.get("task") if inline else member)
            if _entry(named, index):
                yield from _configs(named, index, needed)
            elif not inline:
                raise InputError(
                    f"The group {name} holds {named}, which lm-eval does not have: "
                    "pass the folder of its file with --include-path."
                )
            yield from members(inline) if inline else ()

    if name not in needed:
        entry = needed[name] = _entry(name, index)
        if entry.yaml_path:
            yield from members(entry.cfg)
        else:
            yield from members({"task": sorted(entry.tags)})


def _check_config(config: Config, asked: str) -> None:
    task = config["task"] if isinstance(config.get("task"), str) else asked
    name = task if task == asked else f"{task}, in {asked},"
    if config.get("unsafe_code"):
        raise InputError(f"{name} executes the code that a model writes, which Pagella never does.")
    if config.get("doc_to_image") or config.get("doc_to_audio"):
        raise InputError(
            f"{name} has pictures or sound, and Pagella takes only text from lm-eval: "
            "run it with lm-eval, and use pagella import."
        )
    listed = config.get("metric_list")
    for entry in listed if isinstance(listed, list) and "class" not in config else ():
        if problem := isinstance(entry, dict) and _metric_problem(entry, config):
            raise InputError(f"{name} has the metric {entry['metric']}, {problem}.")


def _metric_problem(entry: Config, config: Config) -> str | None:
    """lm-eval would only log these, and fail once the model has done all its work."""
    from lm_eval.api import registry

    def is_name(value: object) -> bool:
        return isinstance(value, str) and not Path(value).is_absolute()  # as !function is here

    metric, aggregation = entry.get("metric"), entry.get("aggregation")
    if not isinstance(metric, str) or not is_name(metric):
        return None
    is_written = config.get("output_type", "generate_until") == "generate_until"
    is_evaluates = is_written and entry.get("hf_evaluate") is True  # or else it is never called
    if not config.get("process_results") and not registry.get_metric(metric, is_evaluates):
        return "which neither lm-eval nor the evaluate library has: check its name and the network"
    if aggregation is None and not registry.get_metric_aggregation(metric):
        return "which needs an aggregation: add one, such as mean"
    if is_name(aggregation) and not registry.get_aggregation(aggregation):
        return f"whose aggregation {aggregation} lm-eval does not have: check its name"
    return None


def _unknown_error(name: str, index: Mapping[str, Any], folders: Sequence[Path]) -> InputError:
    if not name:
        return InputError(f"Name a task after {PREFIX}, as in {PREFIX}hellaswag.")
    for path in (path for folder in folders for path in sorted(folder.rglob("*.yaml"))):
        if path.is_file() and name.encode(errors="replace") in _DEFINITION.findall(
            path.read_bytes()
        ):
            _read_file(path)  # lm-eval passes over a faulty file in silence
    installed = (
        n.decode() for text in _installed_texts().values() for n in _DEFINITION.findall(text)
    )
    nearest = get_close_matches(name, [*map(str, index), *installed], n=1, cutoff=0.8)
    remedy = f"did you mean {PREFIX}{nearest[0]}? If not, pass" if nearest else "pass"
    return InputError(
        f"lm-eval has no task, group or tag called {name!r}: "
        f"{remedy} the folder of its file with --include-path."
    )


def _loading_error(name: str, configs: Sequence[Config], error: Exception) -> PagellaError:
    paths = [str(config["dataset_path"]) for config in configs if config.get("dataset_path")]
    path = next((path for path in paths if path in str(error)), None)
    if "Dataset scripts" in str(error):
        return InputError(
            f"The data of {name} is built by a script, which datasets no longer runs: "
            "copy the task's file, and give it a dataset_path that holds data files."
        )
    if path and "/" in path and not Path(path).exists() and isinstance(error, hub_failures()):
        what = f"{path}, the data of {name}"
        if isinstance(error, FileNotFoundError) and "gated" not in str(error):
            return InputError(f"Neither the Hub nor this folder has {what}: check its name.")
        return hub_error(what, error)
    if isinstance(error, FileNotFoundError):
        return failure(f"A file of {name} is missing", error, "paths start from the working folder")
    return failure(f"lm-eval cannot load {name}", error)
