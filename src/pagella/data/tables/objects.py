"""Tables whose rows name their own cells: JSON, JSON Lines, Parquet and Arrow."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from itertools import islice
from pathlib import Path
from typing import Any

from pagella.core import limits
from pagella.core.errors import InputError, listing
from pagella.data.tables.rows import Cell, CellText, JsonText, Row, Table, column_name, to_row
from pagella.data.text import read_raw_text, stream_lines

Objects = Sequence[Mapping[str, Cell]]
# Numbers keep their spelling, and the bare NaN that pandas writes is an empty cell.
_DECODER = json.JSONDecoder(
    parse_float=JsonText, parse_int=JsonText, parse_constant=lambda _: None, strict=False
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
_LONGEST_LINE = 20 * limits.CELL_CHARACTERS
_STREAMED_ROWS = 256  # of Parquet, at a time


def read_json(path: Path, expected: Set[str]) -> Table:
    text = read_raw_text(path)
    document = _decode(path, text)
    if isinstance(document, json.JSONDecodeError):
        lines = [_decode(path, line) for line in text.split("\n") if line.strip()]
        if lines and sum(isinstance(line, dict) for line in lines) * 2 < len(lines):
            raise InputError(
                f"{path} is not valid JSON at line {document.lineno} ({document.msg}): correct "
                "that line or, if the file has another format, give its name the right ending."
            )
        return _table(path, _rows(path, lines), expected)
    if isinstance(document, dict) and path.name.lower().endswith((".json", ".json.gz")):
        return _table(path, _unwrap(path, document, expected), expected)
    objects = document if isinstance(document, list) else [document]
    return _table(path, _rows(path, objects), expected)


def has_json_lines(path: Path) -> bool:
    """Whether its first two lines are objects. Web corpora call such files .json too."""
    return [type(value) for value in islice(_decode_lines(path), 2)] == [dict, dict]


def stream_json(path: Path) -> Iterator[Row]:
    return _stream(path, _decode_lines(path))


def stream_arrow(path: Path) -> Iterator[Row]:
    import pyarrow.parquet

    try:
        if _form(path) == "Arrow":
            batches = pyarrow.ipc.open_stream(pyarrow.OSFile(str(path)))
        else:
            file = pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False)
            batches = file.iter_batches(_STREAMED_ROWS)
        for batch in batches:
            yield from _stream(path, _with_features(batch))
    except (pyarrow.ArrowException, OSError) as error:
        raise _unreadable(path, error) from None


def read_arrow(path: Path, expected: Set[str]) -> Table:
    """Read a Parquet or Arrow file, with the features that `datasets` has noted in it."""
    import pyarrow.parquet

    try:
        if _form(path) == "Arrow":
            table = pyarrow.ipc.open_stream(path.read_bytes()).read_all()
            limits.enforce(path, table.num_rows * table.num_columns, limits.SHEET_CELLS, "cells")
        else:
            shape = pyarrow.parquet.read_metadata(path)
            size = sum(shape.row_group(n).total_byte_size for n in range(shape.num_row_groups))
            limits.enforce(path, size, limits.FILE_BYTES, "bytes once unpacked")
            limits.enforce(path, shape.num_rows * shape.num_columns, limits.SHEET_CELLS, "cells")
            table = pyarrow.parquet.ParquetFile(path).read()
    except (pyarrow.ArrowException, OSError) as error:
        raise _unreadable(path, error) from None
    return _table(path, _rows(path, _with_features(table)), expected)


def _form(path: Path) -> str:
    return "Arrow" if path.suffix.lower() == ".arrow" else "Parquet"


def _unreadable(path: Path, error: Exception) -> InputError:
    return InputError(
        f"{path} is not a readable {_form(path)} file ({error}): save or download it again or, "
        "if it has another format, give its name the right ending."
    )


def _with_features(table: Any) -> Iterator[object]:
    metadata = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
    features = metadata.get("info", {}).get("features")
    return (_apply_feature(row, features) for row in table.to_pylist())


def _apply_feature(value: object, feature: object) -> object:
    """Name the classes of ClassLabel features, where -1 means none, and parse Json features."""
    match value, feature:
        case int() as index, {"_type": "ClassLabel", "names": list() as names}:
            return CellText(names[index], number=str(index)) if 0 <= index < len(names) else None
        case str() as text, {"_type": "Json"}:
            return _DECODER.decode(text)
        case list() as parts, {"feature": part_feature}:
            return [_apply_feature(part, part_feature) for part in parts]
        case dict() as parts, dict() as features:
            return {key: _apply_feature(part, features.get(key)) for key, part in parts.items()}
    return value


def _decode(path: Path, text: str) -> object:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        # A copy, since the tracebacks of many bad lines would fill the memory.
        return json.JSONDecodeError(error.msg, text, error.pos)
    except RecursionError:
        raise limits.exceeded(path, limits.NESTING, "levels of nesting") from None


def _decode_lines(path: Path) -> Iterator[object]:
    return (_decode(path, line) for line in stream_lines(path, _LONGEST_LINE) if line.strip())


def _stream(path: Path, objects: Iterable[object]) -> Iterator[Row]:
    for value in objects:
        try:
            yield from _rows(path, [value])
        except InputError as error:  # one outsize row in millions should not end the reading
            yield Row({}, str(error).removeprefix(f"{path} ").partition(":")[0])


def _unwrap(path: Path, document: dict[str, object], expected: Set[str]) -> list[Row]:
    """Take the rows out of a wrapper, as in {"version": 1, "data": [...]}."""
    lists = [(key, part) for key, part in document.items() if isinstance(part, list) and part]
    match lists:
        case [(key, [dict() as first, *_] as rows)] if len(first) > 1:
            name = column_name(key)
            siblings = set(map(column_name, document)) - {name, "id", "type", "label"}
            if name in _WRAPPERS and not siblings & expected:  # the rest describes the file
                return _rows(path, rows)
            if name in _WRAPPERS or not siblings & expected:
                return _explode(path, _rows(path, [document]), name)
    return _rows(path, [document])


def _rows(path: Path, objects: Iterable[object]) -> list[Row]:
    broken = Row({}, "not a valid JSON object")
    rows = (to_row(value, path) if isinstance(value, dict) else broken for value in objects)
    # {"response": ""} is an empty reply, not an empty row.
    return [row for row in rows if row.problem or any(row.cells.values()) or len(row.cells) == 1]


def _table(path: Path, rows: list[Row], expected: Set[str]) -> Table:
    columns = {re.split(r"[.[]", name)[0] for name in expected}  # question, for question.stem
    for column in _path_to_rows(path, [row.cells for row in rows], columns | expected, set()):
        rows = _explode(path, rows, column)
    return Table(path, tuple(dict.fromkeys(name for row in rows for name in row.cells)), rows)


def _path_to_rows(path: Path, objects: Objects, expected: Set[str], above: Set[str]) -> list[str]:
    """Find the keys that lead from these objects down to the rows: none, if these are the rows."""
    names_above = above | (_names(objects) & expected)
    lists: defaultdict[str, list[dict[str, Cell]]] = defaultdict(list)
    for fields in objects:
        for key, cell in fields.items():
            # A list that is asked for by name, such as the options, is a cell.
            if isinstance(cell, list) and (name := column_name(key)) not in expected:
                lists[name] += [part for part in cell if isinstance(part, dict)]
    routes = [
        [name, *route]
        for name, children in lists.items()
        if (route := _path_to_rows(path, children, expected, names_above))
        or _holds_rows(name, _names(children) & expected, names_above)
    ]
    if len(routes) > 1:
        raise InputError(
            f"{path} has rows under each of {listing(route[0] for route in routes)}: "
            "join them in one list, or save the one to be read in a file of its own."
        )
    return routes[0] if routes else []


def _holds_rows(column: str, inside: Set[str], above: Set[str]) -> bool:
    """Whether a list's objects have more of the names that mark a row than its ancestors do."""
    # In a list, a label is more likely an option's letter than a row's class.
    if len(_row_markers(inside - above - {"label"})) > len(_row_markers(above)):
        return True
    return len(inside) > 1 and above <= {"id"} and column not in _PARTS_OF_A_ROW


