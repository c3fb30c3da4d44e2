"""Reading a study file: which models run which tasks, under which options."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from glob import glob, has_magic
from pathlib import Path
from typing import Any, NoReturn

from pydantic import Field, ValidationError

from pagella.benchmarks.lm_eval import library
from pagella.benchmarks.taskfile import read_toml
from pagella.core.errors import InputError, unknown
from pagella.core.options import Options
from pagella.core.task import Keys, Texts
from pagella.models.checkpoint import is_only_a_run
from pagella.models.settings import ModelSettings

BUNDLED = Path(__file__).with_name("studies")
_OPTIONS = {name for name in Options.declarations if Options.applies(name, "run")}
_OPTIONS |= ModelSettings.model_fields.keys()
_KEYS = ("models", "tasks", "out", "tables")
_PATHS = ("data", "shots_from", "against")
_NAMES_OR_PATHS = ("model", "task", "tokenizer", "parser", "judge", "reader_model")


class Table(Keys):
    """A table to write in LaTeX and Markdown, with the models as rows."""

    name: str = Field(pattern=r"^\w[\w.-]{0,59}$")
    tasks: Texts = ()  # or groups; by default, all
    method: str | None = None
    metric: str | None = None
    by: str | None = None
    mean: bool = False
    published: bool = False
    names: dict[str, str] = Field(default_factory=dict)  # see Layout


@dataclass(frozen=True)
class Entry:
    name: Any  # a model or a task, as `run` takes it
    options: Mapping[str, Any]


@dataclass(frozen=True)
class Study:
    models: list[Entry]
    tasks: list[Entry]
    options: Mapping[str, Any]
    out: Path
    tables: list[Table]


def read_study(name: str) -> Study:
    """Read a study file, or a bundled study by its name. A file's paths start from its folder."""
    bundled = {path.stem: path for path in BUNDLED.glob("*.toml")}
    if not name.lower().endswith(".toml") and name.lower() not in bundled:
        if Path(name).is_file():
            raise InputError(f"{name} is not a study file: write one in TOML, as NAME.toml.")
        raise unknown("bundled study", name, sorted(bundled))
    path = bundled.get(name.lower(), Path(name).expanduser())
    keys = dict(read_toml(path))
    reader = _Reader(name, Path() if path.parent == BUNDLED else path.parent)
    out = keys.pop("out", f"runs/{path.stem}")
    if not isinstance(out, str):
        reader.refuse("out", "it must be the path of a folder")
    models = [m for entry in reader.entries(keys, "model") for m in reader.expand(entry)]
    tasks, tables = reader.entries(keys, "task"), reader.tables(keys.pop("tables", []))
    if not tasks:
        reader.refuse("tasks", 'it is missing, so add a list such as tasks = ["invalsi"]')
    return Study(models, tasks, reader.options(keys, ""), reader.folder / _expand_home(out), tables)


def check_code_is_allowed(study: Study, include_path: Any) -> None:
    """A YAML task can run code, so one that a study names must lie where the user has allowed."""
    folders = [folder.resolve() for folder in library.include_folders(include_path)]
    for spec in (library.spec_of(task.name) or "" for task in study.tasks):
        if not library.is_file(spec):
            continue
        path = Path(spec.replace("\0", "")).expanduser().resolve()
        if not any(map(path.is_relative_to, folders)):
            raise InputError(
                f"The study names {spec}, and lm-eval's task files can run code: "
                f"if you trust it, pass --include-path {path.parent}."
            )


