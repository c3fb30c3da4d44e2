"""Turn a table's rows into items, whose gold is a choice, a class or a text."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from string import ascii_uppercase
from typing import ClassVar, TypeVar

from pagella.core.digests import digest
from pagella.core.errors import InputError, listing
from pagella.core.options import Options
from pagella.core.task import GoldReading, Slice, Task
from pagella.data.tables import Row, RowError, Table, as_written, column_name, unstyled, usable_rows
from pagella.data.tables.rows import as_json
from pagella.stats.intervals import passage_group
from pagella.task import golds
from pagella.task.choices import letters_and_choices, twin_letters
from pagella.task.columns import has_content, read_id
from pagella.task.conversations import read_conversation
from pagella.task.items import Item, option_texts, render_question
from pagella.task.labels import Label, class_key, labels_of
from pagella.task.templates import cells_in_prompts, placeholders, role_of

Value = TypeVar("Value")
Doubts = dict[str, list[int]]  # rows that are scored but may be faulty, by what is odd in them
_TOO_FEW_OR_MANY = "it has fewer than two different choices, or more than there are letters"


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
            items = merge_slices(items, column, self.max_slices)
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
        return any(golds.yes_or_no(draft.gold[0]) is False for draft in self.drafts.values())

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
            group=read_group(row, group) if group else item.group,
        )

    def _read_slice(self, row: Row) -> Slice:
        subsets, values = self.task.subsets, read_slice(row, self.options.by)
        if not (subsets and column_name(subsets.by) in row.cells):
            return values
        if (subset := subset_of(self.task, row)) not in subsets.values:
            raise RowError(f"its {subsets.by} is none of {listing(subsets.values)}")
        return {subsets.by: subset} | values


class _PlaceholderReader(RowReader):
    """Reads the cells that the task's prompts show."""

    @cached_property
    def cell_columns(self) -> dict[str, str]:
        return {name: self.column(name) for name in sorted(cells_in_prompts(self.task))}

    @cached_property
    def gold_columns(self) -> list[str]:
        """The gold's columns. There are none in a file of unlabelled texts."""
        if not (self.task.gold and all(role in self.columns for role in self.task.gold)):
            return []
        columns = [self.flag_column or self.column(role) for role in self.task.gold]
        return columns if not self.task.gold_optional or has_content(self.table, columns[0]) else []

    def parse(self, row: Row) -> Item:
        task = self.task
        cells = {name: self._read_cell(row, name) for name in self.cell_columns}
        lists = [prompt.choices for prompt in task.prompts if isinstance(prompt.choices, str)]
        letters, choices = letters_and_choices(row.cell(self.column(lists[0])) if lists else "")
        if task.verbatim:
            cells = {name: as_written(text) for name, text in cells.items()}
            cells |= {name: cells[name].strip() for name in task.trimmed if name in cells}
            choices = tuple(map(as_written, choices))
        if not any(cells.values()) and not choices:
            raise RowError(f"{listing(self.cell_columns.values())} is empty")
        gold: list[str] = []
        for column in self.gold_columns:
            if not any(answers := self.read_gold(row, column)):
                raise RowError(f"{column} is empty")
            gold += answers
        named = [self.options.group or "", *self.options.by, *task.temperatures]
        kept = [*task.keep, *map(column_name, named)]
        return Item(
            row=row.number,
            key="",
            cells=cells,
            gold=tuple(gold),
            id=str(row.number),
            group=passage_group(cells.get(task.passage, "")),
            columns={name: row.text_or_json(name) for name in kept if name and row.has(name)},
            choices=choices,
            letters=letters,
        )

    def read_gold(self, row: Row, column: str) -> list[str]:
        return [unstyled(row.text(column))]

    def _read_cell(self, row: Row, name: str) -> str:
        column = self.cell_columns[name]
        if name == self.task.prompts[0].turns:
            return read_conversation(row.text_or_json(column), column).as_cell()
        return row.text(column)

    def finish(self, draft: Item) -> Item:
        for prompt in self.task.prompts:  # a row that cannot fill a prompt is skipped now
            render_question(self.task, prompt, draft)
        return replace(draft, key=digest(*draft.cells.values(), *draft.choices, draft.gold)[:16])

    def find_doubts(self, items: Sequence[Item]) -> Doubts:
        """Find the rows that leave a hole in a prompt's text, or that repeat a choice."""
        task, doubts = self.task, {}
        shown = {name for prompt in task.prompts for name in placeholders(prompt.text)}
        for name in sorted(shown & self.cell_columns.keys()):
            rows = [item.row for item in items if not item.cells[name]]
            if len(rows) == len(items) and not task.rules:
                raise InputError(
                    f"In {self.table.path}, {self.column(name)} is empty in every row: fill it, "
                    f"pass --column {name}=NAME, or take {{{name}}} out of the prompt."
                )
            doubts[f"with nothing for {{{name}}}"] = rows

        def has_twins(item: Item) -> bool:
            choices = (option_texts(prompt, item) for prompt in task.prompts)
            return any(len(set(texts)) < len(texts) for texts in choices)

        return doubts | {"with the same choice twice": [i.row for i in items if has_twins(i)]}


