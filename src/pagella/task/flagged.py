"""Take the gold from options that carry a flag, as `{"testo": "2", "corretta": true}`."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from string import ascii_uppercase

from pagella.data.tables import Cell, Row, RowError, Table, Unreadable, column_name
from pagella.task.choices import parse_literal, split_label
from pagella.task.golds import flag_value

_IS = r"(?:is|e|è|risposta|opzione)?_?"
_RIGHT = re.compile(
    rf"{_IS}(?:(?:corrett|giust|esatt|ver|valid)[ao]|correct|right|true|gold|ok|key"
    r"|answer|solution|soluzione)(?:_?(?:answer|option))?"
)
_WRONG = re.compile(
    rf"{_IS}(?:(?:errat|sbagliat|fals)[ao]|incorrect|wrong|false|distractor|distrattore)"
)


def find_column(table: Table) -> str | None:
    """Find the column in which most rows have flagged options."""
    rows = [row for row in table.rows if not row.problem]
    for column in table.columns:
        if 2 * sum(_read_flags(row.cell(column)) is not None for row in rows) > len(rows):
            return column
    return None


def add_gold_column(table: Table, column: str, as_letters: bool) -> Table:
    """Leave plain options in the column, and put the right ones in a new, last column."""
    gold_column = f"flag_in_{column}"

    def split(row: Row) -> Row:
        options = _read_flags(row.cell(column)) or []
        right = [position for position, (_, is_right) in enumerate(options) if is_right]
        gold: Cell = [options[position][0] for position in right]
        if not right:
            gold = Unreadable("marks no option as right")
        elif as_letters and len(right) > 1:
            gold = Unreadable("marks several options, and only one can be chosen")
        elif as_letters:
            gold = ascii_uppercase[right[0] : right[0] + 1]
        texts: Cell = [text for text, _ in options] or row.cell(column)
        return replace(row, cells={**row.cells, column: texts, gold_column: gold})

    rows = [row if row.problem else split(row) for row in table.rows]
    return replace(table, columns=(*table.columns, gold_column), rows=rows)


def _read_flags(cell: Cell) -> list[tuple[str, bool]] | None:
    """Return each option's text and whether it is right, in the order of any letters."""
    with suppress(RowError):
        if isinstance(cell, str) and cell.startswith(("[{", "[ {")):
            cell = parse_literal(cell)
        options = _read_objects(cell)
        if not (flag := _find_flag_field(options)):
            return None
        flagged = []
        for option in options:
            rest = {name: part for name, part in option.items() if name != flag}
            is_set = bool(flag_value(str(option.get(flag, ""))))
            flagged.append((*split_label(rest), is_set != bool(_WRONG.fullmatch(flag))))
        if all(len(letter) == 1 and letter.isalpha() for letter, _, _ in flagged):
            flagged.sort(key=lambda option: option[0].upper())
        return [(text, is_right) for _, text, is_right in flagged]
    return None


def _read_objects(cell: Cell) -> list[dict[str, Cell]]:
    """Read options from a list of objects, an object of them, or the Hub's object of lists."""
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


def _find_flag_field(options: list[dict[str, Cell]]) -> str | None:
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
