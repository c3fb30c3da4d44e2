"""Reading golds. For multiple choice, one reading holds for the whole column."""

import re
from collections.abc import Sequence
from pathlib import Path
from string import ascii_uppercase
from typing import get_args

from pagella.core.errors import InputError
from pagella.exams.settings import GoldReading

_TRUTH = {
    **dict.fromkeys(["v", "vero", "vera", "true"], "vero"),
    **dict.fromkeys(["f", "falso", "falsa", "false"], "falso"),
}
_LETTER = re.compile(r"\(?([A-Za-z])(?:[.):]\s*(.*))?", re.DOTALL)
_INDEX = re.compile(r"(\d{1,2})(?:[.,]0)?")
# A reading that fits nearly as many rows may be the right one, spoilt by a typing mistake.
_CLOSE = 0.95


def truth_value(gold: str) -> str | None:
    return _TRUTH.get(gold.casefold().removesuffix("."))


def matching_text(gold: str, options: Sequence[str]) -> int | None:
    """Letter case counts first, since a spelling question may turn on it."""
    for form in (str, _loose, _as_number):
        forms = [form(option) for option in options]
        if form(gold) in forms:
            return forms.index(form(gold))
    return None


def gold_position(gold: str, options: Sequence[str], reading: GoldReading) -> int | None:
    if reading == "text":
        return matching_text(gold, options)
    if reading == "letter":
        if not (letter := _LETTER.fullmatch(gold)):
            return None
        position = ascii_uppercase.index(letter[1].upper())
        # In `B. Manzoni`, B is the option's letter only if the option says Manzoni.
        if letter[2] and matching_text(letter[2], options[position : position + 1]) is None:
            return None
    elif index := _INDEX.fullmatch(gold):
        position = int(index[1]) - (reading == "index1")
    else:
        return None
    return position if 0 <= position < len(options) else None


def settle_reading(path: Path, rows: Sequence[tuple[str, Sequence[str]]]) -> GoldReading:
    """The reading that fits the most (gold, options), unless a rival would change an answer."""
    positions = {
        reading: [gold_position(gold, options, reading) for gold, options in rows]
        for reading in get_args(GoldReading)
    }
    fits = {reading: len(rows) - found.count(None) for reading, found in positions.items()}
    best: GoldReading = max(fits, key=fits.__getitem__)
    for rival, found in positions.items():
        if fits[rival] < _CLOSE * fits[best]:
            continue
        for (gold, _), one, other in zip(rows, positions[best], found, strict=True):
            if one is not None and other is not None and one != other:
                raise InputError(
                    f"In {path} the gold {gold!r} could mean option {ascii_uppercase[one]} or "
                    f"{ascii_uppercase[other]}: pass --gold-as {best} or --gold-as {rival}."
                )
    return best


def _loose(text: str) -> str:
    return " ".join(text.casefold().split()).removesuffix(".")


def _as_number(text: str) -> str:
    """A spreadsheet may keep `2,50` as text in one cell, and as the number 2.5 in another."""
    decimal = re.fullmatch(r"(-?\d+)[.,](\d{1,2})", text)
    return f"{decimal[1]}.{decimal[2]}".rstrip("0").rstrip(".") if decimal else text
