"""Find the column that plays each role, and any that says which split a row is in."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path

from pagella.core.errors import InputError, listing, rows_warning, unknown
from pagella.core.task import Task
from pagella.data.tables import Row, RowError, Table, column_name, read_table
from pagella.task.golds import flag_value
from pagella.task.labels import Label, labels_of

Roles = Mapping[str, Sequence[str]]  # the column names of each role
ID = ("id", "idtwitter", "idx", "qid", "question_id", "id_domanda")
_ID_AS_FLOAT = re.compile(r"\d{1,20}(?:[.,]\d{1,20})?(?:e\+?\d\d?)?", re.IGNORECASE)
RowsBySplit = dict[str | None, frozenset[int]]  # None has those that name no split
_SPLITS = {
    "test": r"test(?:ing|set)?|tst|prova|verifica|collaudo|held_?out|hold_?out",
    "dev": r"dev(?:el|elopment|set)?|val(?:id|idation|idazione)?|sviluppo"
    r"|eval(?:uation)?|valutazione",
    "train": r"train(?:ing|set)?|trn|addestramento|allenamento|apprendimento|few_?shots?",
}
_SPLIT_COLUMN = re.compile(r"split|partition|partizione|divisione|^fold$")
_FLAG_COLUMNS = {"is_test": ("train", "test"), "is_train": ("test", "train")}  # if false, if true


@dataclass(frozen=True)
class Splits:
    column: str
    test: Table  # with the rows to score in use, and the broken ones, to be skipped and named
    examples: Table | None
    warnings: list[str]


def read_in_layouts(
    task: Task, files: Sequence[Path], header: Collection[str], layouts: Sequence[Sequence[str]]
) -> Table:
    """Read a table by its header or, without one, in the layout that puts the classes right."""
    if len(layouts) > 1 and task.prompts[0].labels:
        label = labels_of(task, task.prompts[0])[0]
        for layout in layouts:
            with suppress(InputError):  # a wrong layout may suggest a wrong separator
                table = read_table(files, header, layout)
                # The first after the id, since another label's column may have the same classes.
                columns = (name for name in table.columns[1:] if holds_classes(table, name, label))
                if next(columns, None) == label.name:
                    return table
    return read_table(files, header, layouts[0] if layouts else ())


def holds_classes(table: Table, column: str, label: Label) -> bool:
    """Whether most of a column's cells name a class."""
    count = sum(label.find(str(row.cells.get(column))) is not None for row in table.rows)
    return 2 * count > len(table.rows)


def column_roles(options: Iterable[str], roles: Collection[str]) -> dict[str, str]:
    """Parse each `--column ROLE=NAME`."""
    columns: dict[str, str] = {}
    for option in options:
        role, _, name = (part.strip() for part in option.partition("="))
        if not name:
            raise InputError(
                f"--column {option!r} is not ROLE=NAME, with a role of {listing(roles)}."
            )
        if role not in roles:
            raise unknown("role for --column", role, roles)
        if role in columns:
            raise InputError(f"--column names the {role} twice: keep one.")
        columns[role] = name
    return columns


def find_columns(
    table: Table,
    roles: Roles,
    named: Mapping[str, str],
    fits: Callable[[str, str], bool] = lambda role, column: True,
) -> dict[str, str]:
    """Map roles to their columns. `named` come from --column, and `fits` breaks a tie.

    If several columns could still play a role, the user is asked to choose.
    """
    assigned = {
        role: table.require(name, remedy=f"correct --column {role}={name}")
        for role, name in named.items()
        if role in roles
    }
    for role, names in roles.items():
        if role in assigned:
            continue
        free = [
            column
            for column in dict.fromkeys(filter(None, map(table.find, names)))
            if not any(_overlap(column, other) for other in assigned.values())
        ]
        filled = _drop_duplicates(table, [column for column in free if has_content(table, column)])
        # A name that another role goes by, as `text` does, yields to one that is this role's alone.
        shared = {column_name(name) for other in roles.keys() - {role} for name in roles[other]}
        candidates = [column for column in filled if column not in shared] or filled or free[:1]
        if len(candidates) > 1:
            candidates = [column for column in candidates if fits(role, column)] or candidates
        if len(candidates) > 1:
            raise InputError(
                f"In {table.path}, each of {listing(candidates)} could be the {role}: "
                f"choose one, as in --column {role}={candidates[-1]}."
            )
        if candidates:
            assigned[role] = candidates[0]
    return assigned


