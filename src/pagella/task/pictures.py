"""Find a table's picture columns, and attach their pictures to the items."""

import base64
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from pagella.core import limits
from pagella.core.digests import digest
from pagella.core.errors import InputError, listing, rows_warning
from pagella.data.dataset import Dataset
from pagella.data.pictures import PictureError, check_size, store_picture
from pagella.data.tables import Cell, Embedded, Row, Table, Unreadable
from pagella.task.items import Item
from pagella.task.rows import RowReader
from pagella.task.templates import placeholders

PICTURE = "picture"  # the role
Reference = str | Unreadable  # a file's name, an embedded file, or why a cell holds neither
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


def picture_columns(table: Table, named: str | None, taken: Collection[str]) -> list[str]:
    """Find the picture columns, in the order of their numbers. `named` comes from --column."""
    first = table.require(named, remedy=f"correct --column {PICTURE}={named}") if named else ""
    family = re.escape(re.sub(f"{_NUMBER}$", "", first)) if named else _NAMES
    numbers = {
        column: int(match[1] or 1)
        for column in dict.fromkeys([*table.columns, first])
        if (match := re.fullmatch(f"(?:{family}){_NUMBER}", column))
        # A column `figura` may hold figures of speech.
        and (column == first or (column not in taken and _any_cell(table, column, _is_a_file)))
    }
    # Whatever its name, a column that holds the pictures themselves is there to be seen.
    others = [] if named else [name for name in table.columns if name not in {*taken, *numbers}]
    embedded = [name for name in others if _any_cell(table, name, _is_a_picture)]
    return [*sorted(numbers, key=numbers.__getitem__), *embedded]


def _any_cell(table: Table, column: str, test: Callable[[Reference], bool]) -> bool:
    cells = [row.cell(column) for row in table.rows if not row.problem]
    return any(map(test, _cell_references(cells)))


def _is_a_file(reference: Reference) -> bool:
    return isinstance(reference, Unreadable) or bool(_LIKE_A_FILE.search(reference))


def _is_a_picture(reference: Reference) -> bool:
    content = reference.content if isinstance(reference, Embedded) else b""
    return content.startswith((b"\x89PNG", b"\xff\xd8\xff", b"GIF8")) or content[8:12] == b"WEBP"


def add_pictures(dataset: Dataset[Item], reader: RowReader, is_shown: bool) -> Dataset[Item]:
    """Attach each item's pictures. A bad picture costs its item only if a model would see it."""
    options, folder = reader.options, dataset.source.folder
    rows = [row for row in reader.table.rows if row.number in reader.drafts]
    if not reader.shows_pictures:
        pasted = {row.number for row in rows if row.pasted and is_shown}
        reason = "skipped: a picture is pasted on it, and this task shows none"
        return _drop(dataset, pasted, reason)
    references = {row.number: _row_references(reader, row, folder) for row in rows}
    if options.skip_pictures:
        pictured = {row for row in references if references[row]}
        return _drop(dataset, pictured, "left out: with a picture, as --skip-pictures asks")

    load, items = cache(partial(_load, folder)), []
    faults: defaultdict[str, list[int]] = defaultdict(list)
    for item in dataset.items:
        try:
            if len(references[item.row]) > limits.PICTURES_AN_ITEM:
                raise PictureError(f"it has over {limits.PICTURES_AN_ITEM} pictures")
            items.append(_with_pictures(item, tuple(map(load, references[item.row]))))
        except PictureError as fault:
            faults[str(fault)].append(item.row)
            items += [] if is_shown else [item]
    if faults and is_shown and not options.skip_bad_pictures:
        details = listing((f"in row {listing(faults[fault], 3)}, {fault}" for fault in faults), 5)
        raise InputError(
            f"{reader.table.path} has pictures that cannot be used: {details}. Correct them, or "
            "leave those questions out with --skip-bad-pictures."
        )
    outcome = "left out" if is_shown else "without its pictures"
    return _keep(dataset, items, [rows_warning(f"{outcome}: {f}", faults[f]) for f in faults])


def _drop(dataset: Dataset[Item], rows: Collection[int], reason: str) -> Dataset[Item]:
    dropped = [item.row for item in dataset.items if item.row in rows]
    items = [item for item in dataset.items if item.row not in rows]
    return _keep(dataset, items, [rows_warning(reason, dropped)] if dropped else [])


