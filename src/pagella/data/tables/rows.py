"""A table's rows, and the rule that none is dropped silently."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from functools import lru_cache
from pathlib import Path
from typing import TypeAlias, TypeVar

from pagella.core import limits
from pagella.core.errors import InputError, listing, rows_warning
from pagella.data.text import normalise, storable

T = TypeVar("T")
Moment = date | time | timedelta
Cell: TypeAlias = "str | Moment | Unreadable | list[Cell] | dict[str, Cell]"
_LAST_STEP = re.compile(r"(?:\.([^.[]*)|\[(\d{1,9})\])\Z")


class RowError(Exception):
    """Why one row cannot be used, in words that fit after "skipped:"."""


@dataclass(frozen=True)
class Unreadable:
    """A cell that cannot be read as text. Its row is skipped only if the cell is used."""

    reason: str  # in words that fit after the column's name


@dataclass(frozen=True)
class Embedded(Unreadable):
    """A whole file in a cell, as Parquet holds the Hub's pictures."""

    reason: str = field(default="holds a file, not text", init=False)
    content: bytes = field(repr=False)


class CellText(str):
    """A cell's text, with another form of it: see `as_written`, `unstyled` and `class_index`."""

    def __new__(cls, text: str, **other_forms: str) -> "CellText":
        cell = super().__new__(cls, normalise(text).strip())
        vars(cell).update(other_forms)
        return cell


class JsonText(str):
    """A number, boolean or null as JSON spells it, or "" for null. `Row.typed` restores it."""

    __slots__ = ()


class _ByColumn(dict[str, object]):
    """A row in which `Domanda` finds `domanda`, since column names lose their case when read."""

    def __missing__(self, name: str) -> object:
        if column_name(name) in self.keys():
            return self[column_name(name)]
        raise KeyError(name)

    def __contains__(self, name: object) -> bool:
        return super().__contains__(column_name(str(name)))

    def get(self, name: str, default: object = None) -> object:
        return super().get(column_name(name), default)


@dataclass(frozen=True)
class Row:
    cells: Mapping[str, Cell]
    problem: str = ""  # why none of its cells can be trusted
    number: int = 0  # among the data rows, from 1; empty rows do not count
    hidden: bool = False  # in its sheet
    # Pictures that float over it in its sheet, each with the column in which it starts.
    pasted: tuple[tuple[str, Unreadable], ...] = ()

    def cell(self, column: str | None) -> Cell:
        """Get a column's cell, or the part of it at a dotted name like `answers.text[0]`."""
        if self.problem:
            raise RowError(self.problem)
        cell = _lookup(self.cells, column) if column else None
        return "" if cell is None else cell

    def has(self, column: str) -> bool:
        return column in self.cells or _lookup(self.cells, column) is not None

    def text(self, column: str | None) -> str:
        """Get the cell's text, or "" if it is empty or the table has no such column."""
        return cell_text(self.cell(column), column)

    def text_or_json(self, column: str) -> str:
        """Get the cell's text or, if it holds a list or an object, that as JSON."""
        if isinstance(cell := self.cell(column), list | dict):
            return as_json(cell)
        return cell_text(cell, column)

    def typed(self) -> dict[str, object]:
        """Copy the cells as Python values, with the types that the file gave them."""
        return _ByColumn({column: _typed(cell) for column, cell in self.cells.items()})


@dataclass(frozen=True)
class Table:
    path: Path
    columns: tuple[str, ...]  # as `column_name` gives them
    rows: Sequence[Row]
    in_use: frozenset[int] | None = None  # the numbers of one split's rows, where it has several

    def __post_init__(self) -> None:
        _check_distinct(self.path, self.columns)

    @property
    def rows_in_use(self) -> Sequence[Row]:
        return [row for row in self.rows if self.in_use is None or row.number in self.in_use]

    def find(self, *names: str) -> str | None:
        """Find the first of these columns, or dotted names, that the table has."""
        return next(filter(self._has, map(column_name, names)), None)

    def require(self, *names: str, remedy: str = "rename one") -> str:
        if column := self.find(*names):
            return column
        raise InputError(self.lacks(names[0], remedy))

    def lacks(self, column: str, remedy: str) -> str:
        return f"{self.path} has no column {column!r}, only {listing(self.paths(), 15)}: {remedy}."

    def paths(self) -> tuple[str, ...]:
        """List the columns, and then the dotted names of the fields of their objects."""
        # The rows of one parent share its objects.
        objects = {
            (name, id(cell)): cell
            for row in self.rows
            for name, cell in row.cells.items()
            if isinstance(cell, dict)
        }
        fields = (path for (name, _), cell in objects.items() for path in _dotted_names(name, cell))
        return tuple(dict.fromkeys([*self.columns, *fields]))

    def _has(self, name: str) -> bool:
        cells = (_lookup(row.cells, name) for row in self.rows) if _LAST_STEP.search(name) else ()
        return name in self.columns or any(cell is not None for cell in cells)


