"""Tables whose rows name their own cells: JSON, JSON Lines and Parquet."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from pathlib import Path

from pagella.core import limits
from pagella.core.errors import InputError, listing
from pagella.data.tables.rows import Cell, Row, Table, check_distinct, column_name, to_cell
from pagella.data.text import decoded

# Numbers keep their spelling, and the bare NaN that pandas writes is an empty cell.
_DECODER = json.JSONDecoder(
    parse_float=str, parse_int=str, parse_constant=lambda _: "", strict=False
)
# A passage, an option or an entity may have these as well as a row, so they do not mark one.
_ANY_LEVEL = {
    *("id", "text", "testo", "type", "tipo", "grade", "grado"),
    *("passage", "brano", "context", "contesto"),
}
_PARTS_OF_A_ROW = {
    *("options", "choices", "answers", "opzioni", "scelte", "risposte", "alternative"),
    *("entities", "entità", "spans", "relations", "annotations", "tokens"),
}
_WRAPPERS = {"data", "rows", "items", "records", "examples"}


def read_json(path: Path, expected: Set[str] = frozenset()) -> Table:
    text = decoded(path)
    whole = _decode(path, text)
    if isinstance(whole, json.JSONDecodeError):
        lines = [_decode(path, line) for line in text.split("\n") if line.strip()]
        if lines and sum(isinstance(line, dict) for line in lines) * 2 < len(lines):
            raise InputError(f"{path} is not valid JSON at line {whole.lineno}: {whole.msg}.")
        return _table(path, _rows(path, lines), expected)
    if isinstance(whole, dict) and path.suffix.lower() == ".json":
        return _table(path, _unwrapped(path, whole, expected), expected)
    return _table(path, _rows(path, whole if isinstance(whole, list) else [whole]), expected)


def read_parquet(path: Path, expected: Set[str] = frozenset()) -> Table:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(path) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            unpacked = sum(group.total_byte_size for group in groups)
            limits.enforce(path, unpacked, limits.FILE_BYTES, "bytes once unpacked")
            cells = file.metadata.num_rows * file.metadata.num_columns
            limits.enforce(path, cells, limits.SHEET_CELLS, "cells")
            return _table(path, _rows(path, file.read().to_pylist()), expected)
    except pyarrow.ArrowException as error:
        raise InputError(f"{path} is not a readable Parquet file: {error}") from None


def _decode(path: Path, text: str) -> object:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        return error
    except RecursionError:
        raise limits.exceeded(path, limits.NESTING, "levels of nesting") from None


def _unwrapped(path: Path, whole: dict[str, object], expected: Set[str]) -> list[Row]:
    """A list of rows is often wrapped, as in {"version": 1, "data": [...]}."""
    lists = [(key, part) for key, part in whole.items() if isinstance(part, list) and part]
    match lists:
        case [(key, [dict() as first, *_] as rows)] if len(first) > 1:
            name = column_name(key)
            beside = set(map(column_name, whole)) - {name, "id", "type", "label"}
            if name in _WRAPPERS and not beside & expected:  # the rest describes the file
                return _rows(path, rows)
            if name in _WRAPPERS or not beside & expected:
                return _descend(path, _rows(path, [whole]), name)
    return _rows(path, [whole])


def _rows(path: Path, objects: Iterable[object], *, converted: bool = False) -> list[Row]:
    rows = []
    for value in objects:
        if not isinstance(value, dict):
            rows.append(Row({}, "not a valid JSON object"))
            continue
        names = [column_name(name) for name in value]
        check_distinct(path, names)
        cells = [part if converted else to_cell(part, path) for part in value.values()]
        if any(cells) or len(cells) == 1:  # {"response": ""} is an empty reply, not an empty row
            rows.append(Row(dict(zip(names, cells, strict=True))))
    return rows


def _table(path: Path, rows: list[Row], expected: Set[str]) -> Table:
    columns = {re.split(r"[.[]", name)[0] for name in expected}  # question, for question.stem
    for column in _way_down(path, [row.cells for row in rows], columns | expected):
        rows = _descend(path, rows, column)
    return Table(path, tuple(dict.fromkeys(name for row in rows for name in row.cells)), rows)


def _way_down(
    path: Path,
    objects: Sequence[Mapping[str, Cell]],
    expected: Set[str],
    above: Set[str] = frozenset(),
) -> list[str]:
    """The lists that lead from these objects down to the rows: none, if no list holds rows."""
    known = above | (_names(objects) & expected)
    lists: defaultdict[str, list[dict[str, Cell]]] = defaultdict(list)
    for fields in objects:
        for key, cell in fields.items():
            # A list that is asked for by name, such as the options, is a cell.
            if isinstance(cell, list) and (name := column_name(key)) not in expected:
                lists[name] += [part for part in cell if isinstance(part, dict)]
    ways = [
        [name, *way]
        for name, children in lists.items()
        if (way := _way_down(path, children, expected, known))
        or _holds_rows(name, _names(children) & expected, known)
    ]
    if len(ways) > 1:
        raise InputError(
            f"{path} has rows under each of {listing(way[0] for way in ways)}: "
            "join them in one list, or save the one to be read in a file of its own."
        )
    return ways[0] if ways else []


def _holds_rows(column: str, inside: Set[str], above: Set[str]) -> bool:
    """Whether a list has more of the expected names that mark a row than all that is above it."""
    # In a list, a label is more likely an option's letter than a row's class.
    if len(_marks(inside - above - {"label"})) > len(_marks(above)):
        return True
    return len(inside) > 1 and above <= {"id"} and column not in _PARTS_OF_A_ROW


def _names(objects: Iterable[Mapping[str, Cell]]) -> set[str]:
    return {column_name(key) for fields in objects for key in fields}


def _marks(names: Set[str]) -> set[str]:
    return {name for name in names - _ANY_LEVEL if len(name) > 1}


def _descend(path: Path, parents: Sequence[Row], column: str) -> list[Row]:
    """A row for each object in this column's lists. A parent with none stays, to be named."""
    families = []
    for parent in parents:
        listed = parent.cells.get(column)
        children = _rows(path, listed, converted=True) if isinstance(listed, list) else []
        families.append((parent, children))
    cells = sum(len(parent.cells) * len(children) for parent, children in families)
    limits.enforce(path, cells, limits.SHEET_CELLS, "cells")
    return [row for parent, children in families for row in _heirs(parent, children, column)]


def _heirs(parent: Row, children: Sequence[Row], column: str) -> Iterator[Row]:
    if not children:
        yield parent
    for child in children:
        cells = {name: cell for name, cell in parent.cells.items() if name != column}
        for name, cell in child.cells.items():
            _inherit(cells, name, cell)
        yield Row(cells, child.problem)


def _inherit(cells: dict[str, Cell], name: str, cell: Cell) -> None:
    """A child's `id` makes its parent's `parent.id`, and that one `parent.parent.id`."""
    if cell and cells.get(name):
        _inherit(cells, f"parent.{name}", cells[name])
    if cell or name not in cells:
        cells[name] = cell
