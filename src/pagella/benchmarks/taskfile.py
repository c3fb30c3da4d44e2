"""Read a task file, and combine it with the user's options into a task and its options."""

import re
import tomllib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NoReturn, get_args

from pydantic import ValidationError

from pagella.benchmarks.validate import find_problems
from pagella.core import limits
from pagella.core.declared import flag, no_effect
from pagella.core.errors import InputError, unknown
from pagella.core.options import KIND_DEFAULTS, WRITTEN, Options
from pagella.core.task import PROMPTED, KindName, Task, TaskPrompt
from pagella.data.tables.rows import to_cell
from pagella.data.text import read_text
from pagella.models.settings import ModelSettings
from pagella.scorers import default_metrics, named_scorer
from pagella.task.rewording import reword_task, with_choices_listed

_OVERLAYS = ("written", "presets")
_RESERVED = {"name", "own_file", "checksum", "number"}
# People pass task files around, so one never chooses what is loaded or contacted.
_MODEL_OPTIONS = {*ModelSettings.model_fields, "model", "parser", "reader_model", "against"}
_MODEL_OPTIONS |= {name for name in Options.declarations if name.startswith("judge")}
_NO_MODEL_OPTION = "a task file sets no option of a model, so give it on the command line"
_KEY_FOR_OPTION = {"template": "prompts", "label": "prompts", "shots_from": "examples"}
_WRITING_OPTIONS = {"cue", "thinking"}
_WRITING_OPTIONS |= {name for name, o in Options.declarations.items() if WRITTEN in o.requires}
_LM_EVAL_DEFAULTS = {"verbatim": True, "ties": "first"}
_KEY = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_DEEP_KEY = re.compile(rf"(?:^|[\[{{,])(?:{_KEY}\.){{{limits.NESTING}}}", re.MULTILINE)


def read_toml(path: Path) -> dict[str, Any]:
    """Parse a user's TOML file, within the limits on size and nesting."""
    if path.is_file():
        limits.enforce(path, path.stat().st_size, limits.TASK_FILE_BYTES, "bytes")
    if _DEEP_KEY.search(text := read_text(path)):  # tomllib is quadratic in a key's parts
        raise limits.exceeded(path, limits.NESTING, "levels of nesting")
    try:
        keys = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}. Correct that line.") from None
    except RecursionError:
        raise limits.exceeded(path, limits.NESTING, "levels of nesting") from None
    to_cell(keys, path)  # which enforces the limit on nesting
    return keys


