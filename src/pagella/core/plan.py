"""What a kind gives the loop: items, and stages of requests about them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, Protocol, TypeVar

from pagella.core.requests import Request, Verb
from pagella.core.settings import TaskSettings
from pagella.core.task import Task
from pagella.data.sources import Source
from pagella.data.tables import Table

T = TypeVar("T")
Role = Literal["model", "judge", "parser", "reader"]
AuditName = Literal["order", "wording", "contamination", "pictures"]


@dataclass(frozen=True)
class Dataset(Generic[T]):
    """The items to ask about, as frozen dataclasses, and what reading them brought to light."""

    source: Source
    items: Sequence[T]  # after --limit
    size: int  # before --limit
    warnings: Sequence[str] = ()  # skipped and doubtful rows
    examples: Sequence[T] = ()  # for few-shot prompts
    columns: Mapping[str, str] = field(default_factory=dict)  # the one that plays each role
    unused: Sequence[str] = ()  # columns that hold something, and play none
    table: Table | None = None  # every row, the skipped ones too
    own_examples: Mapping[int, Sequence[T]] = field(default_factory=dict)  # by an item's row
    skipped_for_pictures: int = 0

    def examples_for(self, row: int) -> Sequence[T]:
        return self.own_examples.get(row, self.examples)


class Records(Protocol):
    """An evaluation as far as it has come."""

    def outputs(self, stage: str, kind: type[T]) -> dict[str, T]: ...


@dataclass(frozen=True)
class Stage:
    """Requests, each under a name of the kind's choosing, built from the earlier stages."""

    name: str
    verb: Verb
    requests: Callable[[Records], Mapping[str, Request]]
    role: Role = "model"


@dataclass(frozen=True)
class Plan:
    task: Task
    settings: TaskSettings  # as resolved for the model: what scoring will need
    dataset: Dataset[Any]
    stages: Sequence[Stage]
    audit: AuditName | None = None
    gives_room: bool = False  # to think, past the limit on tokens, which the user did not type

    def may_ask_again(self, stage: Stage) -> bool:
        """Whether a reply of that stage can be asked for again, with room to think."""
        return self.gives_room and stage.verb == "generate"
