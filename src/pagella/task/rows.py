"""Turn a table's rows into items, in the steps that are the same for every task."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

from pagella.core.errors import InputError, listing
from pagella.core.options import Options
from pagella.core.task import GoldReading, Slice, Task
from pagella.data.tables import Row, RowError, Table, column_name, usable_rows
from pagella.task.columns import read_id
from pagella.task.golds import yes_or_no
from pagella.task.items import Item
from pagella.task.templates import role_of

Doubts = dict[str, list[int]]  # rows that are scored but may be faulty, by what is odd in them


@dataclass
class RowReader(ABC):
    """Reads a table as a task's items. A method that raises RowError skips its row.

    Whether the gold `2` is an option's text or its index shows only in the whole column. So every
    row is first parsed into a draft, and then each draft is finished.
    """

    task: Task
    options: Options
    table: Table
    extra_columns: dict[str, Sequence[str]]  # by a role that takes several, as options do
    columns: dict[str, str] = field(default_factory=dict)  # by role
    flag_column: str = ""  # the gold's column, where it was made from flags on the options

    flags_as: ClassVar[GoldReading | None] = "letter"  # the gold that a flagged option becomes
    max_slices: ClassVar[int | None] = None  # for one --by
    shows_pictures: ClassVar[bool] = True

    @abstractmethod
    def parse(self, row: Row) -> Item:
        """Make a draft of the item, with its gold as the file has it."""

    @abstractmethod
    def finish(self, draft: Item) -> Item:
        """Give a draft its gold and its key."""

    @abstractmethod
    def find_doubts(self, items: Sequence[Item]) -> Doubts: ...

    def read_items(self) -> tuple[list[Item], list[str], Doubts]:
        """Return every usable item, warnings that name the skipped rows, and the doubtful rows."""
        items, skipped = usable_rows(
            self.table, lambda row: self.finish(self.drafts.get(row.number) or self._draft(row))
        )
        hidden = [row.number for row in self.table.rows if row.hidden]
        doubts = self.find_doubts(items) | {"hidden in the sheet, perhaps by a filter": hidden}
        for column in map(column_name, self.options.by):
            items = _merge_slices(items, column, self.max_slices)
        return items, skipped, doubts

    @cached_property
    def drafts(self) -> dict[int, Item]:
        drafts = {}
        for row in self.table.rows:
            with suppress(RowError):  # `read_items` parses it again, and names it
                drafts[row.number] = self._draft(row)
        return drafts

    @cached_property
    def has_gold_no(self) -> bool:
        return any(yes_or_no(draft.gold[0]) is False for draft in self.drafts.values())

    @property
    def gold_as(self) -> GoldReading | None:
        """How a gold names its option, unless that must be inferred from the column."""
        if self.flag_column:
            return "letter"
        return self.options.gold_as or (None if self.task.gold_as == "first" else self.task.gold_as)

    def column(self, placeholder: str) -> str:
        """Return the column, or the part of one, that a role or a placeholder stands for."""
        role = role_of(placeholder)
        return self.columns.get(placeholder) or self.columns[role] + placeholder[len(role) :]

    def _draft(self, row: Row) -> Item:
        """Parse the row, and add its id, its slice and its group."""
        item, group = self.parse(row), self.options.group
        return replace(
            item,
            id=read_id(row, self.columns.get("id")) or item.id,
            slice=item.slice | self._read_slice(row),
            group=row.text(column_name(group)).casefold() if group else item.group,
        )

    def _read_slice(self, row: Row) -> Slice:
        subsets, columns = self.task.subsets, map(column_name, self.options.by)
        values: Slice = {column: row.text(column) or "(empty)" for column in columns}
        if not (subsets and column_name(subsets.by) in row.cells):
            return values
        if (subset := subset_of(self.task, row)) not in subsets.values:
            raise RowError(f"its {subsets.by} is none of {listing(subsets.values)}")
        return {subsets.by: subset} | values


def subset_of(task: Task, row: Row) -> str:
    return str(row.cells.get(column_name(task.subsets.by), "")) if task.subsets else ""


def _merge_slices(items: list[Item], column: str, max_slices: int | None) -> list[Item]:
    """Give values that differ only in letter case or spaces their commonest spelling."""
    counts = Counter(item.slice[column] for item in items if column in item.slice)
    folded = {value: " ".join(str(value).casefold().split()) for value in counts}
    commonest = {folded[value]: value for value, _ in reversed(counts.most_common())}
    if max_slices and len(commonest) > max_slices:
        raise InputError(f"--by {column} has over {max_slices} values: choose another column.")
    return [
        replace(item, slice=item.slice | {column: commonest[folded[item.slice[column]]]})
        if column in item.slice
        else item
        for item in items
    ]