class ChoiceReader(_PlaceholderReader):
    """Turns each gold into the letter of its choice's position."""

    @cached_property
    def reading(self) -> GoldReading:
        prompt, file = self.task.prompts[0], self.task.own_file
        rows = [(draft.gold[0], option_texts(prompt, draft)) for draft in self.drafts.values()]
        remedy = f", or set gold_as in {file}" if file else ""
        return self.gold_as or golds.infer_reading(self.table.path, rows, remedy)

    def finish(self, draft: Item) -> Item:
        task = self.task
        choices = [option_texts(prompt, draft) for prompt in task.prompts]
        if not all(map(all, choices)):
            raise RowError("a choice is empty, so the later ones are in doubt")
        fewest = min(len(texts if task.rules else set(texts)) for texts in choices)
        if fewest < 2 or max(map(len, choices)) > len(ascii_uppercase):
            raise RowError(_TOO_FEW_OR_MANY)
        position = 0 if task.gold_as == "first" else self._gold_position(draft, choices)
        # A benchmark is scored as its authors do.
        twins = twin_letters(choices[0], position) if task.own_file and not task.rules else ()
        return super().finish(replace(draft, gold=(ascii_uppercase[position],), accepted=twins))

    def _gold_position(self, draft: Item, choices: Sequence[Sequence[str]]) -> int:
        """Find the gold among the choices of every prompt."""
        [gold], reading = draft.gold, self.reading
        if reading == "letter" and draft.letters:
            positions = {n for n, letter in enumerate(draft.letters) if letter == gold.upper()}
        else:
            matches = (golds.gold_position(gold, texts, reading) for texts in choices)
            positions = {position for position in matches if position is not None}
        if len(positions) > 1:
            raise InputError(
                f"The prompts of {self.task.where} have the gold of row {draft.row} in different "
                "places: list the choices of every prompt in the same order."
            )
        if not positions or max(positions) >= min(map(len, choices)):
            raise RowError(f"its gold names none of its choices (golds are read as {reading})")
        return positions.pop()


@dataclass
class LabelReader(_PlaceholderReader):
    """Turns each gold into the name of its class."""

    copies: Counter[str] = field(init=False, default_factory=Counter)  # by key
    flags_as, max_slices, shows_pictures = None, 100, False

    @cached_property
    def labels(self) -> tuple[Label, ...]:
        return labels_of(self.task, self.task.prompts[0]) if self.gold_columns else ()

    def finish(self, draft: Item) -> Item:
        gold = tuple(map(self._find_class, draft.gold, self.labels))
        key = digest(*draft.cells.values(), list(map(class_key, gold)))[:16]
        self.copies[key] += 1  # real test sets repeat some texts, and each needs a key of its own
        return replace(draft, gold=gold, key=f"{key}-{self.copies[key]}")

    def _find_class(self, gold: str, label: Label) -> str:
        if name := label.find(gold):
            return name
        if self.task.other_golds == "refuse":
            cells = {row: item.gold[self.labels.index(label)] for row, item in self.drafts.items()}
            unknown = {row: repr(text) for row, text in cells.items() if not label.find(text)}
            raise InputError(
                f"{self.table.path} has the gold {listing(dict.fromkeys(unknown.values()), 4)} "
                f"(row {listing(unknown, 4)}), which is no class in the labels of "
                f"{self.task.where}, {listing(label.classes)}: "
                'add it to labels, or set other_golds = "skip".'
            )
        if label.classes:
            raise RowError(f"{self.column(label.name)} is not one of {listing(label.classes)}")
        return class_key(gold)  # `classify` before any --label is known


class TextReader(_PlaceholderReader):
    """Reads every answer that a gold accepts, with the other spellings of one that means yes."""

    flags_as = "text"

    def read_gold(self, row: Row, column: str) -> list[str]:
        # An object with a `text` holds the answers, as in SQuAD, unless its fields are scored.
        cell = row.cell(column)
        if isinstance(cell, dict) and ("text" not in cell or "json_fields" in self.task.metrics):
            return [as_json(cell)]
        # lm-eval's rules keep cells as written, but its GSM8K is scored on the number alone.
        cut = bool(self.task.rules or not self.task.verbatim)
        return golds.read_answers(cell, column, self.task.verbatim, cut)

    def finish(self, draft: Item) -> Item:
        item = super().finish(draft)
        if self.task.verbatim or not item.gold:  # a scorer may need none
            return item
        yes = golds.spellings_of_yes(item.gold[0], " ".join(item.cells.values()), self.has_gold_no)
        return replace(item, gold=(*item.gold, *yes))


# By the task's kind.
ROW_READERS = {"choice": ChoiceReader, "label": LabelReader, "text": TextReader}


def commonest_spellings(values: Iterable[Value]) -> dict[Value, Value]:
    """Map each value to the commonest of those that differ from it only in case or spaces."""
    counts = Counter(values)
    folded = {value: " ".join(str(value).casefold().split()) for value in counts}
    commonest = {folded[value]: value for value, _ in reversed(counts.most_common())}
    return {value: commonest[folded[value]] for value in counts}


def subset_of(task: Task, row: Row) -> str:
    return str(row.cells.get(column_name(task.subsets.by), "")) if task.subsets else ""


def read_slice(row: Row, columns: Sequence[str]) -> Slice:
    """Read the row's value in each column of --by."""
    return {column: row.text(column) or "(empty)" for column in map(column_name, columns)}


def read_group(row: Row, column: str) -> str:
    """Read the row's value in the column of --group."""
    return row.text(column_name(column)).casefold()


def merge_slices(items: list[Item], column: str, max_slices: int | None = None) -> list[Item]:
    """Give values that differ only in letter case or spaces their commonest spelling."""
    spellings = commonest_spellings(item.slice[column] for item in items if column in item.slice)
    if max_slices and len({*spellings.values()}) > max_slices:
        raise InputError(f"--by {column} has over {max_slices} values: choose another column.")
    return [
        replace(item, slice=item.slice | {column: spellings[item.slice[column]]})
        if column in item.slice
        else item
        for item in items
    ]
