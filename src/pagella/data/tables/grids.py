"""Tables laid out in a grid, where the header has to be found: delimited text and spreadsheets."""

import _csv
import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain, dropwhile, islice
from pathlib import Path

from pagella.core import limits
from pagella.core.errors import InputError, listing
from pagella.data.tables.rows import Row, Table, Unreadable, column_name, to_cell, unstyled
from pagella.data.text import read_raw_text, stream_lines

Line = Mapping[int, object]  # by column
_SEPARATORS = "\t,;|"  # the first wins a tie, so the commas in a lone column of texts stay text
_START = 4 * limits.CELL_CHARACTERS  # that show a file's separator
_HEADER_WITHIN = 50  # rows that are not empty
_CELL_OF_MANY_LINES = re.compile(r'^ *"(?:[^"\n]++|"")*+\n(?:[^"]++|"")*+"$', re.MULTILINE)


def read_delimited(path: Path, expected: set[str], headerless: Sequence[str]) -> Table:
    csv.field_size_limit(limits.FILE_BYTES)  # `to_cell` enforces the limit, with a clear message
    text = read_raw_text(path)
    grid = _read_grid(path, text, _separator(text[:_START], expected, headerless))
    return _table(path, grid, expected, headerless, is_sheet=False)


def stream_delimited(path: Path, expected: set[str]) -> Iterator[Row]:
    """Yield the rows below the header, with quotes read strictly by CSV's rules."""
    csv.field_size_limit(limits.FILE_BYTES)
    lines = stream_lines(path, limits.FILE_BYTES)
    start = list(islice(lines, 20 * _HEADER_WITHIN))
    separator = _separator("".join(start)[:_START], expected, ())
    reader = _csv_reader(chain(start, lines), separator, strict=True)
    grid = _nonempty_lines(reader)
    try:
        top = list(islice(grid, _HEADER_WITHIN))
        position = _find_header(top, expected)[1]
        body = chain(top[position + 1 :], grid)
        while batch := list(islice(body, _HEADER_WITHIN)):
            yield from _table(path, [top[position], *batch], set(), (), is_sheet=False).rows
    except csv.Error:
        raise _misplaced_quote(path, f"or before line {reader.line_num}") from None


def read_spreadsheet(path: Path, expected: set[str], headerless: Sequence[str]) -> Table:
    from pagella.data.tables.workbooks import read_sheets

    sheets = read_sheets(path)
    headers = {name: _find_header(sheet.lines(), expected) for name, sheet in sheets.items()}
    best = max((matches for matches, _ in headers.values()), default=0)
    # One chance name, as on a sheet of notes, does not make a second table.
    tables = [name for name, (matches, _) in headers.items() if matches >= min(best, 2)]
    if len(tables) > 1:
        raise InputError(
            f"{path} has a table on each of the sheets {listing(tables)}: "
            "join them, or save the one to be read in a file of its own."
        )
    if not tables:
        return Table(path, (), [])
    sheet, header = sheets[tables[0]], headers[tables[0]][1]
    grid = sheet.lines(header=header if best else None)
    table = _table(path, grid, expected, headerless, is_sheet=True)
    cells = len(table.rows) * len(table.columns)
    limits.enforce(path, cells, limits.SHEET_CELLS, "cells in a sheet")
    empty = dict.fromkeys(table.columns, "")
    names = {at: column_name(str(unstyled(value))) for at, value in grid[header].items()}
    pictures = sheet.pictures_by_row()
    numbers = sorted(sheet.rows)[len(grid) - len(table.rows) :]
    rows = [
        replace(
            row,
            cells=row.cells if row.problem else {**empty, **row.cells},
            hidden=number in sheet.hidden,
            pasted=tuple((names.get(at, ""), picture) for at, picture in pictures.get(number, ())),
        )
        for number, row in zip(numbers, table.rows, strict=True)
    ]
    return replace(table, rows=rows)


def _separator(start: str, expected: set[str], headerless: Sequence[str]) -> str:
    """Choose the separator under which a file's start looks most like a table."""

    def score(separator: str) -> tuple[int, int, int]:
        top = list(islice(_nonempty_lines(_csv_reader(start, separator)), _HEADER_WITHIN))
        fitting = sum(len(line) == len(headerless) for line in top)
        if separator == "\t":  # where a bare quote may have swallowed the rows that fit
            lines = start.split("\n", _HEADER_WITHIN)[:_HEADER_WITHIN]
            fitting = max(fitting, sum(line.count("\t") + 1 == len(headerless) for line in lines))
        return _find_header(top, expected)[0], fitting, len(top[0]) if top else 0

    return max(_SEPARATORS, key=score)


