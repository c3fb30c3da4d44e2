"""One stored evaluation: a task, with its settings, data and models."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter, ValidationError

from pagella.core.cache import write_whole
from pagella.core.digests import file_digest
from pagella.core.errors import InputError, PagellaError
from pagella.core.options import KIND_DEFAULTS, Options
from pagella.core.task import Task
from pagella.data.dataset import Categories
from pagella.store import format1
from pagella.store.journal import Journal
from pagella.store.manifest import Manifest, Versioned, damaged
from pagella.store.marks import Marks
from pagella.store.records import Index, Record, read_records

T = TypeVar("T")
M = TypeVar("M", bound=Versioned)
_AGAIN = "run the command that made it again, which redoes only what is missing."


@dataclass
class Evaluation:
    folder: Path
    manifest: Manifest
    run_model: str
    # While several evaluations are scored together, what those on the same items have in common.
    pool: dict[tuple[str, str], Any] | None = field(default=None, repr=False, compare=False)
    _items: dict[type, list[Any]] = field(default_factory=dict, repr=False)
    _records: dict[tuple[str, type], dict[str, Record[Any]]] = field(
        default_factory=dict, repr=False
    )
    _outputs: dict[tuple[str, type], "_Outputs"] = field(default_factory=dict, repr=False)

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def task(self) -> Task:
        assert self.manifest.definition is not None  # for format 1, score_evaluation supplies it
        return self.manifest.definition

    @property
    def stages(self) -> list[str]:
        return list(self.manifest.stages)

    @property
    def items_checksum(self) -> str:
        path = self.folder / "items.jsonl"
        return file_digest(path) if path.exists() else ""

    @property
    def records_folder(self) -> Path:
        """Records lie beside the evaluations, since two that ask the same thing share them."""
        return self.folder.parent / "records"

    @cached_property
    def options(self) -> Options:
        try:
            return Options(**KIND_DEFAULTS[self.task.kind] | self.manifest.chosen_settings)
        except ValidationError:
            raise damaged(self.folder / "manifest.json") from None

    @cached_property
    def marks(self) -> Marks | None:
        """The marks that a user's scorer gave, if there was one."""
        if not self.options.scorer:
            return None
        marks = self.read_marks(Marks)
        if len(marks.marks) < self.manifest.stages[self.stages[0]].records:
            raise self.marks_error()
        return marks

    def read_marks(self, kind: type[M]) -> M:
        try:
            return kind.read(self.folder / "marks.json")
        except (FileNotFoundError, InputError):
            raise self.marks_error() from None

    def marks_error(self) -> PagellaError:
        return PagellaError(f"{self.folder / 'marks.json'} is missing or damaged: {_AGAIN}")

    def save_marks(self, marks: Versioned) -> None:
        """Write the marks only if they changed, since a finished run may be read-only."""
        with suppress(PagellaError):
            if self.read_marks(type(marks)) == marks:
                return
        marks.write(self.folder / "marks.json")
        vars(self).pop("marks", None)

    def read_categories(self) -> Categories | None:
        """Read the columns that could slice the items. A missing or damaged file gives None."""
        with suppress(FileNotFoundError, ValidationError):
            stored = (self.folder / "categories.json").read_bytes()
            return TypeAdapter(dict[str, dict[int, str]]).validate_json(stored)
        return None

    def save_categories(self, categories: Categories) -> None:
        """Write them only if they changed, since a finished run may be read-only."""
        if self.read_categories() != categories and os.access(self.folder, os.W_OK):
            write_whole(self.folder / "categories.json", [json.dumps(categories).encode(), b"\n"])

    def items(self, item_type: type[T]) -> list[T]:
        if item_type not in self._items:
            self._items[item_type] = self._read_items(item_type)
        return self._items[item_type]

    def pooled(self, name: str, build: Callable[[], T]) -> T:
        """Build a value that depends only on the items and `name` once for all in the pool."""
        if self.pool is None or not self.manifest.data.items_checksum:
            return build()
        if (key := (self.manifest.data.items_checksum, name)) not in self.pool:
            self.pool[key] = build()
        return cast(T, self.pool[key])

    def outputs(self, stage: str, kind: type[T]) -> dict[str, T]:
        """Return a stage's outputs by the names of their requests. All callers share the dict."""
        if (stage, kind) not in self._outputs:  # or many samples would take quadratic time
            outputs = _Outputs({name: r.output for name, r in self.records(stage, kind).items()})
            outputs.path = self.journal(stage).path
            self._outputs[stage, kind] = outputs
        return self._outputs[stage, kind]

    def records(self, stage: str, output_type: type[T]) -> dict[str, Record[T]]:
        """Return a stage's records by the names of their requests."""
        if (stage, output_type) not in self._records:
            self._records[stage, output_type] = self._read_records(stage, output_type)
        return self._records[stage, output_type]

    def replaces(self, other: "Evaluation") -> bool:
        """Tell whether this is a finished evaluation that makes the other redundant.

        It is either the same one in a later format, or the same with one more model, as when a
        parser was added later.
        """
        new, old = self.manifest, other.manifest
        has_its_models = old.backends.items() <= new.backends.items()
        if not (new.finished and has_its_models and (new.task, new.audit) == (old.task, old.audit)):
            return False
        # A model's options start with the name of its role, and no other option may differ.
        added = new.backends.keys() - old.backends.keys() - {"against"}  # which is another score
        changed = {name for name in old.settings if old.settings[name] != new.settings.get(name)}
        if not {name.partition("_")[0] for name in changed} <= added:
            return False
        if old.format < new.format:
            is_same = old.version == new.version and old.task_checksum == new.task_checksum
            is_same &= old.data.has_files_of(new.data)
            return is_same and {*new.chosen} <= {*old.settings, "min_tokens"}
        is_extended = bool(added) and old.finished and old.task_checksum == new.task_checksum
        return is_extended and other.items_checksum == self.items_checksum

    def journal(self, stage: str) -> Journal:
        """Return the file to which this evaluation appends a stage's new records."""
        file = self.manifest.stages[stage].file or f"{self.name}.{stage}.jsonl"
        return Journal(self.records_folder / Path(file).name)

    def index(self, stage: str) -> Index:
        """Read where a stage's records are. A missing or damaged index is empty, and is rebuilt."""
        try:
            return TypeAdapter(Index).validate_json((self.folder / f"{stage}.json").read_bytes())
        except (FileNotFoundError, ValidationError):
            return {}

    def save_index(self, stage: str, index: Index) -> None:
        write_whole(self.folder / f"{stage}.json", [json.dumps(index).encode(), b"\n"])

    def save(self) -> None:
        self.manifest.write(self.folder / "manifest.json")

    def _read_items(self, item_type: type[T]) -> list[T]:
        journal, manifest = Journal(self.folder / "items.jsonl"), self.manifest
        checksum = self.items_checksum
        if checksum != manifest.data.items_checksum and not format1.is_intact(checksum, manifest):
            raise PagellaError(f"{journal.path} is damaged, or was edited: {_AGAIN}")
        if manifest.format == 1:
            upgraded = format1.read_items(self.folder, manifest)
            items = list(map(TypeAdapter(item_type).validate_python, upgraded))
        else:
            items = self.pooled(repr(item_type), lambda: list(journal.read(item_type)))
        _check_count(journal.path, len(items), manifest.data.items)
        return items

    def _read_records(self, stage: str, output_type: type[T]) -> dict[str, Record[T]]:
        records, suspect = {}, self.journal(stage).path  # the file to name if a record is missing
        if self.manifest.format == 1:
            records = format1.read_records(self.folder, self.journal(stage), output_type)
        for file, keys in self.index(stage).items():
            path = self.records_folder / Path(file).name
            by_key = {r.key: r for r in read_records(path, {*keys.values()}, output_type)}
            records |= {name: by_key[key] for name, key in keys.items() if key in by_key}
            if by_key.keys() != {*keys.values()}:
                suspect = path
        _check_count(suspect, len(records), self.manifest.stages[stage].records)
        return records


class _Outputs(dict[str, Any]):
    """Names the file where an output is missing, as when a key in format 1 is damaged."""

    path: Path

    def __missing__(self, name: str) -> Any:
        raise PagellaError(f"{self.path} has no record for item {name}: {_AGAIN}")


def _check_count(path: Path, count: int, expected: int) -> None:
    if count != expected:
        raise PagellaError(
            f"{path} is damaged, with {count:,} readable lines of {expected:,}: {_AGAIN}"
        )
