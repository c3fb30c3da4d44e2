"""Opening a spreadsheet, and reading an ods or xls with calamine. A hidden sheet is never read."""

import re
import warnings
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element
from zipfile import BadZipFile, ZipFile, is_zipfile

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from pagella.core import limits
from pagella.core.errors import InputError
from pagella.data.tables.rich_text import Font, RichText, Run, mentions_a_style
from pagella.data.tables.rows import Unreadable
from pagella.data.tables.sheet import NO_FILE, NO_VALUE, Drawing, Sheet, file_reader, iter_elements
from pagella.data.tables.xlsx import read_xlsx

# XML parsers raise SyntaxError, and openpyxl any built-in error.
_BAD_CONTENT = (SyntaxError, LookupError, OSError, TypeError, ValueError)
_PICTURE = re.compile(rb"\x89PNG\r\n\x1a\n|\xff\xd8\xff[\xe0\xe1]..(?:JFIF|Exif)", re.DOTALL)
_NO_STYLES = Unreadable("speaks of a style, which cannot be read from an xls; save it as xlsx")
_NO_PICTURES = Unreadable("cannot be read from an xls, so save the file as xlsx")
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_SPACES = {"s": " ", "tab": "\t", "line-break": "\n"}
# For each tag, the property that gives it, and that property's value in plain text.
_TAGS = {
    "u": ("text-underline-style", "none"),
    "s": ("text-line-through-style", "none"),
    "b": ("font-weight", "normal"),
    "i": ("font-style", "normal"),
    "mark": ("color", "#000000"),
}
_THOUSANDS = re.compile(r"\d[.,]\d{3}(?!\d)")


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
        _complete_ods(archive, sheets)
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


def _complete_ods(archive: ZipFile, sheets: Mapping[str, Sheet]) -> None:
    """Add what calamine leaves out of an ods file: merges, hidden rows, styles and pictures."""
    fonts: dict[str, Font] = {}
    read_picture = file_reader(archive)
    extras, row = Sheet(), 0  # a table's name is known only once its rows have been read
    for element in iter_elements(archive, "content.xml", "style", "table-row", "table"):
        attributes = _attributes(element)
        if element.tag == "style":
            fonts[attributes.get("name", "")] = _font(element)
        elif element.tag == "table":
            if element.find("shapes/*") is not None:  # anchored to the page, and to no row
                extras.drawings.append(Drawing(NO_FILE))
            if sheet := sheets.get(attributes.get("name", "")):
                sheet.merges, sheet.hidden = extras.merges, extras.hidden
                sheet.drawings = extras.drawings
                for number, line in extras.rows.items():
                    sheet.rows[number] |= line
            extras, row = Sheet(), 0
        else:
            if attributes.get("visibility", "visible") != "visible":
                extras.hidden.add(row)
            column = 0
            for cell in element:
                if (span := int(cell.get(_TABLE + "number-rows-spanned", 1))) > 1:
                    extras.merges.append((column, row, row + span - 1))
                for file, bottom in _frames(cell):
                    drawing = Drawing(read_picture(file), column, row, max(row, bottom))
                    extras.drawings.append(drawing)
                extras.put(row, column, _displayed_text(cell, fonts))
                column += int(cell.get(_TABLE + "number-columns-repeated", 1))
            row += int(attributes.get("number-rows-repeated", 1))


def _displayed_text(cell: Element, fonts: Mapping[str, Font]) -> str | RichText | Unreadable:
    """Return what the cell shows where its value would mislead, as for `25%`, or else ""."""
    if cell.find("p/span") is not None:
        return RichText(tuple(_runs(cell, fonts)))
    value_type, text = cell.get(_OFFICE + "value-type"), cell.findtext("p")
    if cell.get(_TABLE + "formula") and value_type is None and text is None:
        return NO_VALUE
    if not text or _THOUSANDS.search(text):
        return ""
    is_fraction = value_type == "float" and "/" in text
    return text if is_fraction or value_type in ("percentage", "currency") else ""


def _frames(cell: Element) -> Iterator[tuple[str, int]]:
    """Yield the picture's file and the last row of each drawing that starts in a cell."""
    for frame in (part for part in cell if part.tag not in ("p", "annotation", "detective")):
        end = re.search(r"\d{1,9}$", frame.get(_TABLE + "end-cell-address", ""))
        yield _attributes(frame.find("image")).get("href", ""), int(end[0]) - 1 if end else 0


def _runs(cell: Element, fonts: Mapping[str, Font]) -> Iterator[Run]:
    cell_font = replace(fonts.get(cell.get(_TABLE + "style-name", ""), Font()), script="")
    for number, paragraph in enumerate(cell.iterfind("p")):
        yield ("\n" if number else "") + (paragraph.text or ""), cell_font
        for span in paragraph:
            font = fonts.get(_attributes(span).get("style-name", ""), cell_font)
            yield "".join(_texts(span)), font
            yield span.tail or "", cell_font


def _texts(element: Element) -> Iterator[str]:
    yield _SPACES.get(element.tag, element.text or "")
    for part in element:
        yield _SPACES.get(part.tag) or "".join(part.itertext())
        yield part.tail or ""


def _font(style: Element) -> Font:
    values = _attributes(style.find("text-properties"))
    tags = {tag for tag, (name, plain) in _TAGS.items() if values.get(name, plain) != plain}
    position = values.get("text-position", "0")
    script = "subscript" if position.startswith(("sub", "-")) else "superscript"
    return Font("" if position.startswith("0") else script, frozenset(tags))


def _attributes(element: Element | None) -> dict[str, str]:
    attributes = {} if element is None else element.attrib
    return {name.rpartition("}")[2]: value for name, value in attributes.items()}
