"""Write CSV and xlsx files that are safe to open in a spreadsheet."""

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

from pagella.core.cache import write_whole
from pagella.core.errors import InputError
from pagella.report.formatting import printable

_FORMULA = re.compile(r"[\t\r]|\s*+[=+\-@]")
_SIGNED_NUMBER = re.compile(r"[+-]\d++(?:[.,]\d++)?+")
_LONGEST_CELL = 32_767  # in Excel
_WIDTHS = 8, 60  # of a column, in characters


def to_csv(rows: Iterable[Mapping[str, object]]) -> str:
    table = list(rows)
    columns = list(dict.fromkeys(name for row in table for name in row))
    return _line(columns) + "".join(_line(map(row.get, columns)) for row in table)


def check_replaceable(path: Path, columns: Sequence[str]) -> None:
    """Refuse any file but one with just these columns, so that no data or added notes are lost."""
    if path.suffix.lower() not in (".csv", ".xlsx") or path.is_dir():
        raise InputError(f"--out takes a .xlsx or a .csv file, and not {path}.")
    if path.exists() and path.stat().st_size and _header(path) != list(columns):
        raise InputError(
            f"{path} is not an earlier export, or has had columns added: choose another --out."
        )


def write_sheet(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Write rows for a person to read. A list takes a line of its cell for each member."""
    table: list[Sequence[object]] = [columns]
    table += ([_for_reading(row[name]) for name in columns] for row in rows)
    if path.suffix.lower() == ".csv":
        # Without a byte-order mark, Excel reads UTF-8 as Windows-1252 and garbles the accents.
        write_whole(path, ["".join(map(_line, table)).encode("utf-8-sig", errors="replace")])
    else:
        write_whole(path, [_workbook(table)])


def _for_reading(value: object) -> object:
    text = "\n".join(map(str, value)) if isinstance(value, list) else value
    return printable(text)[:_LONGEST_CELL] if isinstance(text, str) else text


def _workbook(table: Sequence[Sequence[object]]) -> bytes:
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Font

    book, file = Workbook(), io.BytesIO()
    sheet = book.worksheets[0]
    for row in table:
        sheet.append(row)
    wrapped = Alignment(vertical="top", wrap_text=True)
    for heading, *cells in sheet.columns:
        heading.font = Font(bold=True)
        longest = max(len(str(cell.value or "")) for cell in (heading, *cells))
        sheet.column_dimensions[heading.column_letter].width = sorted([longest + 2, *_WIDTHS])[1]
        for cell in cells:
            cell.alignment = wrapped
            if isinstance(cell.value, str):
                cell.data_type = "s"  # or a text that starts with = would be a formula
    sheet.freeze_panes = "A2"
    book.save(file)
    return file.getvalue()


def _header(path: Path) -> list[object]:
    """Read the first row, as wide as the widest. A file with several sheets has none."""
    with suppress(ValueError, KeyError, csv.Error, BadZipFile):
        if path.suffix.lower() == ".csv":
            rows = list(csv.reader(io.StringIO(path.read_text("utf-8-sig"))))
            return [*rows[0], *[None] * (max(map(len, rows)) - len(rows[0]))] if rows else []
        from openpyxl import load_workbook

        [sheet] = load_workbook(path).worksheets
        return list(next(sheet.values, ()))
    return []


def _line(values: Iterable[object]) -> str:
    """Write a line with CR LF, so that a cell with either is quoted, and then end it with LF."""
    text = io.StringIO()
    csv.writer(text).writerow(map(_cell, values))
    return text.getvalue().removesuffix("\r\n") + "\n"


def _cell(value: object) -> object:
    if isinstance(value, Mapping | list | tuple):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, str) and _FORMULA.match(value) and not _SIGNED_NUMBER.fullmatch(value):
        return "'" + value  # or a spreadsheet would run it as a formula
    return value
