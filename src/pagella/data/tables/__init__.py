"""The one table reader: CSV, TSV, JSON, JSON Lines, spreadsheets and Parquet. Cells stay text."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from pagella.core.errors import InputError
from pagella.data.tables.grids import read_delimited, read_spreadsheet
from pagella.data.tables.objects import read_json, read_parquet
from pagella.data.tables.rows import (
    Cell,
    Embedded,
    Row,
    RowError,
    Table,
    Unreadable,
    as_written,
    cell_text,
    column_name,
    unstyled,
    usable_rows,
)
from pagella.data.text import check_file

__all__ = [
    "TABLE_SUFFIXES",
    "Cell",
    "Embedded",
    "Row",
    "RowError",
    "Table",
    "Unreadable",
    "as_written",
    "cell_text",
    "column_name",
    "read_table",
    "unstyled",
    "usable_rows",
]

_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
_JSON = (".json", ".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", *_JSON, *_SPREADSHEETS)


def read_table(
    files: Path | Sequence[Path], expected: Collection[str], headerless: Sequence[str] = ()
) -> Table:
    """Read a file, or the shards of one table.

    The header is the row that holds most of the `expected` names, which also settles the
    separator and the sheet. If no row holds any, the columns are `headerless`, where given.
    In nested JSON, the names settle at which level the rows are.
    """
    paths = [files] if isinstance(files, Path) else files
    names = {column_name(name) for name in expected}
    shards = [_read_file(path, names, headerless) for path in paths]
    rows = [row for shard in shards for row in shard.rows]
    if not rows:
        raise InputError(f"{paths[0]} has no rows of data.")
    columns = tuple(dict.fromkeys(column for shard in shards for column in shard.columns))
    return Table(paths[0], columns, [replace(row, number=n) for n, row in enumerate(rows, 1)])


def _read_file(path: Path, expected: set[str], headerless: Sequence[str]) -> Table:
    check_file(path)
    suffix = path.suffix.lower()
    if suffix in _JSON:
        return read_json(path, expected)
    if suffix == ".parquet":
        return read_parquet(path, expected)
    if suffix in _SPREADSHEETS:
        return read_spreadsheet(path, expected, headerless)
    return read_delimited(path, expected, headerless)
