"""A user's file of ways to word a task."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pagella.core import limits
from pagella.core.errors import InputError
from pagella.core.task import Wording
from pagella.data.tables import Row, RowError, Table, cell_text, read_table

_NAME, _TEMPLATE, _WORDS = ("name", "nome"), ("template", "prompt"), ("words", "label", "parole")
_MOST = 100


def read_wordings(path: Path) -> list[Wording]:
    """No row is skipped, since the mean of the others would pass for the mean of all."""
    table = read_table(path, [*_NAME, *_TEMPLATE, *_WORDS])
    if not table.find(*_WORDS):
        table.require(*_TEMPLATE, remedy="give it a column template, a column words, or both")
    limits.enforce(path, len(table.rows), _MOST, "wordings")
    wordings = [_wording(table, row) for row in table.rows]
    _check_distinct(path, wordings)
    return wordings


def _wording(table: Table, row: Row) -> Wording:
    try:
        cell = row.cell(table.find(*_WORDS))
        parts = cell if isinstance(cell, list) else re.split("[;\n]", cell_text(cell, "words"))
        words = (cell_text(part, "words").strip() for part in parts)
        return Wording(
            name=row.text(table.find(*_NAME)) or str(row.number),
            template=row.text(table.find(*_TEMPLATE)).replace("\\n", "\n"),
            words=tuple(filter(None, words)),
        )
    except RowError as error:
        raise InputError(f"Row {row.number} of {table.path} cannot be read: {error}.") from None


def _check_distinct(path: Path, wordings: Sequence[Wording]) -> None:
    if len(wordings) < 2:
        raise InputError(f"{path} has one wording, and nothing to compare it with: add a row.")
    [(name, uses)] = Counter(wording.name for wording in wordings).most_common(1)
    if uses > 1:
        raise InputError(f"{path} has two wordings called {name!r}: rename one.")
    first_rows: dict[object, int] = {}
    for row, wording in enumerate(wordings, 1):
        first = first_rows.setdefault((wording.template, frozenset(wording.words)), row)
        if first != row:
            raise InputError(f"Rows {first} and {row} of {path} are one wording: remove either.")