@dataclass(frozen=True)
class _Reader:
    name: str
    folder: Path

    def refuse(self, key: str, problem: str) -> NoReturn:
        raise InputError(f"In {self.name}, at {key}: {problem}.")

    def entries(self, keys: dict[str, Any], noun: str) -> list[Entry]:
        listed = keys.pop(f"{noun}s", [])
        entries = []
        for number, entry in enumerate(listed if isinstance(listed, list) else [listed], 1):
            table, key = entry if isinstance(entry, dict) else {noun: entry}, f"{noun}s[{number}]"
            if not isinstance(name := table.get(noun), str) or not name.strip():
                self.refuse(key, f'it must be a name, or a table such as {{ {noun} = "NAME" }}')
            options = self.options({n: v for n, v in table.items() if n != noun}, f"{key}.")
            of_model = options.keys() & ModelSettings.model_fields.keys()
            if noun == "task" and of_model:
                self.refuse(
                    f"{key}.{min(of_model)}", "each model loads once, so set it for a model"
                )
            is_served = noun == "model" and "endpoint" in keys | options
            entries.append(Entry(name if is_served else self._locate(noun, name), options))
        return entries

    def options(self, keys: Mapping[str, Any], prefix: str) -> dict[str, Any]:
        for name in keys:
            if name == "trust_remote_code":
                self.refuse(prefix + name, "a file cannot allow that, so pass --trust-remote-code")
            if name == "judge_option" and re.search("trust.remote.code", str(keys[name])):
                self.refuse(prefix + name, "a file cannot allow that, so pass --judge-option")
            if name == "include_path":
                self.refuse(prefix + name, "lm-eval's task files run code, so pass --include-path")
            if name == "scorer":
                self.refuse(prefix + name, "a study file runs no code, so pass --scorer")
            if name not in _OPTIONS:
                nearest = get_close_matches(name, [*_OPTIONS, *_KEYS], 1)
                remedy = f"did you mean {nearest[0]}? If not, remove it" if nearest else "remove it"
                self.refuse(prefix + name, f"a study has no such key; {remedy}")
        if not isinstance(keys.get("data", ""), str):
            self.refuse(prefix + "data", "it must be a path or an hf: address")
        return {name: self._locate(name, value) for name, value in keys.items()}

    def tables(self, listed: Any) -> list[Table]:
        if not isinstance(listed, list) or not all(isinstance(keys, dict) for keys in listed):
            self.refuse("tables", "write each as [[tables]], with a name")
        try:
            return [Table(**keys) for keys in listed] or [Table(name="scores", mean=True)]
        except ValidationError as error:
            problem = error.errors()[0]
            message = problem["msg"].lower().replace("input", "it", 1)
            self.refuse(f"tables.{problem['loc'][0]}", message)

    def expand(self, entry: Entry) -> Iterator[Entry]:
        """Expand a pattern into the folders or GGUF files that match, ordered by their numbers."""
        if not has_magic(entry.name):
            yield entry
            return
        matches = glob(_expand_home(entry.name), root_dir=self.folder)  # noqa: PTH207
        paths = [self.folder / match for match in sorted(matches, key=_by_number)]
        if not (models := [path for path in paths if path.is_dir() or path.suffix == ".gguf"]):
            self.refuse("models", f"nothing fits {entry.name}, so correct the pattern")
        yield from (Entry(str(path), entry.options) for path in models)

    def _locate(self, key: str, value: Any) -> Any:
        """Start a path from the file's folder. A model's name is a path only if that exists."""
        is_text = isinstance(value, str) and "\0" not in value
        if not is_text or value.startswith("hf:") or has_magic(value):
            return value
        if key not in (*_PATHS, *_NAMES_OR_PATHS):
            return value
        if key == "task" and (spec := library.spec_of(value)) and library.is_file(spec):
            return f"{library.PREFIX}{self.folder / _expand_home(spec)}"
        path = self.folder / _expand_home(value)
        if key == "task":
            return str(path) if value.lower().endswith(".toml") else value
        is_path = key in _PATHS or (path.exists() and not is_only_a_run(path))
        return str(path) if is_path else value


def _by_number(name: str) -> list[str | int]:
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d{1,18})", name))]


def _expand_home(path: str) -> str:
    return str(Path.home()) + path[1:] if path.startswith("~/") else path
