"""Tables laid out in a grid, where the header has to be found: delimited text and spreadsheets."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from pagella.core import limits
from pagella.core.errors import InputError, listing
from pagella.core.tables.rows import Row, Table, check_distinct, column_name, to_cell
from pagella.core.text import read_text

if TYPE_CHECKING:
    from _csv import Reader

Line = Sequence[object]
_SEPARATORS = "\t,;|"  # the first wins a tie, so the commas in a lone column of texts stay text
_HEADER_WITHIN = 50  # rows that are not empty


def read_delimited(path: Path, expected: set[str], headerless: Sequence[str]) -> Table:
    csv.field_size_limit(limits.FILE_BYTES)  # `to_cell` enforces the limit, with a clear message
    text = read_text(path)
    start = text[: 4 * limits.CELL_CHARACTERS]

    def fitness(separator: str) -> tuple[int, int, int]:
        top = list(islice(_filled(_split(start, separator)), _HEADER_WITHIN))
        fitting = sum(len(line) == len(headerless) for line in top)
        if separator == "\t":  # where a bare quote may have swallowed the rows that fit
            lines = start.split("\n", _HEADER_WITHIN)[:_HEADER_WITHIN]
            fitting = max(fitting, sum(line.count("\t") + 1 == len(headerless) for line in lines))
        return _find_header(top, expected)[0], fitting, len(top[0]) if top else 0

    grid = _read_grid(path, text, max(_SEPARATORS, key=fitness))
    return _table(path, grid, expected, headerless)


def read_spreadsheet(path: Path, expected: set[str], headerless: Sequence[str]) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        _check_workbook_size(path)
        book = CalamineWorkbook.from_path(path)
        sheets = {
            name: list(_filled(book.get_sheet_by_name(name).to_python()))
            for name in book.sheet_names
        }
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not a readable spreadsheet ({error}): save it anew.") from None
    matches = {name: _find_header(grid, expected)[0] for name, grid in sheets.items() if grid}
    best = max(matches.values(), default=0)
    # One chance name, as on a sheet of notes, does not make a second table.
    tables = [name for name, found in matches.items() if found >= min(best, 2)]
    if len(tables) > 1:
        raise InputError(
            f"{path} has a table on each of the sheets {listing(tables)}: "
            "join them, or save the one to be read in a file of its own."
        )
    return _table(path, sheets[tables[0]] if tables else [], expected, headerless)


def _check_workbook_size(path: Path) -> None:
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        limits.enforce(path, unpacked, limits.FILE_BYTES, "bytes once unpacked")
        for name in archive.namelist():
            # A sheet is read as a full rectangle, so one stray far cell can take all memory.
            with archive.open(name) as member:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', member.read(4096))
            if corner:
                width = sum((letter - 64) * 26**i for i, letter in enumerate(corner[1][::-1]))
                limits.enforce(path, width * int(corner[2]), limits.SHEET_CELLS, "cells in a sheet")


def _split(text: str, separator: str, *, strict: bool = False) -> "Reader":
    lines = io.StringIO(text, newline="\n")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _filled(lines: Iterable[Line]) -> Iterator[Line]:
    return (line for line in lines if any(str(value).strip() for value in line))


def _read_grid(path: Path, text: str, separator: str) -> list[Line]:
    reader = _split(text, separator, strict=True)
    grid: list[Line] = []
    broken_line = None
    try:
        last_line = 0
        for line in _filled(reader):
            grid.append(line)
            last_line = reader.line_num
    except csv.Error:
        broken_line = last_line + 1
    if separator == "\t":
        # Tab-separated files often hold bare quotes, which CSV rules would let swallow rows.
        bare = list(_filled(line.split("\t") for line in text.split("\n")))
        below_title = [len(line) for line in bare[next(_wide(bare), 0) :]]
        if len(set(below_title)) == 1 and (broken_line or len(bare) > len(grid)):
            return bare
    if broken_line:
        raise InputError(
            f"{path} has a misplaced quotation mark at or after line {broken_line}: "
            'put that cell in quotes, and write each " inside it as "".'
        )
    return grid


def _wide(grid: Sequence[Line]) -> Iterator[int]:
    return (position for position, line in enumerate(grid) if len(line) > 1)


def _find_header(grid: Sequence[Line], expected: set[str]) -> tuple[int, int]:
    """How many expected names the likeliest header holds, and its position."""

    def matches(line: Line) -> int:
        # Single letters are options' columns in a header, but answers in the rows below.
        names = {column_name(str(value)[:200]) for value in line} & expected
        return len(names) if any(len(name) > 1 for name in names) else 0

    found = [matches(line) for line in grid[:_HEADER_WITHIN]]
    best = max(found, default=0)
    return best, found.index(best) if best else 0


def _table(path: Path, grid: list[Line], expected: set[str], headerless: Sequence[str]) -> Table:
    matches, position = _find_header(grid, expected)
    # One name alone may be a text that happens to equal it.
    if headerless and matches < min(2, len(headerless)):
        columns, body = list(headerless), grid
    else:
        header = grid[position] if grid else []
        columns = [column_name(str(to_cell(value, path))) for value in header]
        body = grid[position + 1 :]
    check_distinct(path, columns)

    # Empty names that end the header are stray separators, not columns.
    width = max((end for end, name in enumerate(columns, 1) if name), default=0)

    def row(line: Line) -> Row:
        cells = [to_cell(value, path) for value in line]
        if any(cells[len(columns) :]):
            return Row({}, f"more cells than the {width} columns; quote any that holds a separator")
        return Row({name: cell for name, cell in zip(columns, cells, strict=False) if name})

    return Table(path, tuple(filter(None, columns)), [row(line) for line in body])