def _names(objects: Objects) -> set[str]:
    return {column_name(key) for fields in objects for key in fields}


def _row_markers(names: Set[str]) -> set[str]:
    return {name for name in names - _ANY_LEVEL if len(name) > 1}


def _explode(path: Path, parents: Sequence[Row], column: str) -> list[Row]:
    """Make a row of each object in this column's lists. A parent with none stays a row."""
    rows, size = [], 0
    for parent in parents:
        objects = parent.cells.get(column)
        children = _rows(path, objects) if isinstance(objects, list) else []
        size += len(parent.cells) * len(children)
        limits.enforce(path, size, limits.SHEET_CELLS, "cells")
        rows += [_with_parent(child, parent, column) for child in children] or [parent]
    return rows


def _with_parent(child: Row, parent: Row, column: str) -> Row:
    cells = {name: cell for name, cell in parent.cells.items() if name != column}
    for name, cell in child.cells.items():
        _inherit(cells, name, cell)
    return Row(cells, child.problem)


def _inherit(cells: dict[str, Cell], name: str, cell: Cell) -> None:
    """Set a child's cell. An `id` that it displaces becomes `parent.id`, and so on upwards."""
    if cell and cells.get(name):
        _inherit(cells, f"parent.{name}", cells[name])
    if cell or name not in cells:
        cells[name] = cell
