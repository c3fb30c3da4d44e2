"""Which column plays which role. Each role has just one that fits, or the user is asked."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

from pagella.core.errors import InputError, listing
from pagella.data.tables import Row, RowError, Table, column_name, read_table
from pagella.task.labels import Label
from pagella.task.templates import role_of

Roles = Mapping[str, Sequence[str]]  # the names that each goes by
ID = ("id", "idtwitter", "idx", "qid", "question_id", "id_domanda")
_ID_AS_FLOAT = re.compile(r"\d{1,20}(?:[.,]\d{1,20})?(?:e\+?\d\d?)?", re.IGNORECASE)


def read_headerless(
    files: Sequence[Path],
    expected: Collection[str],
    layouts: Sequence[Sequence[str]],
    label: Label | None,
) -> Table:
    """Read a table by its header or, without one, in the layout that finds classes in it."""
    for layout in layouts if len(layouts) > 1 else ():
        with suppress(InputError):  # a wrong layout may suggest a wrong separator
            table = read_table(files, expected, layout)
            # The first after the id, since another label's column may have the same classes.
            classed = (name for name in table.columns[1:] if label and holds(table, name, label))
            if label and next(classed, None) == label.name:
                return table
    return read_table(files, expected, layouts[0] if layouts else ())


def holds(table: Table, column: str, label: Label) -> bool:
    """Whether most of its cells name a class."""
    classed = sum(label.find(str(row.cells.get(column))) is not None for row in table.rows)
    return 2 * classed > len(table.rows)


def find_columns(
    table: Table,
    roles: Roles,
    named: Mapping[str, str],
    fits: Callable[[str, str], bool] = lambda role, column: True,
) -> dict[str, str]:
    """The column of each role that has one. `named` are those that --column settled."""
    found = {
        role: table.require(name, remedy=f"correct --column {role}={name}")
        for role, name in named.items()
        if role in roles
    }
    for role, names in roles.items():
        if role in found:
            continue
        taken = set(found.values())
        free = [
            column
            for column in dict.fromkeys(filter(None, map(table.find, names)))
            if not any(_overlap(column, other) for other in taken)
        ]
        filled = _distinct(table, [column for column in free if has_content(table, column)])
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
            found[role] = candidates[0]
    return found


def unused_columns(table: Table, used: Iterable[str]) -> list[str]:
    roots = {each for name in map(column_name, used) for each in (name, role_of(name))}
    return [name for name in table.columns if name not in roots and has_content(table, name)]


def has_content(table: Table, column: str) -> bool:
    return any(not row.problem and row.cell(column) for row in table.rows)


def read_id(row: Row, column: str | None) -> str:
    """An id as digits, even if a spreadsheet has made it `5014366382.0` or `5.2847E+17`."""
    try:
        written = row.text(column)
    except RowError:
        if row.problem:
            raise
        return str(row.cell(column))  # such as a date
    if written.isdecimal() or not _ID_AS_FLOAT.fullmatch(written) or written.isalnum():
        return written
    number = Decimal(written.replace(",", "."))
    return str(int(number)) if number == int(number) else written


def _overlap(one: str, other: str) -> bool:
    """`answers` and `answers.text` do; `question.stem` and `question.choices` do not."""
    return one == other or one.startswith(other + ".") or other.startswith(one + ".")


def _distinct(table: Table, columns: Sequence[str]) -> list[str]:
    """Columns with the same cells are no choice, and nor is an object beside its own field."""
    if len(columns) < 2:
        return list(columns)
    rows = [row for row in table.rows if not row.problem]
    by_cells: dict[str, str] = {}
    for column in columns:
        if not any(other.startswith(column + ".") for other in columns):
            by_cells.setdefault(repr([row.cell(column) for row in rows]), column)
    return list(by_cells.values())
