"""Reading the visible sheets of an xlsx file with openpyxl, as their number formats show them.

Its private sheet parser is used, because `load_workbook` creates every cell that a merge covers
or, when read-only, drops merges, hidden rows and the styles within an inline string.
"""

import re
from collections.abc import Iterator
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from io import BytesIO
from typing import Any
from xml.etree.ElementTree import Element, fromstring, tostring
from zipfile import ZipFile

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.drawing.spreadsheet_drawing import SpreadsheetDrawing
from openpyxl.packaging.relationship import RelationshipList, get_dependents, get_rels_path
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.numbers import is_date_format, is_timedelta_format
from openpyxl.utils.datetime import from_excel
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, VALUE_TAG, WorkSheetParser
from openpyxl.xml.constants import ARC_STYLE, REL_NS

from pagella.data.tables.rich_text import Font, RichText
from pagella.data.tables.rows import Unreadable
from pagella.data.tables.sheet import NO_FILE, NO_VALUE, Drawing, Sheet, file_reader, iter_elements

# The currency of these built-in formats depends on the computer, so only their decimals count.
_CURRENCY_FORMATS = {
    **dict.fromkeys((5, 6, 37, 38, 41, 42), "0"),
    **dict.fromkeys((7, 8, 39, 40, 43, 44), "0.00"),
}
_TAGS = {"u": "u", "strike": "s", "b": "b", "i": "i"}
_PICTURE_FORMULA = re.compile(r"(?:_xlfn\.)?(?:IMAGE|DISPIMG)\(", re.IGNORECASE)
_STRICT_NAMESPACE = re.compile(rb'(?<=="http://)purl\.oclc\.org/ooxml/(\w+)')
# Excel opens a font of any family, and a colour that is not in hexadecimal. openpyxl does not.
_ODD_FONT = re.compile(rb'<(?:\w+:)?(?:family |color rgb="(?!(?:[\dA-Fa-f]{2}){3,4}"))[^<>]*/>')
_STYLES_IN_USE = {"numFmts", "numFmt", "cellXfs", "xf", "fonts", "font", "color", "vertAlign"}
_LITERAL = r"""(?:"[^"]*"|[\\_*].|\[[^]<>=]*\]|[^"\\_*\[0#?.,;@/G])*"""
_NUMBER_FORMAT = re.compile(
    rf"(?P<before>{_LITERAL})(?:"
    r"(?P<general>General|@)"
    r"|(?P<mixed>[#0?,]+(?:\\? |\" \"))?[#0?]+/(?:(?P<over>[1-9]\d*)|(?P<places>[#0?]+))"
    r"|(?P<whole>[#0?,]*[#0?])(?:\.(?P<decimals>[#0?]*))?(?P<exponent>[Ee][+-]0+)?"
    rf")(?P<after>{_LITERAL})"
)
_UNSUPPORTED = Unreadable("has a number format that cannot be followed; type it as text")
_EVERY_DIGIT = Context(prec=1000, rounding=ROUND_HALF_UP)


class _Parser(WorkSheetParser):  # type: ignore[misc]
    """Also marks formulas with no stored value, and pictures that are placed inside a cell."""

    def parse_cell(self, element: Element) -> tuple[dict[str, Any], bool]:
        cell, formula = super().parse_cell(element), element.findtext(FORMULA_TAG)
        is_empty_text = element.get("t") == "str" and element.find(VALUE_TAG) is not None
        if formula is not None and cell["value"] is None and not is_empty_text:
            cell["value"] = NO_VALUE
        return cell, bool(element.get("vm") or _PICTURE_FORMULA.match(formula or ""))


def read_xlsx(archive: ZipFile) -> dict[str, Sheet]:
    reader = ExcelReader(_readable_copy(archive), read_only=True, keep_links=False, rich_text=True)
    reader.read()
    parts = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
    return {
        worksheet.title: _read_sheet(reader, worksheet, parts[worksheet.title])
        for worksheet in reader.wb.worksheets
        if worksheet.sheet_state == "visible"
    }


