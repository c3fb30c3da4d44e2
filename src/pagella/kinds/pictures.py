"""From a table's picture columns to the pictures of its items."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from pagella.core import limits
from pagella.core.digests import digest
from pagella.core.errors import InputError, listing, rows_warning
from pagella.core.pictures import PictureError, check_size, taken_in
from pagella.core.tables import Cell, Embedded, Row, Table
from pagella.kinds.items import Item
from pagella.kinds.settings import PictureSettings

ROLE = "picture"
_NAMES = r"immagin[ei]|images?|pictures?|figur[ae]"
_NUMBER = r"[_.-]?(\d*)"
_LIKE_A_FILE = re.compile(r"\.[a-z]\w{2,3}\W*$|^\w+://|^data:", re.IGNORECASE)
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
    return sorted(numbers, key=numbers.__getitem__)


def with_pictures(
    items: list[Item],
    table: Table,
    columns: Sequence[str],
    folder: Path,
    settings: PictureSettings,
    needed: bool = True,
) -> Pictured:
    """Pictures that are not `needed` would only be shown, so a bad one costs its item nothing."""
    rows = {row.number: row for row in table.rows}
    cited = {item.row: _cited(rows[item.row], columns, folder) for item in items if columns}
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
    found = (each for row in table.rows if not row.problem for each in _leaves(row.cell(column)))
    return any(isinstance(each, Embedded) or _LIKE_A_FILE.search(each) for each in found)


def _leaves(cell: Cell) -> Iterator[str | Embedded]:
    """The Hub's image cell holds the file's `bytes`, or else its `path`."""
    if isinstance(cell, list):
        yield from (leaf for part in cell for leaf in _leaves(part))
    elif isinstance(cell, dict):
        yield from _leaves(cell.get("bytes") or cell.get("path") or cell.get("src") or "")
    elif isinstance(cell, Embedded):
        yield cell
    elif str(cell).casefold() not in _NO_PICTURE:
        yield str(cell)


def _cited(row: Row, columns: Sequence[str], folder: Path) -> list[str | Embedded]:
    found: list[str | Embedded] = []
    for leaf in (leaf for column in columns for leaf in _leaves(row.cell(column))):
        if isinstance(leaf, Embedded) or _URL.match(leaf) or _is_there(folder, leaf):
            found.append(leaf)
        else:  # several, perhaps as pandas writes a list
            found += filter(None, (each.strip(" []'\"") for each in _BETWEEN_FILES.split(leaf)))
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


def _embedded(cell: Embedded) -> str:
    try:
        return taken_in(cell.content)
    except PictureError as fault:
        raise PictureError(f"the picture {fault}") from None
