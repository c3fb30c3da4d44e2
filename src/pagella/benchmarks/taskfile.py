"""Reading a task file, and resolving it with the user's options into a task and its settings."""

import re
import tomllib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NoReturn, get_args

from pydantic import ValidationError

from pagella.benchmarks.planning import ALL_SETTINGS
from pagella.benchmarks.validate import problems
from pagella.core import limits
from pagella.core.errors import InapplicableError, InputError, unknown
from pagella.core.settings import DecodingSettings, TaskSettings, flag
from pagella.core.task import (
    EXAM_READERS,
    KindName,
    Part,
    Published,
    Submission,
    Subsets,
    Task,
    TaskPrompt,
    Wording,
)
from pagella.data.text import read_text
from pagella.models.settings import ModelSettings
from pagella.scorers import default_metrics, named_scorer
from pagella.task.rewording import with_choices_listed, worded
from pagella.task.settings import PromptSettings

_OVERLAYS = ("written", "presets")
_NOT_KEYS = ("name", "own_file", "checksum", "number")
# People pass task files around, so one never chooses what is loaded or contacted.
_OF_MODELS = {*ModelSettings.model_fields, "model", "judge", "parser", "reader_model"}
_SPELT_OTHERWISE = {"template": "prompts", "label": "prompts", "shots_from": "examples"}
_FOR_WRITING = {*DecodingSettings.model_fields, "min_tokens", "cue", "thinking", "ask_again"}
_LM_EVALS = {"verbatim": True, "ties": "first"}
_KEY = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_DEEP_KEY = re.compile(rf"(?:^|[\[{{,])(?:{_KEY}\.){{{limits.NESTING}}}", re.MULTILINE)


def read_toml(path: Path) -> dict[str, Any]:
    if path.is_file():
        limits.enforce(path, path.stat().st_size, limits.TASK_FILE_BYTES, "bytes")
    if _DEEP_KEY.search(text := read_text(path)):  # tomllib takes the square of its parts
        raise limits.exceeded(path, limits.NESTING, "levels of nesting")
    try:
        keys = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    except RecursionError:
        raise limits.exceeded(path, limits.NESTING, "levels of nesting") from None
    limits.enforce(path, _depth(keys), limits.NESTING, "levels of nesting")
    return keys


def _depth(value: object) -> int:
    depth, level = 0, [value]
    while level := [each for each in level if isinstance(each, dict | list)]:
        inside = (each.values() if isinstance(each, dict) else each for each in level)
        depth, level = depth + 1, [part for parts in inside for part in parts]
    return depth


