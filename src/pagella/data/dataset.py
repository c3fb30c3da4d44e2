"""The items that were read from a task's data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, Self, TypeVar

from pagella.core.errors import rows_warning
from pagella.data.sources import Source
from pagella.data.tables import Table

T = TypeVar("T")
Categories = Mapping[str, Mapping[int, str]]  # by column, then by row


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
    left_out: Mapping[str, str] = field(default_factory=dict)  # unsuited options, and why
    categories: Categories = field(default_factory=dict)  # columns that could slice the items

    def examples_for(self, row: int) -> Sequence[T]:
        return self.own_examples.get(row, self.examples)

    def warn(self, *warnings: str) -> Self:
        return replace(self, warnings=[*self.warnings, *warnings])

    def warn_of_rows(self, problem: str, rows: Sequence[int]) -> Self:
        return self.warn(rows_warning(problem, rows)) if rows else self
