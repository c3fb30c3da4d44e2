"""The columns that data and submissions share: what they are called and how their cells read."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

from pagella.core.errors import InputError, listing
from pagella.core.tables import Row, RowError, Table, read_table
from pagella.evalita.labels import Label

ID = ("id", "idtwitter")
TEXT = ("text", "full_text", "testo", "sentence", "frase")
_ONLY_LABEL = ("label", "gold", "etichetta")
_ID_AS_FLOAT = re.compile(r"\d{1,20}(?:[.,]\d{1,20})?(?:e\+?\d\d?)?", re.IGNORECASE)


def label_names(label: Label, labels: Sequence[Label]) -> tuple[str, ...]:
    return (label.name, *_ONLY_LABEL) if len(labels) == 1 else (label.name,)


def read_labelled(
    files: Sequence[Path],
    labels: Sequence[Label],
    layouts: Sequence[Sequence[str]],
    others: Collection[str] = (),
) -> Table:
    """Read a table by its header or, without one, in the layout that finds classes in it."""
    names = [name for label in labels for name in label_names(label, labels)]
    expected = {*ID, *TEXT, *names, *others}
    for layout in layouts if len(layouts) > 1 else ():
        with suppress(InputError):  # a wrong layout may suggest a wrong separator
            table = read_table(files, expected, layout)
            if _first_classed_column(table, labels[0]) == labels[0].name:
                return table
    return read_table(files, expected, layouts[0] if layouts else ())


def _first_classed_column(table: Table, label: Label) -> str | None:
    """The first after the id, since another label's column may follow with the same classes."""
    for column in table.columns[1:]:
        classed = sum(label.find(str(row.cells.get(column))) is not None for row in table.rows)
        if 2 * classed > len(table.rows):
            return column
    return None


def read_id(row: Row, column: str | None) -> str:
    """An id as digits, even if a spreadsheet has made it `5014366382.0` or `5.2847E+17`."""
    written = row.text(column)
    if written.isdecimal() or not _ID_AS_FLOAT.fullmatch(written) or written.isalnum():
        return written
    number = Decimal(written.replace(",", "."))
    return str(int(number)) if number == int(number) else written


def read_class(row: Row, column: str, label: Label) -> str:
    written = row.text(column)
    if not written:
        raise RowError(f"{column} is empty")
    if (name := label.find(written)) is None:
        raise RowError(f"{column} is not one of {listing(label.classes)}")
    return name