def has_content(table: Table, column: str) -> bool:
    return any(not row.problem and row.cell(column) for row in table.rows)


def read_id(row: Row, column: str | None) -> str:
    """Read an id as digits, even if a spreadsheet has made it `5014366382.0` or `5.2847E+17`."""
    try:
        text = row.text(column)
    except RowError:
        if row.problem:
            raise
        return str(row.cell(column))  # such as a date
    if text.isdecimal() or not _ID_AS_FLOAT.fullmatch(text) or text.isalnum():
        return text
    number = Decimal(text.replace(",", "."))
    return str(int(number)) if number == int(number) else text


def _overlap(one: str, other: str) -> bool:
    """Whether one column is the other or a part of it, as `answers.text` is of `answers`."""
    return one == other or one.startswith(other + ".") or other.startswith(one + ".")


def _drop_duplicates(table: Table, columns: Sequence[str]) -> list[str]:
    """Drop a column that repeats another's cells, and an object whose field is listed too."""
    if len(columns) < 2:
        return list(columns)
    rows = [row for row in table.rows if not row.problem]
    by_cells: dict[str, str] = {}
    for column in columns:
        if not any(other.startswith(column + ".") for other in columns):
            by_cells.setdefault(repr([row.cell(column) for row in rows]), column)
    return list(by_cells.values())


def find_splits(task: Task, table: Table, expected: Sequence[str]) -> Splits | None:
    """Look for a column that names each row's split, among those that the task does not expect.

    Unless the column's name says so too, all its values must be splits, and one the training set.
    """
    taken = {*map(column_name, [*expected, *task.ignore, task.subsets.by if task.subsets else ""])}
    for column in sorted(table.columns, key=lambda name: not _SPLIT_COLUMN.search(name)):
        cells = {row.number: row.cell(column) for row in table.rows if not row.problem}
        values = {cell for cell in cells.values() if isinstance(cell, str)}
        if column in taken or not 1 < len(values) <= 20:
            continue
        split_of = {value: parse_split(column, value) for value in values if value}
        splits = set(split_of.values())
        if not _SPLIT_COLUMN.search(column) and (None in splits or "train" not in splits):
            continue
        rows = {
            split: frozenset(n for n, cell in cells.items() if split_of.get(str(cell)) == split)
            for split in (*_SPLITS, None)
        }
        if rows["test"] or rows["dev"]:
            return _split_table(task, table, column, rows)
    return None


def split_column(table: Table, expected: Collection[str]) -> str | None:
    """Find a column whose name alone says that it holds each row's split."""
    free = (name for name in table.columns if name not in map(column_name, expected))
    return next(
        (name for name in free if _SPLIT_COLUMN.search(name) or name in _FLAG_COLUMNS), None
    )


def _split_table(task: Task, table: Table, column: str, rows: RowsBySplit) -> Splits:
    scored, warnings = "test" if rows["test"] else "dev", []
    if len(rows[scored]) != task.size:  # or else they are the official test set
        warnings.append(
            f"Only the {len(rows[scored]):,} {scored} rows of {len(table.rows):,} are scored, "
            f"as the column {column} says: --by {column} scores every split."
        )
    if rows[None]:
        warnings.append(rows_warning(f"left out: {column} names no split", sorted(rows[None])))
    test = replace(table, in_use=rows[scored] | {row.number for row in table.rows if row.problem})
    examples = rows["train"] or rows["dev"] - rows[scored]
    return Splits(column, test, replace(table, in_use=examples) if examples else None, warnings)


def parse_split(column: str, value: str) -> str | None:
    """Name the split that a cell means: `Test set`, `test_2` and `in-domain test` are `test`."""
    if column in _FLAG_COLUMNS:
        return None if (flag := flag_value(value)) is None else _FLAG_COLUMNS[column][flag]
    plain = re.sub(r"(held|hold|few)[ _-]", r"\1", unicodedata.normalize("NFKC", value).casefold())
    words = re.findall(r"[^\W\d_]+", plain[:100])
    splits = (name for word in words for name in _SPLITS if re.fullmatch(_SPLITS[name], word))
    return next(splits, None) if len(words) <= 3 else None