def _keep(dataset: Dataset[Item], items: list[Item], warnings: list[str]) -> Dataset[Item]:
    if not items:
        raise InputError(f"No question is left to ask. {' '.join(warnings[:3])}")
    skipped = len(dataset.items) - len(items)
    return replace(dataset, items=items, skipped_for_pictures=skipped).warn(*warnings)


def _row_references(reader: RowReader, row: Row, folder: Path) -> list[Reference]:
    """List the pictures that a row's cells refer to, and then those pasted over it."""
    references: list[Reference] = []
    for part in _cell_references(list(map(row.cell, reader.extra_columns[PICTURE]))):
        if isinstance(part, Unreadable) or _URL.match(part) or _exists(folder, part):
            references.append(part)
        else:  # several, perhaps as pandas writes a list
            names = (name.strip(" []'\"") for name in _BETWEEN_FILES.split(part))
            references += map(_decode_base64, filter(None, names))
    for column, picture in row.pasted:
        as_an_answer = Unreadable("is pasted as an option or as the gold, which must be text")
        references.append(as_an_answer if column in _answer_columns(reader) else picture)
    return references


def _answer_columns(reader: RowReader) -> set[str | None]:
    """Return the columns that hold the options or the gold."""
    roles = ["options", *reader.task.gold]
    for choices in (prompt.choices for prompt in reader.task.prompts):
        roles += [choices] if isinstance(choices, str) else placeholders(" ".join(choices))
    options = (reader.extra_columns.get(role, ()) for role in ("lettered options", "alternatives"))
    return set(map(reader.columns.get, roles)).union(*options)


def _cell_references(cell: Cell) -> Iterator[Reference]:
    if isinstance(cell, list):
        yield from (reference for part in cell for reference in _cell_references(part))
    elif isinstance(cell, dict):  # the Hub's image cell holds the file's `bytes`, or its `path`
        yield from _cell_references(next(filter(None, map(cell.get, _FIELDS)), ""))
    elif isinstance(cell, Unreadable):
        yield cell
    elif str(cell).casefold() not in _NO_PICTURE:
        yield _decode_base64(str(cell))


def _decode_base64(text: str) -> Reference:
    """Return the file that the text encodes, or else the text."""
    match = _BASE64.fullmatch(text)
    if not match or not (text.startswith("data:") or match[1].startswith(_ENCODED_STARTS)):
        return text
    try:
        return Embedded(base64.urlsafe_b64decode(match[1] + "=="))
    except ValueError:
        return Unreadable("is base64 that was cut short")


def _exists(folder: Path, name: str) -> bool:
    try:
        return _resolve_path(folder, name).is_file()
    except (PictureError, OSError, ValueError):
        return False


def _resolve_path(folder: Path, name: str) -> Path:
    if _URL.match(name):
        raise PictureError("is an address, and Pagella fetches none: save it beside the data")
    path = (folder / name.replace("\\", "/")).resolve()
    if not path.is_relative_to(folder.resolve()):
        raise PictureError("lies outside the data's folder")
    return path


def _load(folder: Path, reference: Reference) -> str:
    """Check and store a picture, and return its stored name."""
    subject = "the picture"
    try:
        if isinstance(reference, Embedded):
            return store_picture(reference.content)
        if isinstance(reference, Unreadable):
            raise PictureError(reference.reason)
        subject = repr(reference if len(reference) <= 80 else reference[:79] + "…")
        if not (path := _resolve_path(folder, reference)).is_file():
            raise PictureError("is missing")
        check_size(path.stat().st_size)
        return store_picture(path.read_bytes())
    except PictureError as fault:
        raise PictureError(f"{subject} {fault}") from None
    except (OSError, ValueError, RuntimeError):  # no right to it, a name too long, a loop of links
        raise PictureError(f"{subject} cannot be read") from None


def _with_pictures(item: Item, pictures: tuple[str, ...]) -> Item:
    if not pictures:
        return item
    # Questions on one picture are no more independent than those on one passage.
    key, group = digest(item.key, *pictures)[:16], item.group or digest(*pictures)[:16]
    return replace(item, pictures=pictures, key=key, group=group)
