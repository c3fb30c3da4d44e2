"""One stored evaluation: a task, with its settings, data and answerers."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from pagella.core.errors import PagellaError
from pagella.core.journal import Journal
from pagella.core.manifest import Manifest
from pagella.core.settings import TaskSettings

T = TypeVar("T")
S = TypeVar("S", bound=TaskSettings)


@dataclass(frozen=True)
class Record(Generic[T]):
    key: str
    output: T


@dataclass
class Evaluation:
    folder: Path
    manifest: Manifest
    _read: dict[tuple[str, type], dict[str, Any]] = field(default_factory=dict, repr=False)

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def task(self) -> str:
        return self.manifest.task

    @property
    def size(self) -> int:
        return self.manifest.data.size

    @property
    def source(self) -> str:
        return self.manifest.data.source

    @property
    def stages(self) -> list[str]:
        return list(self.manifest.stages)

    @property
    def grades(self) -> Journal:
        """Beside the replies, so that they outlive a change of settings that asks nothing new."""
        return Journal(self.journal(self.stages[0]).path.with_suffix(".grades.jsonl"))

    def settings(self, kind: type[S]) -> S:
        return kind.model_validate(
            {name: self.manifest.settings[name] for name in self.manifest.chosen}
        )

    def items(self, kind: type[T]) -> list[T]:
        journal = Journal(self.folder / "items.jsonl")
        items = list(journal.read(kind))
        _check_whole(journal, len(items), self.manifest.data.items)
        return items

    def journal(self, stage: str) -> Journal:
        """Records lie beside the evaluations, since two that ask the same things share them."""
        return Journal(self.folder.parent / "records" / Path(self.manifest.stages[stage].file).name)

    def records(self, stage: str, kind: type[T]) -> dict[str, T]:
        if (stage, kind) not in self._read:
            journal = self.journal(stage)
            lines = journal.read(Record[kind])  # type: ignore[valid-type]
            outputs = {record.key: record.output for record in lines}
            _check_whole(journal, len(outputs), self.manifest.stages[stage].records)
            self._read[stage, kind] = outputs
        return self._read[stage, kind]

    def save(self) -> None:
        self.manifest.write(self.folder / "manifest.json")


def _check_whole(journal: Journal, found: int, expected: int) -> None:
    if found != expected:
        raise PagellaError(
            f"{journal.path} holds {found:,} sound lines of {expected:,}: "
            "run the command that made it again, which redoes only what is missing."
        )
