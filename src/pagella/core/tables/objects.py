"""Tables whose rows name their own cells: JSON, JSON Lines and Parquet."""

import json
from collections.abc import Iterable
from pathlib import Path

from pagella.core import limits
from pagella.core.errors import InputError
from pagella.core.tables.rows import Row, Table, check_distinct, column_name, to_cell
from pagella.core.text import read_text

# Numbers keep their spelling, and the bare NaN that pandas writes is an empty cell.
_DECODER = json.JSONDecoder(
    parse_float=str, parse_int=str, parse_constant=lambda _: "", strict=False
)


def read_json(path: Path) -> Table:
    text = read_text(path)
    whole = _decode(path, text)
    if isinstance(whole, json.JSONDecodeError):
        lines = [_decode(path, line) for line in text.split("\n") if line.strip()]
        if lines and sum(isinstance(line, dict) for line in lines) * 2 < len(lines):
            raise InputError(f"{path} is not valid JSON at line {whole.lineno}: {whole.msg}.")
        return _table(path, lines)
    if isinstance(whole, dict) and path.suffix.lower() == ".json":
        # A list of rows is often wrapped, as in {"version": 1, "data": [...]}.
        lists = [part for part in whole.values() if isinstance(part, list) and part]
        if len(lists) == 1 and isinstance(lists[0][0], dict) and len(lists[0][0]) > 1:
            return _table(path, lists[0])
    return _table(path, whole if isinstance(whole, list) else [whole])


def read_parquet(path: Path) -> Table:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(path) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            unpacked = sum(group.total_byte_size for group in groups)
            limits.enforce(path, unpacked, limits.FILE_BYTES, "bytes once unpacked")
            cells = file.metadata.num_rows * file.metadata.num_columns
            limits.enforce(path, cells, limits.SHEET_CELLS, "cells")
            return _table(path, file.read().to_pylist())
    except pyarrow.ArrowException as error:
        raise InputError(f"{path} is not a readable Parquet file: {error}") from None


def _decode(path: Path, text: str) -> object:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        return error
    except RecursionError:
        raise limits.exceeded(path, limits.NESTING, "levels of nesting") from None


def _table(path: Path, objects: Iterable[object]) -> Table:
    rows = []
    for value in objects:
        if not isinstance(value, dict):
            rows.append(Row({}, "not a valid JSON object"))
            continue
        names = [column_name(name) for name in value]
        check_distinct(path, names)
        cells = [to_cell(part, path) for part in value.values()]
        if any(cells) or len(cells) == 1:  # {"response": ""} is an empty reply, not an empty row
            rows.append(Row(dict(zip(names, cells, strict=True))))
    return Table(path, tuple(dict.fromkeys(name for row in rows for name in row.cells)), rows)
