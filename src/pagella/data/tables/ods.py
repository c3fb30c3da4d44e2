"""Reading what calamine leaves out of an ods file: merges, hidden rows, styles and pictures."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from xml.etree.ElementTree import Element
from zipfile import ZipFile

from pagella.data.tables.rich_text import Font, RichText, Run
from pagella.data.tables.rows import Unreadable
from pagella.data.tables.sheet import NO_FILE, NO_VALUE, Drawing, Sheet, file_reader, iter_elements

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


def complete_ods(archive: ZipFile, sheets: Mapping[str, Sheet]) -> None:
    """Add merges, hidden rows, styles and pictures to the sheets that calamine read."""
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
