"""From a table's picture columns to the pictures of its items."""

import base64
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from pagella.core import limits
from pagella.core.digests import digest
from pagella.core.errors import InputError, listing, rows_warning
from pagella.data.pictures import PictureError, check_size, taken_in
from pagella.data.tables import Cell, Embedded, Row, Table, Unreadable
from pagella.task.items import Item
from pagella.task.settings import PictureSettings

ROLE = "picture"
_NAMES = (
    r"(?:(?:file|url|path|base64|b64)_?)?(?:immagin[ei]|images?|img|pictures?|figur[ae]|foto|photo)"
    r"(?:_?(?:file(?:_?name)?|url|path|base64|b64|data|bytes))?"
)
_BASE64 = re.compile(r"(?:data:[^,]{0,100};base64,|b')?([\w+/\n-]{40,}+)={0,2}'?", re.ASCII)
# How PNG, JPEG, WebP, GIF, BMP, TIFF and SVG files start in base64.
_ENCODED_STARTS = ("iVBORw0K", "/9j/", "_9j_", "UklGR", "R0lGOD", "Qk", "SUkq", "PHN2Zy", "PD94bW")
_FIELDS = ("bytes", "base64", "b64_json", "data", "source", "path", "src", "url", "image_url")
_NUMBER = r"[_.-]?(\d*)"
_LIKE_A_FILE = re.compile(r"\.[a-z]\w{2,3}\W*$|^\w+://|^data:|^b['\"]", re.IGNORECASE)
_URL = re.compile(r"\w{2,}:")
_BETWEEN_FILES = re.compile(r"[;|\n]|(?:(?<=\.\w{3})|(?<=\.\w{4}))['\"]?[, ]+")
_NO_PICTURE = ("", "-", "–", "no", "none", "nan", "null", "n/a", "nessuna")


@dataclass(frozen=True)
class Pictured:
    items: list[Item]
    warnings: Sequence[str] = ()
    skipped: int = 0


def picture_columns(table: Table, named: str | None, taken: Collection[str]) -> list[str]:
    """In the order of their numbers. A column of words, such as figures of speech, is none."""
    first = table.require(named, remedy=f"correct --column {ROLE}={named}") if named else ""
    family = re.escape(re.sub(f"{_NUMBER}$", "", first)) if named else _NAMES
    numbers = {
        column: int(found[1] or 1)
        for column in dict.fromkeys([*table.columns, first])
        if (found := re.fullmatch(f"(?:{family}){_NUMBER}", column))
        and (column == first or (column not in taken and _holds_files(table, column)))
    }
    # Whatever its name, a column that holds the pictures themselves is there to be seen.
    others = [] if named else [name for name in table.columns if name not in {*taken, *numbers}]
    embedded = [name for name in others if _holds_pictures(table, name)]
    return [*sorted(numbers, key=numbers.__getitem__), *embedded]


def with_pictures(
    items: list[Item],
    table: Table,
    columns: Sequence[str],
    answer_columns: Collection[str],
    folder: Path,
    settings: PictureSettings,
    needed: bool = True,
) -> Pictured:
    """Pictures that are not `needed` would only be shown, so a bad one costs its item nothing."""
    rows = {row.number: row for row in table.rows}
    cited = {
        item.row: [
            *_cited(rows[item.row], columns, folder),
            *_pasted(rows[item.row], answer_columns),
        ]
        for item in items
    }
    if not any(cited.values()):
        return Pictured(items)
    if settings.skip_pictures:
        skipped = [row for row, own in cited.items() if own]
        warning = rows_warning("left out: with a picture, as --skip-pictures asks", skipped)
        return _some([item for item in items if not cited[item.row]], [warning], len(skipped))

    from_file, kept = cache(partial(_from_file, folder)), []
    faults: defaultdict[str, list[int]] = defaultdict(list)
    for item in items:
        try:
            if len(own := cited[item.row]) > limits.PICTURES_AN_ITEM:
                raise PictureError(f"it has over {limits.PICTURES_AN_ITEM} pictures")
            names = (from_file(each) if isinstance(each, str) else _embedded(each) for each in own)
            kept.append(_showing(item, tuple(names)))
        except PictureError as fault:
            faults[str(fault)].append(item.row)
            kept += [] if needed else [item]
    if faults and needed and not settings.skip_bad_pictures:
        told = listing((f"in row {listing(own, 3)}, {fault}" for fault, own in faults.items()), 5)
        raise InputError(
            f"{table.path} has pictures that cannot be used: {told}. Mend them, or leave those "
            "questions out with --skip-bad-pictures."
        )
    fate = "left out" if needed else "without its pictures"
    warnings = [rows_warning(f"{fate}: {fault}", own) for fault, own in faults.items()]
    return _some(kept, warnings, len(items) - len(kept))