@dataclass(frozen=True)
class TaskFile:
    name: str
    path: Path
    keys: Mapping[str, Any]
    typed_path: str = ""  # as the user named it; empty for a bundled one

    @classmethod
    def read(cls, path: Path, typed_path: str = "") -> "TaskFile":
        # A bundled file needs none of the care that a user's does, and is read on every start.
        keys = read_toml(path) if typed_path else tomllib.loads(path.read_text("utf-8"))
        return cls(path.stem, path, keys, typed_path)

    @property
    def kind(self) -> KindName:
        kind = self.keys.get("kind")
        if kind not in get_args(KindName):
            self.refuse("kind", 'it must be "choice", "label", "text" or "corpus"')
        return kind  # type: ignore[return-value]

    def without(self, names: Collection[str]) -> "TaskFile":
        """Copy the file without these keys, at its top and under [written]."""
        keys = _omit(self.keys, names)
        if isinstance(keys.get("written"), dict):
            keys["written"] = _omit(keys["written"], names)
        return replace(self, keys=keys)

    def refuse(self, key: str, problem: str) -> NoReturn:
        raise InputError(f"In {self.typed_path or self.name}, at {key}: {problem}.")

    def resolve(
        self, typed: Mapping[str, Any], optional: Collection[str] = ()
    ) -> tuple[Task, Options, dict[str, str]]:
        """Apply the typed options over the file's own, leaving open only what the model decides.

        An option that does not apply is refused or, if it is `optional`, returned with the reason.
        """
        keys = self._merge_overlays(typed)
        defaults, task = self._read_options(keys, typed), self._read_task(keys, typed)
        options = Options.of(self.name, {**KIND_DEFAULTS[self.kind], **defaults, **typed})
        for name, reason in self._find_inapplicable(task, options, typed, defaults):
            if name not in optional or name not in typed:
                raise InputError(reason)
            # The others are checked again, since they may have needed this one.
            task, options, left_out = self.resolve(_omit(typed, [name]), optional)
            return task, options, {name: reason, **left_out}
        if self.kind not in PROMPTED:
            return task, options, {}
        if (scorer := named_scorer(task)) and scorer.needs_reply and not options.is_written:
            self.refuse("scorer", "it reads a written reply, so move it under [written]")
        prompts, metrics = _select_prompts(task, options), _select_metrics(task, options)
        task = task.changed(prompts=prompts, metrics=metrics)
        task = reword_task(task, options.template, options.label)
        if self.kind == "choice" and options.is_replied:
            task = with_choices_listed(task, options.system)
        return task, options, {}

    def _merge_overlays(self, typed: Mapping[str, Any]) -> dict[str, Any]:
        """Return the file's keys, with those of [written] and of the preset where they apply."""
        keys = _omit(self.keys, _OVERLAYS)
        written, presets = (self.keys.get(name, {}) for name in _OVERLAYS)
        if not isinstance(written, dict):
            self.refuse("written", "it must be a table of keys, as [written]")
        if not isinstance(presets, dict) or not all(isinstance(p, dict) for p in presets.values()):
            self.refuse("presets", "it must hold a table for each, as [presets.NAME]")
        name = {**keys, **typed}.get("preset")
        preset = presets.get(str(name), {})
        method = {**keys, **preset, **typed}.get("method")
        if method != preset.get("method", method):
            raise InputError(f"--preset {name} goes with --method {preset['method']} only.")
        return {**keys, **(written if method == "written" else {}), **preset}

    def _read_options(self, keys: Mapping[str, Any], typed: Mapping[str, Any]) -> dict[str, Any]:
        """Return the options that the file sets, less those of writing where nothing is written."""
        options = _omit(keys, Task.model_fields)
        valid = [name for name in Options.declarations if Options.applies(name, "run", self.kind)]
        valid.remove("include_path")
        for name, value in options.items():
            if name not in valid or name in (*_MODEL_OPTIONS, *_KEY_FOR_OPTION):
                self._refuse_key(name, [*Task.model_fields, *valid, *_OVERLAYS])
            try:
                Options.of(self.name, {name: value})
            except InputError as error:
                self.refuse(name, "it" + str(error).removeprefix(flag(name)).removesuffix("."))
        if self.kind in ("choice", "label") and {**options, **typed}.get("method") != "written":
            return _omit(options, _WRITING_OPTIONS)
        if "samples" in typed and not options.get("temperature", True):
            del options["temperature"]  # a greedy default cannot give several replies
        return options

    def _find_inapplicable(
        self, task: Task, options: Options, typed: Collection[str], defaults: Collection[str]
    ) -> Iterator[tuple[str, str]]:
        presets = self.keys.get("presets", {})
        if options.preset and not presets:
            yield "preset", f"--preset does not apply to {self.name}: leave it out."
        elif options.preset and options.preset not in presets:
            yield "preset", str(unknown(f"preset of {self.name}", options.preset, presets))
        for name in ("template", "cue"):
            if options.preset in presets and name in typed:
                yield name, no_effect(f"with --preset {options.preset}").format(flag=flag(name))
        yield from options.inapplicable(task, {*typed, *defaults})

    def _read_task(self, keys: Mapping[str, Any], typed: Mapping[str, Any]) -> Task:
        keys = {name: value for name, value in keys.items() if name in Task.model_fields}
        for name in keys.keys() & _RESERVED:
            self.refuse(name, "a task takes its name from its file, or from --name")
        keys = {**_LM_EVAL_DEFAULTS, **keys} if keys.get("rules") else keys
        try:
            task = Task(**keys, name=self.name, own_file=self.typed_path)
        except ValidationError as error:
            self._refuse_value(error)
        for key, problem in find_problems(task, has_user_scorer="scorer" in typed):
            self.refuse(key, problem)
        return task

    def _refuse_key(self, key: str, valid: Sequence[str]) -> NoReturn:
        name = key.rpartition(".")[2]
        if key in _MODEL_OPTIONS:
            self.refuse(key, _NO_MODEL_OPTION)
        if key in _KEY_FOR_OPTION:
            self.refuse(key, f"a task file has {_KEY_FOR_OPTION[key]} for that")
        if name != key and name in {*Task.model_fields, *Options.model_fields}:
            self.refuse(key, f"{name} is a key of the whole task, so move it above the first table")
        nearest = get_close_matches(name, {*valid} - _RESERVED, n=1)
        remedy = f"did you mean {nearest[0]}? If not, remove it" if nearest else "remove it"
        self.refuse(key, f"a {self.kind} task has no such key; {remedy}")

    def _refuse_value(self, error: ValidationError) -> NoReturn:
        # A misspelt key is named first, since it also makes the right one missing.
        problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        key = ""
        for step in problem["loc"]:
            if isinstance(step, int):
                key += f"[{step + 1}]"
            elif "[" not in step and step not in ("str", "Part"):  # the types of a union
                key += f".{step}" if key else step
        if problem["type"] == "extra_forbidden":
            tables = Task.model_json_schema()["$defs"].values()
            self._refuse_key(key, [name for table in tables for name in table["properties"]])
        reason = problem["msg"].replace("Input", "it", 1).replace("a valid tuple", "a list")
        self.refuse(key, "it is missing, so add it" if problem["type"] == "missing" else reason)


def _omit(keys: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    return {name: value for name, value in keys.items() if name not in names}


def _select_prompts(task: Task, options: Options) -> tuple[TaskPrompt, ...]:
    """Apply --prompt, and number the prompts if the file has several."""
    count = len(task.prompts)
    if wrong := [number for number in options.prompt if not 1 <= number <= count]:
        raise InputError(f"{task.name} has no prompt {wrong[0]}: give --prompt from 1 to {count}.")
    if count == 1:
        return task.prompts
    numbers = sorted({*options.prompt}) or range(1, count + 1)
    return tuple(task.prompts[n - 1].model_copy(update={"number": n}) for n in numbers)


def _select_metrics(task: Task, options: Options) -> tuple[str, ...]:
    """Keep the task's metrics that the method can give."""
    metrics = task.metrics or default_metrics(task)
    if options.is_replied:
        plain = (metric.removesuffix("_norm").removesuffix("_calibrated") for metric in metrics)
        metrics = tuple(dict.fromkeys(plain))
    if options.is_written:
        return metrics
    return tuple(name for name in metrics if name != "accuracy_paper_matcher") or ("accuracy",)
