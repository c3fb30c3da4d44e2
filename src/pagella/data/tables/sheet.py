"""A sheet's cells in use, its merges, its hidden rows and what is drawn on it."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from xml.etree.ElementTree import Element, iterparse
from zipfile import ZipFile

from pagella.data.tables.rich_text import RichText, meaningful_tags
from pagella.data.tables.rows import Embedded, Unreadable

Line = dict[int, object]  # by column
Merge = tuple[int, int, int]  # its first column, top row and bottom row
NO_VALUE = Unreadable("is a formula with no stored value; open the file and save it again")
NO_FILE = Unreadable("is a chart, a shape or a picture that cannot be read; save it as a PNG file")
_UNPLACED = Unreadable("is not pasted within one row, so its question is unknown")


@dataclass(frozen=True)
class Drawing:
    """A picture, chart or shape that floats over the rows from `top` to `bottom`, or over all."""

    picture: Unreadable
    column: int = -1
    top: int = 0
    bottom: int = 2**31


@dataclass
class Sheet:
    rows: defaultdict[int, Line] = field(default_factory=lambda: defaultdict(dict))
    merges: list[Merge] = field(default_factory=list)
    hidden: set[int] = field(default_factory=set)  # rows
    drawings: list[Drawing] = field(default_factory=list)

    def put(self, row: int, column: int, value: object) -> None:
        if isinstance(value, bool):  # Italian Excel turns a typed Vero into a boolean
            value = "Vero" if value else "Falso"
        if str(value).strip():
            self.rows[row][column] = value

    def render_rich_text(self) -> None:
        """Turn rich text into strings. Which styles matter depends on the whole sheet's words."""
        values = {value for line in self.rows.values() for value in line.values()}
        tags = meaningful_tags(map(str, values))
        rendered = {text: text.render(tags) for text in values if isinstance(text, RichText)}
        for line in self.rows.values():
            line |= {at: rendered[text] for at, text in line.items() if isinstance(text, RichText)}

    def lines(self, header: int | None = None) -> list[Line]:
        """List the rows in use. A merged cell is in each of its rows, in its first column only.

        What is merged in or above the line at `header` stays out of the lines below that.
        """
        numbers = sorted(self.rows)
        lines = [dict(self.rows[number]) for number in numbers]
        merged_until: dict[int, int] = {}  # merges overlap only in a damaged file
        for column, top, bottom in sorted(self.merges):
            if column in self.rows.get(top, ()) and top > merged_until.get(column, -1):
                merged_until[column] = bottom
                start, end = bisect_right(numbers, top), bisect_right(numbers, bottom)
                if header is not None and start <= header + 1:
                    end = min(end, header + 1)
                for line in lines[start:end]:
                    line[column] = self.rows[top][column]
        return lines

    def pictures_by_row(self) -> dict[int, list[tuple[int, Unreadable]]]:
        """Assign drawings to rows. One over several rows, or between two, makes each unusable."""
        numbers, pictures = sorted(self.rows), defaultdict(list)
        for drawing in sorted(self.drawings, key=lambda drawing: (drawing.top, drawing.column)):
            start, end = bisect_left(numbers, drawing.top), bisect_right(numbers, drawing.bottom)
            is_unplaced = end - start != 1 and isinstance(drawing.picture, Embedded)
            picture = _UNPLACED if is_unplaced else drawing.picture
            for number in numbers[start:end] or numbers[max(start - 1, 0) : start + 1]:
                pictures[number].append((drawing.column, picture))
        return pictures


def file_reader(archive: ZipFile) -> Callable[[str], Unreadable]:
    """Make a function that reads each picture once, however often it is pasted."""
    names = set(archive.namelist())
    return cache(lambda name: Embedded(archive.read(name)) if name in names else NO_FILE)


def iter_elements(archive: ZipFile, part: str, *tags: str) -> Iterator[Element]:
    """Stream the XML elements with these tags, without namespaces, and empty each after use."""
    with archive.open(part) as source:
        for _, element in iterparse(source):
            element.tag = element.tag.rpartition("}")[2]
            if element.tag in tags:
                yield element
                element.clear()
