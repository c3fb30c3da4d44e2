"""Options that say for themselves which is right, as `{"testo": "2", "corretta": true}`."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from string import ascii_uppercase

from pagella.data.tables import Cell, Row, RowError, Table, Unreadable, column_name
from pagella.task.choices import labelled, literal
from pagella.task.golds import flag_value

_IS = r"(?:is|e|è|risposta|opzione)?_?"
_RIGHT = re.compile(
    rf"{_IS}(?:(?:corrett|giust|esatt|ver|valid)[ao]|correct|right|true|gold|ok|key"
    r"|answer|solution|soluzione)(?:_?(?:answer|option))?"
)
_WRONG = re.compile(
    rf"{_IS}(?:(?:errat|sbagliat|fals)[ao]|incorrect|wrong|false|distractor|distrattore)"
)


def flagged_column(table: Table) -> str | None:
    """The column in which most rows have such options."""
    sound = [row for row in table.rows if not row.problem]
    for column in table.columns:
        if 2 * sum(_flagged(row.cell(column)) is not None for row in sound) > len(sound):
            return column
    return None


def gold_column(column: str) -> str:
    return f"flag_in_{column}"


def with_golds(table: Table, column: str, as_letters: bool) -> Table:
    """The table with plain options in that column, and the flagged ones in a new gold column."""

    def split(row: Row) -> Row:
        if row.problem:
            return row
        options = _flagged(row.cell(column)) or []
        right = [place for place, (_, is_right) in enumerate(options) if is_right]
        gold: Cell = [options[place][0] for place in right]
        if as_letters:
            gold = Unreadable("marks several options, and only one can be chosen")
            gold = ascii_uppercase[right[0] : right[0] + 1] if len(right) == 1 else gold
        cells: dict[str, Cell] = {
            column: [text for text, _ in options] or row.cell(column),
            gold_column(column): gold if right else Unreadable("marks no option as right"),
        }
        return replace(row, cells={**row.cells, **cells})

    columns = (*table.columns, gold_column(column))
    return replace(table, columns=columns, rows=list(map(split, table.rows)))


def _flagged(cell: Cell) -> list[tuple[str, bool]] | None:
    """Each option's text and whether it is right, in the order of their letters, if any."""
    with suppress(RowError):
        if isinstance(cell, str) and cell.startswith(("[{", "[ {")):
            cell = literal(cell)
        options = _objects(cell)
        if not (flag := _flag_field(options)):
            return None
        found = []
        for option in options:
            rest = {name: part for name, part in option.items() if name != flag}
            is_set = bool(flag_value(str(option.get(flag, ""))))
            found.append((*labelled(rest), is_set != bool(_WRONG.fullmatch(flag))))
        if all(len(letter) == 1 and letter.isalpha() for letter, _, _ in found):
            found.sort(key=lambda option: option[0].upper())
        return [(text, is_right) for _, text, is_right in found]
    return None


def _objects(cell: Cell) -> list[dict[str, Cell]]:
    """From a list of objects, an object of them by letter, or the Hub's object of lists."""
    parts = list(cell.values()) if isinstance(cell, dict) else cell
    if not isinstance(parts, list):
        return []
    if isinstance(cell, dict) and all(isinstance(part, list) for part in parts):
        lists = [part for part in parts if isinstance(part, list)]
        parts = [dict(zip(cell, option, strict=True)) for option in zip(*lists, strict=False)]
    objects = [part for part in parts if isinstance(part, dict)]
    if len(objects) < len(parts):
        return []
    return [{column_name(name): part for name, part in fields.items()} for fields in objects]


def _flag_field(options: list[dict[str, Cell]]) -> str | None:
    def holds_a_flag(option: Mapping[str, Cell], name: str) -> bool:
        return not option.get(name) or flag_value(str(option[name])) is not None

    names = dict.fromkeys(name for option in options for name in option)
    flags = [
        name
        for name in names
        if (_RIGHT.fullmatch(name) or _WRONG.fullmatch(name))
        and all(holds_a_flag(option, name) for option in options)
    ]
    # In {"answer": "1", "correct": true}, both could be flags.
    flags.sort(key=lambda name: name in ("answer", "solution", "soluzione", "key"))
    return flags[0] if flags and len(names) > 1 else None
