"""Turn a table's rows into items. A reader parses each row; the rest is the same for every task."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from pagella.core.errors import InputError, listing
from pagella.core.options import Options
from pagella.core.task import GoldReading, Slice, Task
from pagella.data.tables import Row, RowError, Table, column_name, usable_rows
from pagella.task.columns import Roles, has_content, read_id
from pagella.task.items import Item
from pagella.task.templates import part_templates, placeholders, role_of

Doubts = dict[str, list[int]]  # rows that are scored but may be faulty, by what is odd in them
Finish = Callable[[Item], Item]


@dataclass(frozen=True)
class RowReader:
    """What differs between tasks in reading a row. Raising RowError skips the row."""

    parse: Callable[["Layout", Row], Item]  # a draft of the item, with its gold as the file has it
    # Whether the gold `2` is an option's text or its index shows only in the whole column. So this
    # looks at all the drafts, and returns the function that gives a draft its gold and its key.
    finisher: Callable[["Layout", Sequence[Item]], Finish]
    find_doubts: Callable[["Layout", Sequence[Item]], Doubts]
    flags_as: GoldReading | None = None  # the gold that an option flagged as right becomes
    max_slices: int | None = None  # for one --by
    shows_pictures: bool = True


@dataclass(frozen=True)
class Layout:
    """A task's table, its reader, and the columns that the task and its options refer to."""

    task: Task
    options: Options
    reader: RowReader
    table: Table
    by: tuple[str, ...]
    group: str | None
    extra_columns: Roles  # roles that take several columns, such as lettered options
    columns: Mapping[str, str] = field(default_factory=dict)  # by role
    flag_column: str = ""  # the gold's column, where it was made from flags on the options
    unused_columns: Sequence[str] = ()

    def column(self, placeholder: str) -> str:
        """Return the column, or the part of one, that a role or a placeholder stands for."""
        role = role_of(placeholder)
        return self.columns.get(placeholder) or self.columns[role] + placeholder[len(role) :]

    @cached_property
    def placeholders(self) -> list[str]:
        return sorted(cells_in_prompts(self.task))

    @cached_property
    def gold_columns(self) -> list[str]:
        """The gold's columns. There are none in a file of unlabelled texts."""
        if not (self.task.gold and all(role in self.columns for role in self.task.gold)):
            return []
        columns = [self.flag_column or self.column(role) for role in self.task.gold]
        return columns if not self.task.gold_optional or has_content(self.table, columns[0]) else []

    @property
    def gold_as(self) -> GoldReading | None:
        """How a gold names its option, unless that must be inferred from the column."""
        if self.flag_column:
            return "letter"
        return self.options.gold_as or (None if self.task.gold_as == "first" else self.task.gold_as)


def read_items(layout: Layout) -> tuple[list[Item], list[str], Doubts]:
    """Return every usable item, warnings that name the skipped rows, and the doubtful rows."""
    table, drafts = layout.table, {}
    for row in table.rows:
        with suppress(RowError):  # usable_rows parses it again, and names it
            drafts[row.number] = _parse_row(layout, row)
    finish = layout.reader.finisher(layout, list(drafts.values()))
    items, skipped = usable_rows(
        table, lambda row: finish(drafts.get(row.number) or _parse_row(layout, row))
    )
    doubts = layout.reader.find_doubts(layout, items)
    doubts["hidden in the sheet, perhaps by a filter"] = [r.number for r in table.rows if r.hidden]
    # An exam's repeated choice is a doubt, and is then scored once.
    items = [replace(i, choices=tuple(dict.fromkeys(i.choices))) if i.form else i for i in items]
    for column in layout.by:
        items = _merge_slices(items, column, layout.reader.max_slices)
    return items, skipped, doubts


def _parse_row(layout: Layout, row: Row) -> Item:
    """Have the reader parse the row, and add its id, its slice and its group."""
    item = layout.reader.parse(layout, row)
    return replace(
        item,
        id=read_id(row, layout.columns.get("id")) or item.id,
        slice=item.slice | _read_slice(layout, row),
        group=row.text(layout.group).casefold() if layout.group else item.group,
    )


def _read_slice(layout: Layout, row: Row) -> Slice:
    values: Slice = {column: row.text(column) or "(empty)" for column in layout.by}
    subsets = layout.task.subsets
    if not (subsets and column_name(subsets.by) in row.cells):
        return values
    if (subset := subset_of(layout.task, row)) not in subsets.values:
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


def cells_in_prompts(task: Task) -> dict[str, str]:
    """Map each placeholder that the data fills to the key of the task file that first has it."""
    templates: list[tuple[str, Sequence[str], set[str]]] = []
    for number, prompt in enumerate(task.prompts, 1):
        where = f"of prompt {prompt.number or number}"
        built_in = {"mask", "choices", "letters"} if prompt.listing else {"mask"}
        texts = [prompt.description, prompt.text, prompt.reply]
        choices = () if isinstance(prompt.choices, str) else prompt.choices
        templates += [(f"the text {where}", texts, built_in)]
        templates += [(f"the choices {where}", choices, built_in)]
    templates += [("answer", [task.answer], set())]
    templates += [(f"parts.{n}", part_templates(part), set()) for n, part in task.parts.items()]
    keys: dict[str, str] = {}
    for key, sources, built_in in templates:
        for name in (name for text in sources for name in placeholders(text)):
            if name not in built_in and name not in task.parts:
                keys.setdefault(name, key)
    return keys


def roles_in_prompts(task: Task) -> dict[str, str]:
    """Map each role that the prompts read to a key of the task file that has it."""
    lists = {p.choices: "choices" for p in task.prompts if isinstance(p.choices, str)}
    return {role_of(name): key for name, key in (cells_in_prompts(task) | lists).items()}