def without_pasted(items: list[Item], table: Table) -> Pictured:
    """For a task that shows no pictures: a row with one pasted over it cannot be asked."""
    pasted = {row.number for row in table.rows if row.pasted}
    if not (rows := [item.row for item in items if item.row in pasted]):
        return Pictured(items)
    warning = rows_warning("skipped: a picture is pasted on it, and this task shows none", rows)
    return _some([item for item in items if item.row not in pasted], [warning], len(rows))


def _pasted(row: Row, answer_columns: Collection[str]) -> list[Unreadable]:
    an_answer = Unreadable("is pasted as an option or as the gold, which must be text")
    return [an_answer if column in answer_columns else picture for column, picture in row.pasted]


def _some(items: list[Item], warnings: Sequence[str], skipped: int) -> Pictured:
    if not items:
        raise InputError(f"No question is left to ask. {' '.join(warnings[:3])}")
    return Pictured(items, warnings, skipped)


def _showing(item: Item, pictures: tuple[str, ...]) -> Item:
    """Questions on one picture are no more independent than those on one passage."""
    if not pictures:
        return item
    key, group = digest(item.key, *pictures)[:16], item.group or digest(*pictures)[:16]
    return replace(item, pictures=pictures, key=key, group=group)


def _holds_files(table: Table, column: str) -> bool:
    leaves = _column_leaves(table, column)
    return any(isinstance(leaf, Unreadable) or _LIKE_A_FILE.search(leaf) for leaf in leaves)


def _holds_pictures(table: Table, column: str) -> bool:
    starts = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8")
    files = (leaf.content for leaf in _column_leaves(table, column) if isinstance(leaf, Embedded))
    return any(file.startswith(starts) or file[8:12] == b"WEBP" for file in files)


def _column_leaves(table: Table, column: str) -> Iterator[str | Unreadable]:
    return (leaf for row in table.rows if not row.problem for leaf in _leaves(row.cell(column)))


def _leaves(cell: Cell) -> Iterator[str | Unreadable]:
    """The Hub's image cell holds the file's `bytes`, or else its `path`."""
    if isinstance(cell, list):
        yield from (leaf for part in cell for leaf in _leaves(part))
    elif isinstance(cell, dict):
        yield from _leaves(next(filter(None, map(cell.get, _FIELDS)), ""))
    elif isinstance(cell, Unreadable):
        yield cell
    elif str(cell).casefold() not in _NO_PICTURE:
        yield _decoded(str(cell))


def _decoded(text: str) -> str | Unreadable:
    """The file that a cell spells in base64, or else the cell's text."""
    found = _BASE64.fullmatch(text)
    if not found or not (text.startswith("data:") or found[1].startswith(_ENCODED_STARTS)):
        return text
    try:
        return Embedded(base64.urlsafe_b64decode(found[1] + "=="))
    except ValueError:
        return Unreadable("is base64 that was cut short")


def _cited(row: Row, columns: Sequence[str], folder: Path) -> list[str | Unreadable]:
    found: list[str | Unreadable] = []
    for leaf in (leaf for column in columns for leaf in _leaves(row.cell(column))):
        if isinstance(leaf, Unreadable) or _URL.match(leaf) or _is_there(folder, leaf):
            found.append(leaf)
        else:  # several, perhaps as pandas writes a list
            parts = (each.strip(" []'\"") for each in _BETWEEN_FILES.split(leaf))
            found += map(_decoded, filter(None, parts))
    return found


def _is_there(folder: Path, written: str) -> bool:
    try:
        return _within(folder, written).is_file()
    except (PictureError, OSError, ValueError):
        return False


def _within(folder: Path, written: str) -> Path:
    if _URL.match(written):
        raise PictureError("is an address, and Pagella fetches none: save it beside the data")
    path = (folder / written.replace("\\", "/")).resolve()
    if not path.is_relative_to(folder.resolve()):
        raise PictureError("lies outside the data's folder")
    return path


def _from_file(folder: Path, written: str) -> str:
    shown = repr(written if len(written) <= 80 else written[:79] + "…")
    try:
        if not (path := _within(folder, written)).is_file():
            raise PictureError("is missing")
        check_size(path.stat().st_size)
        return taken_in(path.read_bytes())
    except PictureError as fault:
        raise PictureError(f"{shown} {fault}") from None
    except (OSError, ValueError, RuntimeError):  # no right to it, a name too long, a loop of links
        raise PictureError(f"{shown} cannot be read") from None


def _embedded(cell: Unreadable) -> str:
    if not isinstance(cell, Embedded):
        raise PictureError(f"the picture {cell.reason}")
    try:
        return taken_in(cell.content)
    except PictureError as fault:
        raise PictureError(f"the picture {fault}") from None
