"""Reading a task file, and resolving it with the user's options into a task and its options."""

import re
import tomllib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NoReturn, get_args

from pydantic import ValidationError

from pagella.benchmarks.validate import problems
from pagella.core import limits
from pagella.core.declared import flag, no_effect
from pagella.core.errors import InputError, unknown
from pagella.core.options import KIND_DEFAULTS, WRITTEN, Options
from pagella.core.task import (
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

_OVERLAYS = ("written", "presets")
_NOT_KEYS = ("name", "own_file", "checksum", "number")
# People pass task files around, so one never chooses what is loaded or contacted.
_OF_MODELS = {*ModelSettings.model_fields, "model", "judge", "parser", "reader_model"}
_SPELT_OTHERWISE = {"template": "prompts", "label": "prompts", "shots_from": "examples"}
_FOR_WRITING = {
    "cue",
    "thinking",
    *(n for n, o in Options.declarations.items() if WRITTEN in o.requires),
}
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

    def resolve(
        self, typed: Mapping[str, Any], optional: Collection[str] = ()
    ) -> tuple[Task, Options, dict[str, str]]:
        """Apply the typed options over the file's own, leaving open only what the model decides.

        An option that does not apply is refused or, if it is `optional`, returned with the reason.
        """
        keys = self._overlaid(typed)
        defaults, task = self._options(keys, typed), self._task(keys, typed)
        options = Options.of(self.name, {**KIND_DEFAULTS[self.kind], **defaults, **typed})
        for name, reason in self._inapplicable(task, options, typed, defaults):
            if name not in optional or name not in typed:
                raise InputError(reason)
            # The others are checked again, since they may have needed this one.
            others = {other: value for other, value in typed.items() if other != name}
            task, options, left_out = self.resolve(others, optional)
            return task, options, {name: reason, **left_out}
        if self.kind == "constraints":
            return task, options, {}
        if (scorer := named_scorer(task)) and scorer.needs_reply and not options.is_written:
            self.refuse("scorer", "it reads a written reply, so move it under [written]")
        task = task.changed(prompts=_picked(task, options), metrics=_metrics(task, options))
        task = worded(task, options.template, options.label)
        if self.kind == "choice" and options.is_replied:
            task = with_choices_listed(task, options.system)
        return task, options, {}

    def _overlaid(self, typed: Mapping[str, Any]) -> dict[str, Any]:
        """Return the file's keys, with those of [written] and of the preset where they apply."""
        keys = dict(self.keys)
        written, presets = (keys.pop(name, {}) for name in _OVERLAYS)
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

    def _options(self, keys: Mapping[str, Any], typed: Mapping[str, Any]) -> dict[str, Any]:
        """Return the options that the file sets, less those of writing where nothing is written."""
        options = {name: value for name, value in keys.items() if name not in Task.model_fields}
        known = [name for name in Options.declarations if Options.applies(name, "run", self.kind)]
        for name, value in options.items():
            if name not in known or name in (*_OF_MODELS, *_SPELT_OTHERWISE):
                self._refuse_key(name, [*Task.model_fields, *known, *_OVERLAYS])
            try:
                Options.of(self.name, {name: value})
            except InputError as error:
                self.refuse(name, "it" + str(error).removeprefix(flag(name)).removesuffix("."))
        if self.kind in ("choice", "label") and {**options, **typed}.get("method") != "written":
            return {name: value for name, value in options.items() if name not in _FOR_WRITING}
        if "samples" in typed and not options.get("temperature", True):
            del options["temperature"]  # a greedy default cannot give several replies
        return options

    def _inapplicable(
        self, task: Task, options: Options, typed: Collection[str], defaults: Collection[str]
    ) -> Iterator[tuple[str, str]]:
        presets = self.keys.get("presets", {})
        if options.preset and not presets:
            yield "preset", f"--preset does not apply to {self.name}: leave it out."
        elif options.preset and options.preset not in presets:
            yield "preset", str(unknown(f"preset of {self.name}", options.preset, presets))
        for name in ("template", "cue") if options.preset else ():
            if name in typed:
                yield (
                    name,
                    no_effect(f"with --preset {options.preset}").replace("{flag}", flag(name)),
                )
        yield from options.inapplicable(task, {*typed, *defaults})

    def _task(self, keys: Mapping[str, Any], typed: Mapping[str, Any]) -> Task:
        keys = {name: value for name, value in keys.items() if name in Task.model_fields}
        for name in keys.keys() & _NOT_KEYS:
            self.refuse(name, "a task takes its name from its file, or from --name")
        keys = {**_LM_EVALS, **keys} if keys.get("rules") else keys
        try:
            task = Task(**keys, name=self.name, own_file=self.shown)
        except ValidationError as error:
            self._refuse_value(error)
        for key, problem in problems(task, has_user_scorer="scorer" in typed):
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
        if name != key and name in {*Task.model_fields, *Options.model_fields}:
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


def _picked(task: Task, options: Options) -> tuple[TaskPrompt, ...]:
    count = len(task.prompts)
    if wrong := [number for number in options.prompt if not 1 <= number <= count]:
        raise InputError(f"{task.name} has no prompt {wrong[0]}: give --prompt from 1 to {count}.")
    if count == 1:
        return task.prompts
    numbered = (each.model_copy(update={"number": n}) for n, each in enumerate(task.prompts, 1))
    return tuple(each for each in numbered if not options.prompt or each.number in options.prompt)


def _metrics(task: Task, options: Options) -> tuple[str, ...]:
    """Those that the method can give."""
    metrics = task.metrics or default_metrics(task)
    if options.is_replied:
        plain = (metric.removesuffix("_norm").removesuffix("_calibrated") for metric in metrics)
        metrics = tuple(dict.fromkeys(plain))
    if options.is_written:
        return metrics
    return tuple(each for each in metrics if each != "accuracy_paper_matcher") or ("accuracy",)
