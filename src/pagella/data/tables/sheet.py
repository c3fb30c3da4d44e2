"""What a sheet shows: its cells in use, its merges, its hidden rows and what is pasted on it."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from xml.etree.ElementTree import Element, iterparse
from zipfile import ZipFile

from pagella.data.tables.rows import Embedded, Unreadable

Line = dict[int, object]  # by column, from 0
Merge = tuple[int, int, int]  # its first column, top row and bottom row
PictureReader = Callable[[str], Unreadable]  # from a file's name in the archive
LAST_ROW = 2**31
NO_VALUE = Unreadable("is a formula with no stored value; open the file and save it again")
NO_FILE = Unreadable("is a chart, a shape or a picture that cannot be read; save it as a PNG file")
_UNPLACED = Unreadable("is not pasted within one row, so its question is unknown")


@dataclass(frozen=True)
class Pasted:
    picture: Unreadable
    column: int
    top: int
    bottom: int


@dataclass
class Sheet:
    rows: defaultdict[int, Line] = field(default_factory=lambda: defaultdict(dict))
    merges: list[Merge] = field(default_factory=list)
    hidden: set[int] = field(default_factory=set)  # rows
    pasted: list[Pasted] = field(default_factory=list)

    @property
    def left(self) -> int:
        return min(map(min, self.rows.values()), default=0)

    def put(self, row: int, column: int, value: object) -> None:
        if isinstance(value, bool):  # Italian Excel turns a typed Vero into a boolean
            value = "Vero" if value else "Falso"
        if str(value).strip():
            self.rows[row][column] = value

    def lines(self, header: int | None = None) -> list[Line]:
        """The rows in use. A merged cell is in each of its rows, but in its first column only.

        What is merged in or above the line at `header` stays out of the lines below that.
        """
        numbers, left = sorted(self.rows), self.left
        lines = [{at - left: value for at, value in self.rows[n].items()} for n in numbers]
        reached: dict[int, int] = {}  # merges overlap only in a damaged file
        for column, top, bottom in sorted(self.merges):
            if column in self.rows.get(top, ()) and top > reached.get(column, -1):
                reached[column] = bottom
                start, end = bisect_right(numbers, top), bisect_right(numbers, bottom)
                if header is not None and start <= header + 1:
                    end = min(end, header + 1)
                for line in lines[start:end]:
                    line[column - left] = self.rows[top][column]
        return lines

    def pasted_by_row(self) -> dict[int, list[tuple[int, Unreadable]]]:
        """A picture over several rows in use, or between two, puts each of them in doubt."""
        numbers, left, found = sorted(self.rows), self.left, defaultdict(list)
        for pasted in sorted(self.pasted, key=lambda pasted: (pasted.top, pasted.column)):
            start, end = bisect_left(numbers, pasted.top), bisect_right(numbers, pasted.bottom)
            is_unplaced = end - start != 1 and isinstance(pasted.picture, Embedded)
            picture = _UNPLACED if is_unplaced else pasted.picture
            for number in numbers[start:end] or numbers[max(start - 1, 0) : start + 1]:
                found[number].append((pasted.column - left, picture))
        return found


def picture_reader(archive: ZipFile) -> PictureReader:
    """Each file is read once, however often it is pasted."""
    stored = set(archive.namelist())

    @cache
    def read(name: str) -> Unreadable:
        return Embedded(archive.read(name)) if name in stored else NO_FILE

    return read


def elements(archive: ZipFile, part: str, *tags: str) -> Iterator[Element]:
    """Each is emptied after use. Tags lose their namespace, of which xlsx has two."""
    with archive.open(part) as source:
        for _, element in iterparse(source):
            element.tag = element.tag.rpartition("}")[2]
            if element.tag in tags:
                yield element
                element.clear()
