"""A sealed benchmark: its rows in a random order, each with a checksum of that order."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from pagella.core.cache import write_whole
from pagella.core.digests import digest_each, shuffled
from pagella.core.errors import InputError
from pagella.data.tables import Cell, Row, RowError, Table, cell_text

COLUMN = "pagella_seal"


def write_sealed(table: Table, out: Path, seed: int) -> None:
    suffix = out.suffix.lower()
    if suffix not in (".csv", ".jsonl"):
        raise InputError(f"A sealed file is CSV or JSON Lines: end {out.name} in .csv or .jsonl.")
    for row in table.rows:
        _check_writable(table, row, suffix)
    columns = [*(name for name in table.columns if name != COLUMN), COLUMN]
    rows = shuffled(table.rows, seed, "seal")
    seal = {COLUMN: _checksum(rows)}
    lines = [_line({**row.cells, **seal}, columns, suffix) for row in rows]
    header = _line({name: name for name in columns}, columns, suffix) if suffix == ".csv" else ""
    content = "".join([header, *lines]).encode()
    # Whatever is there may be the data itself, or an order that is already published.
    if out.exists() and (out.is_dir() or out.read_bytes() != content):
        raise InputError(f"{out} exists, and sealing overwrites nothing: choose another name.")
    write_whole(out, [content])


def is_intact(table: Table) -> bool:
    """Tell whether the rows are those that were sealed, in that order."""
    checksum = _checksum(table.rows)
    return all(row.cells.get(COLUMN) == checksum for row in table.rows)


def published_lines(table: Table) -> list[str]:
    """Write each row as the sealed file has it, which is what a crawler would have taken."""
    flat = all(isinstance(cell, str) for row in table.rows for cell in row.cells.values())
    suffix = ".csv" if flat and "json" not in table.path.suffix.lower() else ".jsonl"
    return [_line(row.cells, table.columns, suffix) for row in table.rows]


def _check_writable(table: Table, row: Row, suffix: str) -> None:
    where = f"Row {row.number} of {table.path}"
    if row.problem:
        raise InputError(f"{where} would be lost ({row.problem}): correct it before sealing.")
    for column, cell in row.cells.items():
        if isinstance(cell, list | dict):
            if suffix == ".csv":
                raise InputError(f"{where} has a list or an object in {column}: seal as .jsonl.")
        else:
            try:
                cell_text(cell, column)
            except RowError as error:
                raise InputError(f"{where} cannot be sealed, as {error}.") from None


def _checksum(rows: Sequence[Row]) -> str:
    """Compute the seal. It is the same in every row, and starts with a letter to stay text."""
    contents = (
        sorted((name, cell) for name, cell in row.cells.items() if cell and name != COLUMN)
        for row in rows
    )
    return "s" + digest_each(contents)[:7]


def _line(cells: Mapping[str, Cell], columns: Sequence[str], suffix: str) -> str:
    row = {name: cells.get(name, "") for name in columns}
    if suffix == ".jsonl":
        return json.dumps(row, ensure_ascii=False, default=str) + "\n"
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(row.values())
    return line.getvalue()