@dataclass(frozen=True)
class TaskFile:
    name: str
    path: Path
    keys: Mapping[str, Any]
    shown: str = ""  # as the user named it; empty for a bundled one

    @classmethod
    def read(cls, path: Path, shown: str = "") -> "TaskFile":
        # A bundled file needs none of the care that a user's does, and is read on every start.
        keys = read_toml(path) if shown else tomllib.loads(path.read_text("utf-8"))
        return cls(path.stem, path, keys, shown)

    @property
    def kind(self) -> KindName:
        kind = self.keys.get("kind")
        if kind not in get_args(KindName):
            self.refuse("kind", 'it must be "choice", "label" or "text"')
        return kind  # type: ignore[return-value]

    def without(self, names: Collection[str]) -> "TaskFile":
        def kept(keys: Mapping[str, Any]) -> dict[str, Any]:
            return {key: value for key, value in keys.items() if key not in names}

        written = self.keys.get("written")
        inner = {"written": kept(written)} if isinstance(written, dict) else {}
        return replace(self, keys=kept(self.keys) | inner)

    def refuse(self, key: str, problem: str) -> NoReturn:
        raise InputError(f"In {self.shown or self.name}, at {key}: {problem}.")

    def resolve(self, options: Mapping[str, Any]) -> tuple[Task, TaskSettings]:
        """With the file's options as defaults, and no choice left open but the model's."""
        given = {name: value for name, value in options.items() if value is not None}
        keys = self._overlaid(given)
        kind = ALL_SETTINGS[self.kind]
        own = {name: value for name, value in keys.items() if name not in Task.model_fields}
        for name in own.keys() - kind.model_fields.keys() | own.keys() & {
            *_OF_MODELS,
            *_SPELT_OTHERWISE,
        }:
            self._refuse_key(name, [*Task.model_fields, *kind.model_fields, *_OVERLAYS])
        try:
            kind.of(self.name, own)
        except InputError as error:
            name = next(name for name in own if str(error).startswith(flag(name) + " "))
            self.refuse(name, "it" + str(error).removeprefix(flag(name)).removesuffix("."))
        if self.kind in ("choice", "label") and (own | given).get("method") != "written":
            own = {name: value for name, value in own.items() if name not in _FOR_WRITING}
        settings = kind.of(self.name, own | given)
        task = self._task(
            {
                name: value
                for name, value in keys.items()
                if name not in own and name in Task.model_fields
            }
        )
        if not isinstance(settings, PromptSettings):
            return task, settings
        if task.prepare not in EXAM_READERS and getattr(settings, "choices", "") == "text":
            settings.refuse(["choices"], f"on {task.where}, whose prompts say what is scored")
        if (scorer := named_scorer(task)) and scorer.needs_reply and not settings.is_written:
            self.refuse("scorer", "it reads a written reply, so move it under [written]")
        if settings.preset:
            settings.refuse({"template", "cue"} & given.keys(), f"with --preset {settings.preset}")
        task = task.changed(prompts=_picked(task, settings), metrics=_metrics(task, settings))
        task = worded(task, settings.template, getattr(settings, "label", ()))
        if task.kind == "choice" and settings.is_replied:
            task = with_choices_listed(task, settings.system)
        return task, settings

    def _overlaid(self, given: dict[str, Any]) -> dict[str, Any]:
        keys = dict(self.keys)
        written, presets = (keys.pop(name, {}) for name in _OVERLAYS)
        if not isinstance(written, dict):
            self.refuse("written", "it must be a table of keys, as [written]")
        if not isinstance(presets, dict) or not all(isinstance(p, dict) for p in presets.values()):
            self.refuse("presets", "it must hold a table for each, as [presets.NAME]")
        preset = (keys | given).get("preset")
        if preset is not None and str(preset) not in presets:
            if not presets:
                raise InapplicableError(
                    "preset", f"--preset does not apply to {self.name}: leave it out."
                )
            refusal = unknown(f"preset of {self.name}", str(preset), presets)
            raise InapplicableError("preset", str(refusal))
        chosen = presets[str(preset)] if preset is not None else {}
        method = (keys | chosen | given).get("method")
        if method != chosen.get("method", method):
            raise InputError(f"--preset {preset} goes with --method {chosen['method']} only.")
        return keys | (written if method == "written" else {}) | chosen

    def _task(self, keys: Mapping[str, Any]) -> Task:
        for name in keys.keys() & _NOT_KEYS:
            self.refuse(name, "a task takes its name from its file, or from --name")
        keys = {**_LM_EVALS, **keys} if keys.get("rules") else keys
        try:
            task = Task(**keys, name=self.name, own_file=self.shown)
        except ValidationError as error:
            self._refuse_value(error)
        for key, problem in problems(task):
            self.refuse(key, problem)
        return task

    def _refuse_key(self, key: str, known: Sequence[str]) -> NoReturn:
        name = key.rpartition(".")[2]
        if key in _OF_MODELS:
            self.refuse(
                key, "a task file sets no option of a model, so give it on the command line"
            )
        if key in _SPELT_OTHERWISE:
            self.refuse(key, f"a task file has {_SPELT_OTHERWISE[key]} for that")
        if name != key and name in {*Task.model_fields, *PromptSettings.model_fields}:
            self.refuse(key, f"{name} is a key of the whole task, so move it above the first table")
        nearest = get_close_matches(name, [each for each in known if each not in _NOT_KEYS], n=1)
        remedy = f"did you mean {nearest[0]}? If not, remove it" if nearest else "remove it"
        self.refuse(key, f"a {self.kind} task has no such key; {remedy}")

    def _refuse_value(self, error: ValidationError) -> NoReturn:
        problems = error.errors()
        problem = next(
            (each for each in problems if each["type"] == "extra_forbidden"), problems[0]
        )
        # Pydantic's path also names the types of a union, which are no keys.
        parts = [
            p
            for p in problem["loc"]
            if isinstance(p, int) or not ("[" in p or p in ("str", "Part"))
        ]
        key = "".join(f"[{p + 1}]" if isinstance(p, int) else f".{p}" for p in parts).lstrip(".")
        if problem["type"] == "extra_forbidden":
            inner = (TaskPrompt, Part, Subsets, Wording, Submission, Published)
            self._refuse_key(key, [name for each in inner for name in each.model_fields])
        reason = problem["msg"].replace("Input", "it", 1).replace("a valid tuple", "a list")
        self.refuse(key, "it is missing, so add it" if problem["type"] == "missing" else reason)


def _picked(task: Task, settings: PromptSettings) -> tuple[TaskPrompt, ...]:
    count = len(task.prompts)
    if wrong := [number for number in settings.prompt if not 1 <= number <= count]:
        refusal = f"{task.name} has no prompt {wrong[0]}: give --prompt from 1 to {count}."
        raise InapplicableError("prompt", refusal) if count == 1 else InputError(refusal)
    if count == 1:
        return task.prompts
    numbered = (each.model_copy(update={"number": n}) for n, each in enumerate(task.prompts, 1))
    return tuple(each for each in numbered if not settings.prompt or each.number in settings.prompt)


def _metrics(task: Task, settings: PromptSettings) -> tuple[str, ...]:
    """Those that the method can give."""
    metrics = task.metrics or default_metrics(task)
    if settings.is_replied:
        plain = (metric.removesuffix("_norm").removesuffix("_calibrated") for metric in metrics)
        metrics = tuple(dict.fromkeys(plain))
    if settings.is_written:
        return metrics
    return tuple(each for each in metrics if each != "accuracy_paper_matcher") or ("accuracy",)
