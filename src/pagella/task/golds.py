"""Read golds as files write them. In multiple choice, one reading holds for the whole column."""

import re
from collections.abc import Sequence
from pathlib import Path
from string import ascii_uppercase
from typing import Literal, get_args

from pagella import italian
from pagella.core.errors import InputError
from pagella.core.task import GoldReading
from pagella.data.tables import Cell, RowError, as_written, cell_text, class_index, unstyled

# How an answer is given: by a letter, vero or falso, one of a few texts, a number, or free words.
Form = Literal["letter", "truth", "choice", "number", "words"]
_NUMBER = re.compile(r"[-+−]?\d[\d.,/^ %]*")
_TRUTH = {
    **dict.fromkeys(["v", "vero", "vera", "true"], "vero"),
    **dict.fromkeys(["f", "falso", "falsa", "false"], "falso"),
}
_YES = ("sì", "si", "si'", "si’", "sí")
_ABOUT_SPELLING = re.compile(r"\b(?:ortograf|accent[oia]\b|apostrof|si scrive\b)", re.IGNORECASE)
_HEADING = re.compile(r"^#{1,6}(?: |$)", re.MULTILINE)
_LETTER = re.compile(r"\(?([A-Za-z])(?:(?:[.):]|\s+[-–—=]\s)\s*(.*))?", re.DOTALL)
# A list of one, as pandas writes it in a CSV.
_LIST_OF_ONE = re.compile(r"\[\s*(['\"]?)([^,'\"]*)\1\s*\]")
_INDEX = re.compile(r"(\d{1,2})(?:[.,]0)?")
# A reading that fits nearly as many rows may be the right one, spoilt by a typing mistake.
_CLOSE = 0.95


def read_answers(cell: Cell, column: str, verbatim: bool = False, cut: bool = True) -> list[str]:
    """Read each answer that a gold accepts. With `cut`, a worked solution gives just its result."""
    if isinstance(cell, dict) and "text" in cell:  # as in SQuAD
        cell = cell["text"]
    parts = cell if isinstance(cell, list) else [cell]
    if any(isinstance(part, list) for part in parts):
        raise RowError("its gold has several parts")
    cells = (part.get("text", part) if isinstance(part, dict) else unstyled(part) for part in parts)
    texts = [cell_text(part, column) for part in cells]
    texts = list(map(as_written, texts)) if verbatim else texts
    answers = filter(None, map(_cut_workings, texts) if cut else texts)
    return list(answers if verbatim else dict.fromkeys(answers))


def _cut_workings(gold: str) -> str:
    """Return the result that ends a worked solution, as `#### 4` does in GSM8K, or else the gold.

    In Markdown the same line is a heading, which is told by its words or by other headings.
    """
    result = italian.final_answer(gold)
    if result == gold or _HEADING.search(gold.rpartition("####")[0]):
        return gold
    return gold if re.search(r"[^\W\d_]{3}", result) and form_of([result]) == "words" else result


def form_of(golds: Sequence[str]) -> Form:
    """Infer from its golds how a question without options is answered."""
    if not golds:
        return "words"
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
    """Read 0 as false and 1 as true."""
    return {"0": "falso", "1": "vero"}.get(_normalise_number(gold))


def flag_value(text: str) -> bool | None:
    """Read a cell that says yes or no in any way: `true`, `1`, `sì`, or a cross."""
    if truth := truth_value(text) or zero_or_one(text):
        return truth == "vero"
    return True if text.casefold() == "x" else yes_or_no(text)


def is_about_spelling(question: str) -> bool:
    return bool(_ABOUT_SPELLING.search(question))


def spellings_of_yes(gold: str, question: str, has_no: bool) -> tuple[str, ...]:
    """Return the other answers that count where the gold is a yes, as `Sì` does for `SI`.

    `si` is also a pronoun. It is a yes in capitals, or where another gold of the file is `no`.
    """
    is_yes = yes_or_no(gold) and (has_no or gold.isupper())
    return ("sì", "si") if is_yes and not is_about_spelling(question) else ()


def asks_yes_or_no(accepted: Sequence[str]) -> bool:
    """Whether the answers that count are a no, or a yes with `spellings_of_yes`."""
    return {"sì", "si"} <= {*accepted} or all(yes_or_no(gold) is False for gold in accepted)


def find_option(gold: str, options: Sequence[str]) -> int | None:
    """Find the option that has the gold's text. Case counts first, for questions on spelling."""
    for form in (str, _normalise_text, _normalise_number):
        forms = [form(option) for option in options]
        if form(gold) in forms:
            return forms.index(form(gold))
    for meaning in (truth_value, yes_or_no):  # V for the option Vero, and SI for Sì
        meanings = list(map(meaning, options))
        if meaning(gold) is not None and meanings.count(meaning(gold)) == 1:
            return meanings.index(meaning(gold))
    return None


def gold_position(gold: str, options: Sequence[str], reading: GoldReading) -> int | None:
    """Find the option that a gold names, when it is read as a letter, a text or an index."""
    if (listed := _LIST_OF_ONE.fullmatch(gold)) and gold not in options:
        gold = listed[2].strip()
    if reading == "text":
        return find_option(gold, options)
    if reading == "letter":
        if not (letter := _LETTER.fullmatch(gold)):
            return None
        position = ascii_uppercase.index(letter[1].upper())
        # In `B. Manzoni`, B is the option's letter only if the option says Manzoni.
        if letter[2] and find_option(letter[2], options[position : position + 1]) is None:
            return None
    elif index := _INDEX.fullmatch(class_index(gold) if reading == "index0" else gold):
        position = int(index[1]) - (reading == "index1")
    else:
        return None
    return position if 0 <= position < len(options) else None


def infer_reading(
    path: Path, rows: Sequence[tuple[str, Sequence[str]]], other_remedy: str = ""
) -> GoldReading:
    """Pick the reading that fits most (gold, options). Refuse if a close rival disagrees."""
    positions = {
        reading: [gold_position(gold, options, reading) for gold, options in rows]
        for reading in get_args(GoldReading)
    }
    fits = {reading: len(rows) - matches.count(None) for reading, matches in positions.items()}
    best: GoldReading = max(fits, key=fits.__getitem__)
    for rival, matches in positions.items():
        if fits[rival] < _CLOSE * fits[best]:
            continue
        for (gold, _), one, other in zip(rows, positions[best], matches, strict=True):
            if one is not None and other is not None and one != other:
                raise InputError(
                    f"In {path} the gold {gold!r} could mean option {ascii_uppercase[one]} or "
                    f"{ascii_uppercase[other]}: pass --gold-as {best} or --gold-as {rival}"
                    f"{other_remedy}."
                )
    return best


def _normalise_text(text: str) -> str:
    return " ".join(unstyled(text).casefold().split()).removesuffix(".")


def _normalise_number(text: str) -> str:
    """Write `2,50` as `2.5`, since a spreadsheet may hold it as text here and a number there."""
    decimal = re.fullmatch(r"(-?\d+)[.,](\d{1,2})", text)
    return f"{decimal[1]}.{decimal[2]}".rstrip("0").rstrip(".") if decimal else text
