"""What calamine does not tell of an ods file's sheets: merges, hidden rows, styles and pictures."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from xml.etree.ElementTree import Element
from zipfile import ZipFile

from pagella.data.tables.rich_text import Font, Run, rich_text, tags_that_count
from pagella.data.tables.rows import Unreadable
from pagella.data.tables.sheet import (
    LAST_ROW,
    NO_FILE,
    NO_VALUE,
    Pasted,
    PictureReader,
    Sheet,
    elements,
    picture_reader,
)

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
    """Add it to the sheets that calamine read."""
    fonts: dict[str, Font] = {}
    read_picture = picture_reader(archive)
    found, texts, row = Sheet(), dict[tuple[int, int], list[Run]](), 0
    for element in elements(archive, "content.xml", "style", "table-row", "table"):
        if element.tag == "style":
            fonts[_attributes(element).get("name", "")] = _font(element)
        elif element.tag == "table":
            if element.find("shapes/*") is not None:  # anchored to the page, and to no row
                found.pasted.append(Pasted(NO_FILE, 0, 0, LAST_ROW))
            if sheet := sheets.get(element.get(_TABLE + "name", "")):
                _complete(sheet, found, texts)
            found, texts, row = Sheet(), {}, 0
        else:
            repeats, column = int(element.get(_TABLE + "number-rows-repeated", 1)), 0
            if element.get(_TABLE + "visibility", "visible") != "visible":
                found.hidden.add(row)
            for cell in element:
                if (span := int(cell.get(_TABLE + "number-rows-spanned", 1))) > 1:
                    found.merges.append((column, row, row + span - 1))
                found.pasted += _drawings(read_picture, cell, column, row)
                found.put(row, column, _shown(cell))
                if cell.find("p/span") is not None:
                    texts[row, column] = list(_runs(cell, fonts))
                column += int(cell.get(_TABLE + "number-columns-repeated", 1))
            row += repeats


def _complete(sheet: Sheet, found: Sheet, texts: Mapping[tuple[int, int], list[Run]]) -> None:
    sheet.merges, sheet.hidden, sheet.pasted = found.merges, found.hidden, found.pasted
    tags = tags_that_count(str(value) for line in sheet.rows.values() for value in line.values())
    for row, line in found.rows.items():
        sheet.rows[row] |= line
    for (row, column), runs in texts.items():
        sheet.put(row, column, rich_text(runs, tags))


def _shown(cell: Element) -> str | Unreadable:
    """What the cell shows, where its value would mislead: `25%` and `1/3`. Otherwise nothing."""
    kind, text = cell.get(_OFFICE + "value-type"), cell.findtext("p")
    if cell.get(_TABLE + "formula") and kind is None and text is None:
        return NO_VALUE
    is_formatted = kind in ("percentage", "currency") or (kind == "float" and "/" in (text or ""))
    return text if text and is_formatted and not _THOUSANDS.search(text) else ""


def _drawings(
    read_picture: PictureReader, cell: Element, column: int, row: int
) -> Iterator[Pasted]:
    for drawing in (part for part in cell if part.tag not in ("p", "annotation", "detective")):
        image = drawing.find("image")
        name = "" if image is None else _attributes(image).get("href", "")
        picture = read_picture(name)
        end = re.search(r"\d{1,9}$", drawing.get(_TABLE + "end-cell-address", ""))
        yield Pasted(picture, column, row, max(row, int(end[0]) - 1 if end else row))


def _runs(cell: Element, fonts: Mapping[str, Font]) -> Iterator[Run]:
    own = replace(fonts.get(cell.get(_TABLE + "style-name", ""), Font()), script="")
    for number, paragraph in enumerate(cell.iterfind("p")):
        yield "\n" * bool(number) + (paragraph.text or ""), own
        for part in paragraph:
            words = "".join(_words(part))
            yield words, fonts.get(_attributes(part).get("style-name", ""), own)
            yield part.tail or "", own


def _words(element: Element) -> Iterator[str]:
    yield _SPACES.get(element.tag, element.text or "")
    for part in element:
        yield _SPACES.get(part.tag) or "".join(part.itertext())
        yield part.tail or ""


def _font(style: Element) -> Font:
    properties = style.find("text-properties")
    given = {} if properties is None else _attributes(properties)
    tags = frozenset(tag for tag, (name, plain) in _TAGS.items() if given.get(name, plain) != plain)
    position = given.get("text-position", "0")
    if position.startswith("0"):
        return Font("", tags)
    return Font("subscript" if position.startswith(("sub", "-")) else "superscript", tags)


def _attributes(element: Element) -> dict[str, str]:
    return {name.rpartition("}")[2]: value for name, value in element.items()}
