"""One stored evaluation: a task, with its settings, data and answerers."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from pagella.core.cache import write_whole
from pagella.core.digests import digest, file_digest
from pagella.core.errors import InputError, PagellaError
from pagella.core.options import KIND_DEFAULTS, Options
from pagella.core.task import Task
from pagella.store import format1
from pagella.store.journal import Journal
from pagella.store.manifest import Manifest, damaged
from pagella.store.marks import Marks
from pagella.store.records import Index, Record, read_records

T = TypeVar("T")
_AGAIN = "run the command that made it again, which redoes only what is missing."


@dataclass
class Evaluation:
    folder: Path
    manifest: Manifest
    run_model: str
    # While several evaluations are scored together, what those on the same items have in common.
    pool: dict[tuple[str, str], Any] | None = field(default=None, repr=False, compare=False)
    _read: dict[tuple[str, type], Any] = field(default_factory=dict, repr=False)

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def task(self) -> Task:
        assert self.manifest.definition is not None  # for format 1, the catalog has supplied it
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
        """Those of a user's scorer, if it had one."""
        if not self.options.scorer:
            return None
        with suppress(FileNotFoundError, InputError):
            marks = Marks.read(self.folder / "marks.json")
            if len(marks.marks) == self.manifest.stages[self.stages[0]].records:
                return marks
        raise PagellaError(f"{self.folder / 'marks.json'} is missing or damaged: {_AGAIN}")

    def save_marks(self, marks: Marks) -> None:
        """A plain rerun writes nothing, since a finished run may be someone else's."""
        with suppress(PagellaError):
            if self.marks == marks:
                return
        marks.write(self.folder / "marks.json")
        self.marks = marks

    def items(self, kind: type[T]) -> list[T]:
        if ("", kind) not in self._read:
            self._read["", kind] = self._items(kind)
        items: list[T] = self._read["", kind]
        return items

    def pooled(self, what: str, build: Callable[[], T]) -> T:
        """Something that follows from the items and `what` alone."""
        if self.pool is None or not self.manifest.data.items_checksum:
            return build()
        if (key := (self.manifest.data.items_checksum, what)) not in self.pool:
            self.pool[key] = build()
        found: T = self.pool[key]
        return found

    def outputs(self, stage: str, kind: type[T]) -> dict[str, T]:
        outputs = {name: record.output for name, record in self.records(stage, kind).items()}
        return _Named(outputs, self.journal(stage).path)

    def records(self, stage: str, kind: type[T]) -> dict[str, Record[T]]:
        """By the name of their request."""
        if (stage, kind) not in self._read:
            self._read[stage, kind] = self._records(stage, kind)
        records: dict[str, Record[T]] = self._read[stage, kind]
        return records

    def journal(self, stage: str) -> Journal:
        """Where the records that this evaluation is the first to need are written."""
        file = self.manifest.stages[stage].file or f"{self.name}.{stage}.jsonl"
        return Journal(self.records_folder / Path(file).name)

    def index(self, stage: str) -> Index:
        """Empty if it is missing or damaged, for the loop makes it anew."""
        try:
            return TypeAdapter(Index).validate_json((self.folder / f"{stage}.json").read_bytes())
        except (FileNotFoundError, ValidationError):
            return {}

    def save_index(self, stage: str, index: Index) -> None:
        write_whole(self.folder / f"{stage}.json", [json.dumps(index).encode(), b"\n"])

    def save(self) -> None:
        self.manifest.write(self.folder / "manifest.json")

    def _items(self, kind: type[T]) -> list[T]:
        journal, data = Journal(self.folder / "items.jsonl"), self.manifest.data
        if not self._is_as_written(self.items_checksum):
            raise PagellaError(f"{journal.path} is damaged, or was edited: {_AGAIN}")
        if self.manifest.format == 1:
            upgraded = (format1.upgraded_item(each, self.manifest) for each in journal.read(dict))
            items = list(map(TypeAdapter(kind).validate_python, upgraded))
        else:
            items = self.pooled(repr(kind), lambda: list(journal.read(kind)))
        _check_whole(journal.path, len(items), data.items)
        return items

    def _is_as_written(self, checksum: str) -> bool:
        data, settings = self.manifest.data, self.manifest.settings
        if data.items_checksum:
            return checksum == data.items_checksum
        # Format 1 has one checksum for items and examples, and did not store the examples.
        return bool(settings.get("shots") or settings.get("judge")) or (
            digest(checksum, []) == data.digest
        )

    def _records(self, stage: str, kind: type[T]) -> dict[str, Record[T]]:
        records, places = {}, [self.journal(stage).path]
        if self.manifest.format == 1:
            records = self._records_of_format_1(stage, kind)
        for file, keys in self.index(stage).items():
            path = self.records_folder / Path(file).name
            held = {record.key: record for record in read_records(path, {*keys.values()}, kind)}
            records |= {name: held[key] for name, key in keys.items() if key in held}
            places += [path] if held.keys() != {*keys.values()} else []
        _check_whole(places[-1], len(records), self.manifest.stages[stage].records)
        return records

    def _records_of_format_1(self, stage: str, kind: type[T]) -> dict[str, Record[T]]:
        items = Journal(self.folder / "items.jsonl").read(dict[str, Any])
        rows = {item["key"]: str(item["row"]) for item in items if "key" in item}
        stored = self.journal(stage).read(Record[kind])  # type: ignore[valid-type]
        return {format1.renamed(record.key, rows): record for record in stored}


class _Named(dict[str, Any]):
    """Format 1's records are only counted, so one under a wrong name shows when it is missed."""

    def __init__(self, records: dict[str, Any], path: Path) -> None:
        super().__init__(records)
        self.path = path

    def __missing__(self, name: str) -> Any:
        raise PagellaError(f"{self.path} has no record for item {name}: {_AGAIN}")


def _check_whole(path: Path, found: int, expected: int) -> None:
    if found != expected:
        raise PagellaError(f"{path} gives {found:,} sound lines of {expected:,}: {_AGAIN}")
