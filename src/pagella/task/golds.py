"""Reading golds. For multiple choice, one reading holds for the whole column."""

import re
from collections.abc import Sequence
from pathlib import Path
from string import ascii_uppercase
from typing import Literal, get_args

from pagella import italian
from pagella.core.errors import InputError
from pagella.core.task import GoldReading
from pagella.data.tables import Cell, RowError, as_written, cell_text, unstyled

# How an answer is given: by a letter, vero or falso, one of a few texts, a number, or free words.
Form = Literal["letter", "truth", "choice", "number", "words"]
_NUMBER = re.compile(r"[-+−]?\d[\d.,/^ %]*")
_TRUTH = {
    **dict.fromkeys(["v", "vero", "vera", "true"], "vero"),
    **dict.fromkeys(["f", "falso", "falsa", "false"], "falso"),
}
_YES = ("sì", "si", "si'", "si’", "sí")
_ABOUT_SPELLING = re.compile(r"\b(?:ortograf|accent[oia]\b|apostrof|si scrive\b)", re.IGNORECASE)
_LETTER = re.compile(r"\(?([A-Za-z])(?:(?:[.):]|\s+[-–—=]\s)\s*(.*))?", re.DOTALL)
# A list of one, as pandas writes it in a CSV.
_LIST_OF_ONE = re.compile(r"\[\s*(['\"]?)([^,'\"]*)\1\s*\]")
_INDEX = re.compile(r"(\d{1,2})(?:[.,]0)?")
# A reading that fits nearly as many rows may be the right one, spoilt by a typing mistake.
_CLOSE = 0.95


def answers_in(cell: Cell, column: str, verbatim: bool = False) -> list[str]:
    """Each answer that counts. In SQuAD's layouts they are the cell's texts."""
    if isinstance(cell, dict) and "text" in cell:
        cell = cell["text"]
    parts = cell if isinstance(cell, list) else [cell]
    if any(isinstance(part, list) for part in parts):
        raise RowError("its gold has several parts")
    texts = (part.get("text", part) if isinstance(part, dict) else unstyled(part) for part in parts)
    if verbatim:
        return list(filter(None, (as_written(cell_text(text, column)) for text in texts)))
    found = (italian.final_answer(cell_text(text, column)) for text in texts)
    return list(dict.fromkeys(filter(None, found)))


def form_of(golds: Sequence[str]) -> Form:
    """Of a question without options."""
    if all(map(truth_value, golds)):
        return "truth"
    is_number = all(_NUMBER.fullmatch(gold) or italian.plain_number(gold) for gold in golds)
    return "number" if is_number else "words"


def truth_value(gold: str) -> str | None:
    return _TRUTH.get(gold.casefold().removesuffix("."))


def yes_or_no(gold: str) -> bool | None:
    word = gold.casefold().removesuffix(".")
    return True if word in (*_YES, "yes") else False if word == "no" else None


def zero_or_one(gold: str) -> str | None:
    """The truth value of 0 or 1, where they stand for false and true."""
    return {"0": "falso", "1": "vero"}.get(_as_number(gold))


def flag_value(text: str) -> bool | None:
    """A cell that says yes or no in any way: `true`, `1`, `sì`, or a cross."""
    if truth := truth_value(text) or zero_or_one(text):
        return truth == "vero"
    return True if text.casefold() == "x" else yes_or_no(text)


def is_about_spelling(question: str) -> bool:
    return bool(_ABOUT_SPELLING.search(question))


def spellings_of_yes(gold: str, question: str, answers_no: bool) -> tuple[str, ...]:
    """The other answers that count where the gold is a yes, as `Sì` does for `SI`.

    `si` is also a pronoun. It is a yes in capitals, or where another gold of the file is `no`.
    """
    is_yes = yes_or_no(gold) and (answers_no or gold.isupper())
    return ("sì", "si") if is_yes and not is_about_spelling(question) else ()


def asks_yes_or_no(accepted: Sequence[str]) -> bool:
    """Whether the answers that count are a no, or a yes with `spellings_of_yes`."""
    return {"sì", "si"} <= {*accepted} or all(yes_or_no(gold) is False for gold in accepted)


def matching_text(gold: str, options: Sequence[str]) -> int | None:
    """Letter case counts first, since a spelling question may turn on it."""
    for form in (str, _loose, _as_number):
        forms = [form(option) for option in options]
        if form(gold) in forms:
            return forms.index(form(gold))
    for meaning in (truth_value, yes_or_no):  # V for the option Vero, and SI for Sì
        meanings = list(map(meaning, options))
        if meaning(gold) is not None and meanings.count(meaning(gold)) == 1:
            return meanings.index(meaning(gold))
    return None


def gold_position(gold: str, options: Sequence[str], reading: GoldReading) -> int | None:
    if (listed := _LIST_OF_ONE.fullmatch(gold)) and gold not in options:
        gold = listed[2].strip()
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


def settle_reading(
    path: Path, rows: Sequence[tuple[str, Sequence[str]]], other_remedy: str = ""
) -> GoldReading:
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
                    f"{ascii_uppercase[other]}: pass --gold-as {best} or --gold-as {rival}"
                    f"{other_remedy}."
                )
    return best


def _loose(text: str) -> str:
    return " ".join(unstyled(text).casefold().split()).removesuffix(".")


def _as_number(text: str) -> str:
    """A spreadsheet may keep `2,50` as text in one cell, and as the number 2.5 in another."""
    decimal = re.fullmatch(r"(-?\d+)[.,](\d{1,2})", text)
    return f"{decimal[1]}.{decimal[2]}".rstrip("0").rstrip(".") if decimal else text