def _readable_copy(archive: ZipFile) -> BytesIO:
    """Copy a workbook without what openpyxl rejects: Strict Open XML's names, and odd styles."""
    with ZipFile(file := BytesIO(), "w") as copy:
        for name in (name for name in archive.namelist() if not name.startswith("docProps/")):
            content = archive.read(name)
            if name.endswith((".xml", ".rels")):
                content = _STRICT_NAMESPACE.sub(rb"schemas.openxmlformats.org/\1/2006", content)
                content = _ODD_FONT.sub(b"", content)
            copy.writestr(name, _drop_unused_styles(content) if name == ARC_STYLE else content)
    return file


def _drop_unused_styles(xml: bytes) -> bytes:
    stylesheet, in_use = fromstring(xml), {*_STYLES_IN_USE, *_TAGS}
    for element in stylesheet.iter():
        element[:] = [child for child in element if child.tag.rpartition("}")[2] in in_use]
        if element.tag.endswith("xf"):
            element.attrib = {name: element.get(name, "0") for name in ("numFmtId", "fontId")}
    return bytes(tostring(stylesheet))


def _read_sheet(reader: ExcelReader, worksheet: Any, part: str) -> Sheet:
    sheet = Sheet()
    with reader.archive.open(part) as source:
        parser = _Parser(source, reader.shared_strings, data_only=True, rich_text=True)
        for row, cells in parser.parse():
            attributes = parser.row_dimensions.pop(str(row), {})
            if attributes.get("hidden") in ("1", "true") or attributes.get("ht") == "0":
                sheet.hidden.add(row)
            for fields, holds_picture in cells:
                cell = ReadOnlyCell(worksheet, **fields)
                sheet.put(cell.row, cell.column, _value(cell))
                if holds_picture:
                    sheet.drawings.append(Drawing(NO_FILE, cell.column, cell.row, cell.row))
    merges = parser.merged_cells.mergeCell if parser.merged_cells else ()
    sheet.merges = [(merge.min_col, merge.min_row, merge.max_row) for merge in merges]
    for link in _links(reader.archive, part).find(SpreadsheetDrawing._rel_type):
        sheet.drawings += _drawings(reader.archive, link.target)
    return sheet


def _value(cell: ReadOnlyCell) -> object:
    match cell.value:
        case None:
            return ""
        case str() if cell.data_type == "e":
            return Unreadable(f"shows the error {cell.value[:20]}")
        case str():
            return unescape(cell.value)
        case CellRichText() as runs:
            # A run without a font of its own has the cell's.
            fonts = (run.font if isinstance(run, TextBlock) else cell.font for run in runs)
            texts = (unescape(str(run)) for run in runs)
            return RichText(tuple(zip(texts, map(_font, fonts), strict=True)))
        case int() | float() if cell.data_type == "n":
            code = _CURRENCY_FORMATS.get(cell.style_array.numFmtId) or cell.number_format
            return _format_number(float(cell.value), code[:255])  # Excel's own limit
    return cell.value


def _font(font: Any) -> Font:
    tags = {tag for name, tag in _TAGS.items() if getattr(font, name)}
    if colour := font.color:
        is_black = colour.type == "rgb" and colour.rgb.endswith("000000")
        is_default = (colour.type, colour.value) in {("theme", 1), ("indexed", 8), ("indexed", 64)}
        if not (is_black or is_default or colour.type == "auto"):
            tags.add("mark")
    return Font((font.vertAlign or "").removesuffix("baseline"), frozenset(tags))


