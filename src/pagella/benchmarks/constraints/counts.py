"""Reading the count in a reply: `3`, `Ci sono tre verbi: ...`, `Nessuno.`, a numbered list."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

from pagella.data.text import normalise
from pagella.italian.numbers import Number, find_numbers
from pagella.linguistics.properties import Property

_ECHO_WORDS = 4
_REACH = 60  # how many characters either side of a number say what it counts

_WORD = re.compile(r"\w+")
_QUOTATION = re.compile(r'["“«][^"“”«»\n ]++ [^"“”«»\n]++["”»]')
_LIST_MARK = re.compile(r"(?<!\S)([0-9]{1,3})[.)] (?=\S)")
_CONCLUSION = re.compile(
    r"\b(?:risposta|totale|in tutto|quindi|dunque|anzi|answer)\b[ ,:=]*"
    r"(?:(?:corretta|finale|è|is|di|no|ci sono|c'è|sono|ne|contiene|la frase|ha)[ ,:]+)*$"
)
_IN_ALL = re.compile(r" in (?:totale|tutto)\b")
_OPENS_A_CLAUSE = re.compile(r"(?:^|[\n:.,]|\b(?:sono|è|solo|soltanto|ha|contiene|conto))\s*$")
_ENDS_A_CLAUSE = re.compile(
    r" ?(?:$|[^\w ']|in (?:totale|tutto|questa)\b|nella frase|sol[oa] ?(?:$|[^\w ]))"
)
_IS_A = re.compile(r"(?<!c')(?<!vi )\bè $")  # `corre è un verbo` counts nothing
_ALTERNATIVE = re.compile(r" ?(?:o|oppure|-|–) ?")
_NONE_AT_ALL = re.compile(r"^\W*(?:nessun[oa] ?(?:$|[.!,:(\n])|non ce n[e']|non ne contiene)")


class Strength(IntEnum):
    BARE = 1  # `3`
    NAMED = 2  # `3 verbi`, `Verbi: 3`, or a number that opens the reply
    CONCLUDED = 3  # `In totale 3`, `anzi 3`


@dataclass(frozen=True)
class Claim:
    strength: Strength
    position: int
    count: int | None  # None for `2 o 3`


def read_count(reply: str, counted: Property, sentence: str, cut_off: bool = False) -> int | None:
    """Read the count that a reply gives for `sentence`, or None if it gives no one number."""
    text = _without_echo(_plain(reply), _plain(sentence))
    text, listed = _without_list_marks(_QUOTATION.sub("…", text))
    claims = [*_numbers(text, counted.mentions), *_denials(text, counted.mentions)]
    if not claims:
        return listed if listed and not cut_off else None
    strongest = max(claim.strength for claim in claims)
    best = sorted((c for c in claims if c.strength == strongest), key=lambda c: c.position)
    if strongest is Strength.BARE:
        return best[0].count if len({claim.count for claim in best}) == 1 else None
    # A conclusion overrules what came before; a first count is followed by its breakdown.
    return best[-1 if strongest is Strength.CONCLUDED else 0].count


def _plain(text: str) -> str:
    text = re.sub(r"[*`_]+", "", normalise(text).lower().replace("’", "'"))
    return re.sub(r"[^\S\n]+", " ", text).strip()


def _without_echo(text: str, sentence: str) -> str:
    """Blank the runs of words that repeat the sentence, whose own numbers count nothing."""
    original = _WORD.findall(sentence)
    size = max(2, min(_ECHO_WORDS, len(original)))
    runs = {tuple(original[start : start + size]) for start in range(len(original) - size + 1)}
    words = list(_WORD.finditer(text))
    echoed: set[int] = set()
    for start in range(len(words) - size + 1):
        run = words[start : start + size]
        if tuple(word[0] for word in run) in runs:
            echoed.update(word.start() for word in run)
    return _WORD.sub(lambda word: "…" if word.start() in echoed else word[0], text)


def _without_list_marks(text: str) -> tuple[str, int]:
    """Remove the marks `1.`, `2.`... of a list, and count its entries."""
    marks: set[int] = set()
    for mark in _LIST_MARK.finditer(text):
        if int(mark[1]) == len(marks) + 1:
            marks.add(mark.start())
    if len(marks) < 2:
        return text, 0
    return _LIST_MARK.sub(lambda mark: "" if mark.start() in marks else mark[0], text), len(marks)


def _numbers(text: str, name: str) -> Iterator[Claim]:
    numbers = [
        number
        for number in find_numbers(text)
        if number.value.denominator == 1 and number.value >= 0 and not number.percent
    ]
    for position, number in enumerate(numbers):
        if strength := _strength(text, number, name):
            previous = numbers[position - 1]
            hedged = position and _ALTERNATIVE.fullmatch(text, previous.end, number.start)
            yield Claim(strength, number.start, None if hedged else int(number.value))


def _strength(text: str, number: Number, name: str) -> Strength | None:
    before = text[max(0, number.start - _REACH) : number.start]
    after = text[number.end : number.end + _REACH]
    named = re.match(rf" (?:(?:sol[oaie]|unic[oa]|sono (?:i|gli|le)) )?(?:{name})\b", after)
    stands_alone = _ENDS_A_CLAUSE.match(after) and (
        not number.homograph or _OPENS_A_CLAUSE.search(before) or _CONCLUSION.search(before)
    )
    if not (stands_alone or (named and not (number.homograph and _IS_A.search(before)))):
        return None
    if _CONCLUSION.search(before) or _IN_ALL.match(after, named.end() if named else 0):
        return Strength.CONCLUDED
    labelled = re.search(rf"\b(?:{name})(?: ?[:=]| sono| è) ?$", before)
    opens_reply = not before and not _ALTERNATIVE.match(after) and not re.match(r", ?\d", after)
    return Strength.NAMED if named or labelled or opens_reply else Strength.BARE


def _denials(text: str, name: str) -> Iterator[Claim]:
    denial = (
        r"\b(?:nessun[oa]?|senza|priva di|there (?:is|are) no"
        r"|non (?:ci sono|c'è|vi sono|contiene|ha|presenta|(?:sono|è) present[ei])"
        rf"(?: alcun[oa]?| dei| degli| delle)?) (?:{name})\b"
    )
    for match in re.finditer(denial, text):
        concluded = _CONCLUSION.search(text[max(0, match.start() - _REACH) : match.start()])
        yield Claim(Strength.CONCLUDED if concluded else Strength.NAMED, match.start(), 0)
    if _NONE_AT_ALL.match(text):
        yield Claim(Strength.NAMED, 0, 0)
    elif alone := re.search(r"(?:: ?|\bè )nessun[oa] ?(?:$|[.!\n])", text):
        yield Claim(Strength.BARE, alone.start(), 0)
