"""Write CSV and xlsx files that are safe to open in a spreadsheet."""

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from zipfile import ZipFile

from pagella.core.cache import write_whole
from pagella.core.errors import InputError
from pagella.report.formatting import printable

_FORMULA = re.compile(r"[\t\r]|\s*+[=+\-@]")
_SIGNED_NUMBER = re.compile(r"[+-]\d++(?:[.,]\d++)?+")
_CHECKSUM, _BLANK = re.compile(rb"checksum-[0-9a-f]{12}"), "checksum-000000000000"
_LONGEST_CELL = 32_767  # in Excel
_WIDTHS = 8, 60  # of a column, in characters


def to_csv(rows: Iterable[Mapping[str, object]]) -> str:
    table = list(rows)
    columns = list(dict.fromkeys(name for row in table for name in row))
    return _line(columns) + "".join(_line(map(row.get, columns)) for row in table)


def check_replaceable(path: Path) -> None:
    """Refuse any file but an export as it was written, so that no data or notes are lost."""
    if path.suffix.lower() not in (".csv", ".xlsx") or path.is_dir():
        raise InputError(f"--out takes a .xlsx or a .csv file, and not {path}.")
    content = path.read_bytes() if path.exists() else b""
    if content and not (_CHECKSUM.search(content) and _with_checksum(content) == content):
        raise InputError(
            f"{path} is not an earlier export, or was edited: move it, or choose another --out."
        )


def write_sheet(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Write rows for a person to read. A list takes a line of its cell for each member."""
    table = [[_for_reading(row[name]) for name in columns] for row in rows]
    if path.suffix.lower() == ".csv":
        # A CSV file has no other place for its checksum than the heading of an empty column.
        lines = [_line([*columns, _BLANK]), *(_line([*row, ""]) for row in table)]
        # Without a byte-order mark, Excel reads UTF-8 as Windows-1252 and garbles the accents.
        content = "".join(lines).encode("utf-8-sig", errors="replace")
    else:
        content = _workbook([columns, *table])
    check_replaceable(path)
    write_whole(path, [_with_checksum(content)])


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
    with ZipFile(file, "a") as archive:
        archive.comment = _BLANK.encode()
    return file.getvalue()


def _with_checksum(content: bytes) -> bytes:
    """Fill in the file's checksum, which covers all its other bytes."""
    blank = _CHECKSUM.sub(_BLANK.encode(), content, count=1)
    return _CHECKSUM.sub(f"checksum-{sha256(blank).hexdigest()[:12]}".encode(), blank, count=1)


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
