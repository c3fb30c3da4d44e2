"""The visible sheets of an xlsx file.

It is walked here, with openpyxl's knowledge of formats, because neither reader will do:
calamine tells no formats and fills the rectangle up to the farthest cell, and openpyxl either
tells no merges or makes a cell of each place that they cover.
"""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from xml.etree.ElementTree import Element
from zipfile import ZipFile

from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.utils import coordinate_to_tuple
from openpyxl.utils.datetime import from_ISO8601
from openpyxl.utils.escape import unescape

from pagella.data.tables.number_formats import shown_number
from pagella.data.tables.rich_text import Font, rich_text, tags_that_count
from pagella.data.tables.rows import Unreadable
from pagella.data.tables.sheet import (
    LAST_ROW,
    NO_FILE,
    NO_VALUE,
    Pasted,
    Sheet,
    elements,
    picture_reader,
)

# The currency of these built-in formats depends on the computer, so only their decimals count.
_FORMATS = (
    BUILTIN_FORMATS
    | dict.fromkeys((5, 6, 37, 38, 41, 42), "0")
    | dict.fromkeys((7, 8, 39, 40, 43, 44), "0.00")
)
_TAGS = {"u": "u", "strike": "s", "b": "b", "i": "i"}
_PICTURE_FORMULA = re.compile(r"(?:_xlfn\.)?(?:IMAGE|DISPIMG)\(", re.IGNORECASE)


@dataclass(frozen=True)
class _Text:
    runs: tuple[tuple[str, Font | None], ...]  # without a font of its own, a run has the cell's
    font: Font | None = None

    def __str__(self) -> str:
        return "".join(text for text, _ in self.runs)


def read_xlsx(archive: ZipFile) -> dict[str, Sheet]:
    book = _links(archive, "")["officeDocument"]
    links = _links(archive, book)
    styles = dict(enumerate(_styles(archive, links["styles"]))) if "styles" in links else {}
    shared = links.get("sharedStrings")
    strings = [_text(string) for string in elements(archive, shared, "si")] if shared else []

    def value(cell: Element) -> object:
        code, font = styles.get(int(cell.get("s", 0)), ("General", Font()))
        if (inline := cell.find("is")) is not None:
            return replace(_text(inline), font=font)
        if not (stored := cell.findtext("v")):
            # Only a formula of the type str can have an empty text as its stored value.
            is_unknown = cell.find("f") is not None and (stored is None or cell.get("t") != "str")
            return NO_VALUE if is_unknown else ""
        match cell.get("t", "n"):
            case "s":
                return replace(strings[int(stored)], font=font)
            case "n":
                return shown_number(float(stored), code)
            case "b":
                return stored not in ("0", "false")
            case "d":
                return from_ISO8601(stored)
            case "e":
                return Unreadable(f"shows the error {stored[:20]}")
        return unescape(stored)

    parts = {
        entry.attrib["name"]: links[link]
        for entry in elements(archive, book, "sheet")
        for key, link in entry.items()
        if key.endswith("}id") and link and entry.get("state", "visible") == "visible"
    }
    sheets = {part: Sheet() for part in parts.values()}
    for part, sheet in sheets.items():
        row = 0
        for element in elements(archive, part, "row", "mergeCell", "drawing"):
            if element.tag == "drawing":
                sheet.pasted += _drawings(archive, _links(archive, part)["drawing"])
            elif element.tag == "mergeCell":
                corners = [coordinate_to_tuple(at) for at in element.attrib["ref"].split(":")]
                sheet.merges.append((corners[0][1], corners[0][0], corners[-1][0]))
            else:
                row, column = int(element.get("r", row + 1)), 0
                if element.get("hidden") in ("1", "true") or element.get("ht") == "0":
                    sheet.hidden.add(row)
                for cell in element.iterfind("c"):
                    place = cell.get("r")
                    row, column = coordinate_to_tuple(place) if place else (row, column + 1)
                    sheet.put(row, column, value(cell))
                    # Excel keeps a picture that is placed in a cell as that cell's metadata.
                    if cell.get("vm") or _PICTURE_FORMULA.match(cell.findtext("f") or ""):
                        sheet.pasted.append(Pasted(NO_FILE, column, row, row))
        _show_texts(sheet)
    return {name: sheets[part] for name, part in parts.items()}