def _drawings(archive: ZipFile, part: str) -> Iterator[Drawing]:
    """Locate pictures, charts and shapes. openpyxl drops them all if it cannot read one shape.

    A drawing counts rows and columns from 0, and a sheet from 1.
    """
    files = {link.id: link.target for link in _links(archive, part)}
    read_picture = file_reader(archive)
    for anchor in iter_elements(archive, part, "twoCellAnchor", "oneCellAnchor", "absoluteAnchor"):
        blip = anchor.find("pic/blipFill/blip")
        link = None if blip is None else blip.get(f"{{{REL_NS}}}embed")
        picture = read_picture(files.get(link, ""))
        if anchor.tag == "absoluteAnchor":
            yield Drawing(picture)
            continue
        top = int(anchor.findtext("from/row", "0")) + 1
        bottom = int(anchor.findtext("to/row", "0"))
        if anchor.findtext("to/rowOff", "0") != "0":
            bottom += 1
        yield Drawing(picture, int(anchor.findtext("from/col", "0")) + 1, top, max(top, bottom))


def _links(archive: ZipFile, part: str) -> RelationshipList:
    path = get_rels_path(part)
    return get_dependents(archive, path) if path in archive.namelist() else RelationshipList()


def _format_number(number: float, code: str) -> object:
    """Format a number as an Italian sheet does, but without thousands separators."""
    if code.lower() == "general":
        return number
    try:
        if is_date_format(code):
            return from_excel(number, timedelta=is_timedelta_format(code))
        return _apply_format(number, code)
    except (ArithmeticError, ValueError):
        return _UNSUPPORTED


def _apply_format(number: float, code: str) -> object:
    sections = re.findall(r'(?:"[^"]*"|\\.|[^;])+', code) or [""]
    # A minus that is shown only by colour or brackets is written out.
    signed = number < 0 and len(sections) > 1 and "-" in _literal_text(sections[1])
    if not (parts := _NUMBER_FORMAT.fullmatch(sections[signed])):
        return _UNSUPPORTED
    before, after = _literal_text(parts["before"]), _literal_text(parts["after"])
    whole, decimals = parts["whole"] or "", parts["decimals"] or ""
    # Ids, classes and indices stay whole, with every digit, however many decimals are shown.
    plain = (
        whole and whole.count("0") <= 1 and (not parts["exponent"] or 1e11 <= abs(number) < 1e21)
    )
    if not (before + after).strip() and (parts["general"] or (plain and number.is_integer())):
        return number

    magnitude = Decimal(f"{abs(number):.15g}")  # as many digits as a spreadsheet keeps
    if "%" in re.sub(r'"[^"]*"|\\.', "", parts[0]):
        magnitude *= 100
    if parts["general"]:
        digits = f"{magnitude.normalize():f}"
    elif parts["exponent"]:
        digits = f"{float(magnitude):.{len(decimals)}E}"
    elif whole:
        rounded = _EVERY_DIGIT.quantize(magnitude, Decimal(10) ** -len(decimals))
        units, _, rest = f"{rounded:f}".partition(".")
        rest = rest.rstrip("0").ljust(decimals.count("0"), "0")
        digits = f"{units.zfill(whole.count('0'))}.{rest}".rstrip(".")
    else:
        digits = _fraction(Fraction(magnitude), parts)
    sign = "-" if number < 0 and not signed and digits.strip("0.") else ""
    return sign + before + digits.replace(".", ",") + after


def _fraction(magnitude: Fraction, parts: re.Match[str]) -> str:
    if parts["over"]:
        denominator = int(parts["over"])
        numerator = int(magnitude * denominator + Fraction(1, 2))
    else:
        nearest = magnitude.limit_denominator(10 ** len(parts["places"]) - 1)
        numerator, denominator = nearest.as_integer_ratio()
    if not parts["mixed"]:
        return f"{numerator}/{denominator}"
    units, numerator = divmod(numerator, denominator)
    return f"{units or ''} {numerator}/{denominator}".strip() if numerator else str(units)


def _literal_text(code: str) -> str:
    """Extract the literal text of a format, without quotes, padding, colours or locale."""
    marks = r'"([^"]*)"|\\(.)|\[\$([^]-]*)[^]]*\]|\[[^]]*\]|[_*].'
    return re.sub(marks, r"\1\2\3", code)
