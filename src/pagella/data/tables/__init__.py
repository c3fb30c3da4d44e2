"""The one table reader: CSV, TSV, JSON, JSON Lines, spreadsheets, Parquet and Arrow."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pagella.core.errors import InputError
from pagella.data.tables.grids import read_delimited, read_spreadsheet, stream_delimited
from pagella.data.tables.objects import (
    has_json_lines,
    read_arrow,
    read_json,
    stream_arrow,
    stream_json,
)
from pagella.data.tables.rows import Cell as Cell
from pagella.data.tables.rows import Embedded as Embedded
from pagella.data.tables.rows import Row as Row
from pagella.data.tables.rows import RowError as RowError
from pagella.data.tables.rows import Table as Table
from pagella.data.tables.rows import Unreadable as Unreadable
from pagella.data.tables.rows import as_written as as_written
from pagella.data.tables.rows import cell_text as cell_text
from pagella.data.tables.rows import class_index as class_index
from pagella.data.tables.rows import column_name as column_name
from pagella.data.tables.rows import unstyled as unstyled
from pagella.data.tables.rows import usable_rows as usable_rows
from pagella.data.text import check_file, is_large

_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
_JSON = (".json", ".jsonl", ".ndjson")
_ARROW = (".parquet", ".arrow")
_TEXT = (".csv", ".tsv", *_JSON)
TABLE_SUFFIXES = (*_TEXT, *_ARROW, *_SPREADSHEETS, *(f"{suffix}.gz" for suffix in _TEXT))


def is_table(path: Path) -> bool:
    return path.name.lower().endswith(TABLE_SUFFIXES)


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


def stream_rows(path: Path, expected: Collection[str]) -> Iterator[Row]:
    """Yield a file's rows. A large one is not loaded, unless it is a sheet or one JSON document."""
    names, suffix = {column_name(name) for name in expected}, _suffix(path)
    if not is_large(path) or suffix in _SPREADSHEETS:
        return iter(_read_file(path, names, ()).rows)
    if suffix in _JSON:
        return stream_json(path) if has_json_lines(path) else iter(read_json(path, names).rows)
    return stream_arrow(path) if suffix in _ARROW else stream_delimited(path, names)


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _read_file(path: Path, expected: set[str], headerless: Sequence[str]) -> Table:
    check_file(path)
    suffix = _suffix(path)
    if suffix in _JSON:
        return read_json(path, expected)
    if suffix in _ARROW:
        return read_arrow(path, expected)
    if suffix in _SPREADSHEETS:
        return read_spreadsheet(path, expected, headerless)
    return read_delimited(path, expected, headerless)
