"""Opening a spreadsheet: xlsx, ods or xls. A hidden sheet is never read."""

import re
import warnings
import zlib
from pathlib import Path
from zipfile import BadZipFile, ZipFile, is_zipfile

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from pagella.core import limits
from pagella.core.errors import InputError
from pagella.data.tables.ods import complete_ods
from pagella.data.tables.rich_text import mentions_a_style
from pagella.data.tables.rows import Unreadable
from pagella.data.tables.sheet import Drawing, Sheet
from pagella.data.tables.xlsx import read_xlsx

# XML parsers raise SyntaxError, and openpyxl any built-in error.
_BAD_CONTENT = (SyntaxError, LookupError, OSError, TypeError, ValueError)
_PICTURE = re.compile(rb"\x89PNG\r\n\x1a\n|\xff\xd8\xff[\xe0\xe1]..(?:JFIF|Exif)", re.DOTALL)
_NO_STYLES = Unreadable("speaks of a style, which cannot be read from an xls; save it as xlsx")
_NO_PICTURES = Unreadable("cannot be read from an xls, so save the file as xlsx")


def read_sheets(path: Path) -> dict[str, Sheet]:
    try:
        # openpyxl warns of each feature that it would lose on saving.
        with warnings.catch_warnings(action="ignore"):
            sheets = _zipped_sheets(path) if is_zipfile(path) else _xls_sheets(path)
    except (CalamineError, BadZipFile, zlib.error, *_BAD_CONTENT) as error:
        message = f"{path} is not a readable spreadsheet ({error.__cause__ or error})"
        raise InputError(f"{message}: save it anew.") from None
    for sheet in sheets.values():
        sheet.render_rich_text()
    return {name: sheet for name, sheet in sheets.items() if sheet.rows}


def _zipped_sheets(path: Path) -> dict[str, Sheet]:
    with ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        limits.enforce(path, size, limits.FILE_BYTES, "bytes once unpacked")
        if "content.xml" not in archive.namelist():
            return read_xlsx(archive)
        sheets = _calamine_sheets(path)
        complete_ods(archive, sheets)
        return sheets


def _xls_sheets(path: Path) -> dict[str, Sheet]:
    """Read an xls, and mark the rows that may need its styles or pictures, which calamine drops."""
    sheets, has_pictures = _calamine_sheets(path), _PICTURE.search(path.read_bytes())
    for sheet in sheets.values():
        for line in sheet.rows.values():
            line |= {at: _NO_STYLES for at, value in line.items() if mentions_a_style(str(value))}
        if has_pictures:
            sheet.drawings.append(Drawing(_NO_PICTURES))
    return sheets


def _calamine_sheets(path: Path) -> dict[str, Sheet]:
    sheets = {}
    with CalamineWorkbook.from_path(path) as book:
        visible = SheetVisibleEnum.Visible
        for name in (sheet.name for sheet in book.sheets_metadata if sheet.visible == visible):
            source = book.get_sheet_by_name(name)
            cells = source.height * source.width
            limits.enforce(path, cells, limits.SHEET_CELLS, "cells in a sheet")
            merges = [(left, top, end) for (top, left), (end, _) in source.merged_cell_ranges or ()]
            sheets[name] = sheet = Sheet(merges=merges)
            top, left = source.start or (0, 0)
            for row, values in enumerate(source.to_python(), top):
                for column, value in enumerate(values, left):
                    sheet.put(row, column, value)
    return sheets