def _dotted_names(name: str, cell: Cell) -> Iterator[str]:
    for key, part in cell.items() if isinstance(cell, dict) else ():
        if "." not in key and "[" not in key:  # or no dotted name would reach it
            yield (path := f"{name}.{column_name(key)}")
            yield from _dotted_names(path, part)


def as_json(cell: Cell) -> str:
    return json.dumps(_typed(cell), ensure_ascii=False, default=str)


def _typed(cell: Cell) -> object:
    match cell:
        case JsonText():
            return json.loads(cell or "null")
        case str():
            return str(as_written(cell))
        case list():
            return list(map(_typed, cell))
        case dict():
            return {key: _typed(part) for key, part in cell.items()}
        case Unreadable():
            return cell.content if isinstance(cell, Embedded) else None
    return cell


def _lookup(cells: Mapping[str, Cell], name: str, depth: int = 0) -> "Cell | None":
    """Get the cell at a dotted name. The longest start of it that is a column wins."""
    if name in cells or depth > limits.NESTING or not (step := _LAST_STEP.search(name)):
        return cells.get(name)
    parent = _lookup(cells, column_name(name[: step.start()]), depth + 1)
    return _step(parent, int(step[2]) if step[2] else column_name(step[1]))


def _step(cell: "Cell | None", step: str | int) -> "Cell | None":
    match cell, step:
        case dict() as fields, str():
            return next((part for key, part in fields.items() if column_name(key) == step), None)
        case list() as parts, int() as index:
            return parts[index] if index < len(parts) else None
        case list() as parts, str():
            values = [_step(part, step) for part in parts]
            if any(value is not None for value in values):
                return ["" if value is None else value for value in values]
    return None


@lru_cache(maxsize=1024)
def column_name(name: str) -> str:
    return re.sub(r"[\s_]+", "_", normalise(name).casefold().strip())


def cell_text(cell: Cell, column: str | None) -> str:
    if isinstance(cell, list | dict):
        raise RowError(f"{column} holds a list or an object, not text")
    if isinstance(cell, Unreadable):
        raise RowError(f"{column} {cell.reason}")
    if not isinstance(cell, str):
        raise RowError(
            f"the spreadsheet turned {column} into a date or time, as it does with 3/4; "
            "format the column as text and type it again"
        )
    return cell


def as_written(text: str) -> str:
    """Return a cell's text as the file has it, before trimming and normalisation."""
    return getattr(text, "original", text)


def class_index(text: str) -> str:
    """Return the number behind a ClassLabel's name, and any other text as it is."""
    return getattr(text, "number", text)


def unstyled(value: T) -> T | str:
    """Remove the tags of a sheet's styles, which are no part of a gold or a column's name."""
    return getattr(value, "plain", value)


def to_cell(value: object, path: Path, depth: int = 0) -> Cell:
    """Convert a typed value to the text that its author saw."""
    match value:
        case str():
            limits.enforce(path, len(value), limits.CELL_CHARACTERS, "characters in a cell")
            if isinstance(value, CellText | JsonText):
                return value
            original = storable(value)
            is_tidy = normalise(original).strip() == original
            return original if is_tidy else CellText(original, original=original)
        case bytes():
            return Embedded(value) if value else ""
        case None:
            return JsonText()
        case int():  # booleans too
            return JsonText(json.dumps(value))
        case float():  # a spreadsheet shows 15 digits, and 1.0 as 1
            whole = value.is_integer() and abs(value) < 1e21
            text = "" if value != value else str(int(value)) if whole else f"{value:.15g}"
            return text if text.endswith("inf") else JsonText(text)
        case date() | time() | timedelta() | Unreadable():
            return value
        case list() | dict():
            limits.enforce(path, depth + 1, limits.NESTING, "levels of nesting")
            if isinstance(value, list):
                return [to_cell(part, path, depth + 1) for part in value]
            return {str(key): to_cell(part, path, depth + 1) for key, part in value.items()}
    return str(value)


def to_row(fields: Mapping[str, object], path: Path) -> Row:
    """Convert an object that names its own cells, as in JSON or Parquet."""
    names = list(map(column_name, fields))
    _check_distinct(path, list(filter(None, names)))
    return Row(dict(zip(names, (to_cell(part, path) for part in fields.values()), strict=True)))


def _check_distinct(path: Path, columns: Sequence[str]) -> None:
    if len(set(columns)) < len(columns):
        [(column, _)] = Counter(columns).most_common(1)
        raise InputError(f"{path} has two columns called {column!r}: rename one.")


def usable_rows(table: Table, read_row: Callable[[Row], T]) -> tuple[list[T], list[str]]:
    """Read each row. Those that raise RowError are counted and named in the warnings."""
    items: list[T] = []
    skipped: defaultdict[str, list[int]] = defaultdict(list)
    for row in table.rows:
        try:
            items.append(read_row(row))
        except RowError as error:
            skipped[str(error)].append(row.number)
    warnings = [rows_warning(f"skipped: {reason}", rows) for reason, rows in skipped.items()]
    if not items:
        raise InputError(f"{table.path} has no usable row. {' '.join(warnings[:3])}")
    return items, warnings