def _misplaced_quote(path: Path, where: str) -> InputError:
    return InputError(
        f"{path} has a misplaced quotation mark at {where}: "
        'put that cell in quotes, and write each " inside it as "".'
    )


def _csv_reader(text: Iterable[str], separator: str, *, strict: bool = False) -> "_csv.Reader":
    lines = io.StringIO(text, newline="\n") if isinstance(text, str) else text
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _nonempty_lines(lines: Iterable[Sequence[str]]) -> Iterator[Line]:
    return (dict(enumerate(line)) for line in lines if any(map(str.strip, line)))


def _read_grid(path: Path, text: str, separator: str) -> list[Line]:
    reader = _csv_reader(text, separator, strict=True)
    lines = text.split("\n")
    grid: list[Line] = []
    broken_line = None
    lone_column, last_line = True, 0
    try:
        for cells in reader:
            # In a lone column, this is how an empty reply differs from an empty line.
            empty_cell = lone_column and grid and lines[reader.line_num - 1] == '""'
            if any(map(str.strip, cells)) or empty_cell:
                grid.append(dict(enumerate(cells)))
                lone_column, last_line = lone_column and len(cells) == 1, reader.line_num
    except csv.Error:
        broken_line = last_line + 1
    # Where no tabs show how wide a row is, quotes mean what CSV says, if they can.
    quoted = lone_column and grid and (not broken_line or _CELL_OF_MANY_LINES.search(text))
    if separator == "\t" and not quoted:
        # Tab-separated files often hold bare quotes, which CSV rules would let swallow rows.
        unquoted = list(_nonempty_lines(line.split("\t") for line in lines))
        widths = set(dropwhile(lambda width: width == 1, map(len, unquoted)))  # below any title
        if unquoted and len(widths) <= 1 and (broken_line or len(unquoted) > len(grid)):
            return unquoted
    if broken_line:
        raise _misplaced_quote(path, f"or after line {broken_line}")
    return grid


def _find_header(grid: Sequence[Line], expected: set[str]) -> tuple[int, int]:
    """Find the likeliest header. Return how many expected names it holds, and its position."""

    def count_matches(line: Line) -> int:
        # Single letters are options' columns in a header, but answers in the rows below.
        names = {column_name(str(unstyled(value))[:200]) for value in line.values()} & expected
        return len(names) if any(len(name) > 1 for name in names) else 0

    counts = [count_matches(line) for line in grid[:_HEADER_WITHIN]]
    best = max(counts, default=0)
    return best, counts.index(best) if best else 0


def _table(
    path: Path, grid: Sequence[Line], expected: set[str], headerless: Sequence[str], is_sheet: bool
) -> Table:
    cell = lru_cache(typed=True)(partial(to_cell, path=path))  # rows share a merged passage
    matches, position = _find_header(grid, expected)
    # One name may be a text that happens to equal it, unless it is the whole first line.
    is_alone = matches == 1 and position == 0 and len(grid[0]) == 1
    if headerless and matches < min(2, len(headerless)) and not is_alone:
        left = min(map(min, grid), default=0)
        columns, body, is_strict = dict(enumerate(headerless, left)), grid, True
    else:
        header = grid[position] if grid else {}
        named = sorted(at for at in header if not isinstance(header[at], Unreadable))
        columns = {at: column_name(str(cell(unstyled(header[at])))) for at in named}
        # A note beside a sheet's table shifts no cell, as a stray separator does.
        body, is_strict = grid[position + 1 :], not is_sheet

    # Empty names that end the header are stray separators, not columns.
    width = max((n for n, name in enumerate(columns.values(), 1) if name), default=0)

    def row(line: Line) -> Row:
        cells = {at: cell(value) for at, value in line.items()}
        if is_strict and any(value for at, value in cells.items() if at not in columns):
            return Row({}, f"more cells than the {width} columns; quote any that holds a separator")
        return Row({name: value for at, value in cells.items() if (name := columns.get(at))})

    return Table(path, tuple(filter(None, columns.values())), [row(line) for line in body])