def _show_texts(sheet: Sheet) -> None:
    """Which styles count is known only once the whole sheet is read."""
    lines = sheet.rows.values()
    texts = {value for line in lines for value in line.values() if isinstance(value, _Text)}
    tags = tags_that_count(map(str, texts))
    # One string may serve any number of cells.
    shown = {
        text: rich_text([(words, font or text.font or Font()) for words, font in text.runs], tags)
        for text in texts
    }
    for line in lines:
        line |= {at: shown[value] for at, value in line.items() if isinstance(value, _Text)}


def _drawings(archive: ZipFile, part: str) -> Iterator[Pasted]:
    """A drawing counts rows and columns from 0, and a sheet from 1."""
    links = cache(partial(_links, archive, part))  # a drawing of shapes alone has none
    read_picture = picture_reader(archive)
    for anchor in elements(archive, part, "twoCellAnchor", "oneCellAnchor", "absoluteAnchor"):
        picture = NO_FILE
        for blip in anchor.iterfind("pic/blipFill/blip"):
            for key, link in blip.items():
                if key.endswith("}embed") and link in links():
                    picture = read_picture(links()[link])
        if anchor.tag == "absoluteAnchor":
            yield Pasted(picture, 0, 0, LAST_ROW)
            continue
        top = int(anchor.findtext("from/row", "0")) + 1
        bottom = int(anchor.findtext("to/row", "0")) + (anchor.findtext("to/rowOff", "0") != "0")
        yield Pasted(picture, int(anchor.findtext("from/col", "0")) + 1, top, max(top, bottom))


def _links(archive: ZipFile, part: str) -> dict[str, str]:
    """The parts that a part refers to, both by id and by kind."""
    folder, name = posixpath.split(part)
    stored = {member.lower(): member for member in archive.namelist()}
    links = {}
    for link in elements(archive, posixpath.join(folder, "_rels", f"{name}.rels"), "Relationship"):
        target = posixpath.normpath(posixpath.join(folder, link.attrib["Target"])).lstrip("/")
        if member := stored.get(target.lower()):
            links[link.attrib["Id"]] = links[posixpath.basename(link.attrib["Type"])] = member
    return links


def _styles(archive: ZipFile, part: str) -> Iterator[tuple[str, Font]]:
    """Each style's number format, and its font."""
    for styles in elements(archive, part, "styleSheet"):
        formats = _FORMATS | {
            int(own.attrib["numFmtId"]): own.attrib["formatCode"][:255]  # Excel's own limit
            for own in styles.iterfind("numFmts/numFmt")
        }
        fonts = dict(enumerate(map(_font, styles.iterfind("fonts/font"))))
        for style in styles.iterfind("cellXfs/xf"):
            code = formats.get(int(style.get("numFmtId", 0))) or "General"
            yield code, fonts.get(int(style.get("fontId", 0)), Font())


def _font(font: Element) -> Font:
    script = next((mark.get("val", "") for mark in font.iterfind("vertAlign")), "")
    switched_on = (mark.tag for mark in font if mark.get("val") not in ("0", "false", "none"))
    tags = {_TAGS[name] for name in switched_on if name in _TAGS}
    for colour in font.iterfind("color"):
        is_black = colour.get("rgb", "").endswith("000000") or colour.get("theme") == "1"
        if not (is_black or colour.get("auto") or colour.get("indexed") in ("8", "64")):
            tags.add("mark")
    return Font(script.removesuffix("baseline"), frozenset(tags))


def _text(string: Element) -> _Text:
    runs = [(run.findtext("t"), run.find("rPr")) for run in (string, *string.iterfind("r"))]
    return _Text(
        tuple(
            (unescape(text), None if font is None else _font(font)) for text, font in runs if text
        )
    )
