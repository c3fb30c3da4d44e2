"""Opening a spreadsheet: xlsx, ods or xls. A hidden sheet is never read."""

import re
import zlib
from pathlib import Path
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile, is_zipfile

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from pagella.core import limits
from pagella.core.errors import InputError
from pagella.data.tables.ods import complete_ods
from pagella.data.tables.rich_text import speaks_of_a_style
from pagella.data.tables.rows import Unreadable
from pagella.data.tables.sheet import LAST_ROW, Pasted, Sheet
from pagella.data.tables.xlsx import read_xlsx

_DAMAGE = (CalamineError, BadZipFile, zlib.error, ParseError, LookupError, ValueError)
_PICTURE = re.compile(rb"\x89PNG\r\n\x1a\n|\xff\xd8\xff[\xe0\xe1]..(?:JFIF|Exif)", re.DOTALL)
_NO_STYLES = Unreadable("speaks of a style, which cannot be read from an xls; save it as xlsx")
_NO_PICTURES = Unreadable("cannot be read from an xls, so save the file as xlsx")


def read_sheets(path: Path) -> dict[str, Sheet]:
    try:
        if is_zipfile(path):
            with ZipFile(path) as archive:
                unpacked = sum(member.file_size for member in archive.infolist())
                limits.enforce(path, unpacked, limits.FILE_BYTES, "bytes once unpacked")
                if "content.xml" not in archive.namelist():
                    return read_xlsx(archive)
                complete_ods(archive, sheets := _calamine_sheets(path))
                return sheets
        return _xls_sheets(path)
    except _DAMAGE as error:
        raise InputError(f"{path} is not a readable spreadsheet ({error}): save it anew.") from None


def _xls_sheets(path: Path) -> dict[str, Sheet]:
    """Calamine tells neither styles nor pictures, so the rows that may need them are stopped."""
    sheets, has_pictures = _calamine_sheets(path), _PICTURE.search(path.read_bytes())
    for sheet in sheets.values():
        for line in sheet.rows.values():
            line |= {at: _NO_STYLES for at, value in line.items() if speaks_of_a_style(str(value))}
        if has_pictures:
            sheet.pasted.append(Pasted(_NO_PICTURES, -1, 0, LAST_ROW))
    return sheets


def _calamine_sheets(path: Path) -> dict[str, Sheet]:
    sheets = {}
    with CalamineWorkbook.from_path(path) as book:
        visible = SheetVisibleEnum.Visible
        for name in (sheet.name for sheet in book.sheets_metadata if sheet.visible == visible):
            source = book.get_sheet_by_name(name)
            limits.enforce(
                path, source.height * source.width, limits.SHEET_CELLS, "cells in a sheet"
            )
            told = [(left, top, end) for (top, left), (end, _) in source.merged_cell_ranges or ()]
            sheets[name] = sheet = Sheet(merges=told)
            top, left = source.start or (0, 0)
            for row, values in enumerate(source.to_python(), top):
                for column, value in enumerate(values, left):
                    sheet.put(row, column, value)
    return sheets
