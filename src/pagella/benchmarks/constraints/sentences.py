"""Finding the sentence in a reply, among greetings, quotes, translations and comments."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from pagella.data.text import normalise
from pagella.linguistics.properties import PROPERTIES

MAX_CHARACTERS = 1_000
"""Where a line is cut. Only a model in a loop gets there, and a parser's memory is quadratic."""

_NAME = "|".join(counter.mentions for counter in PROPERTIES.values())
_COUNT = (
    r"\b(?:[0-9]+|zero|nessun[oa]?|senza|un[oa]?|due|tre|quattro|cinque|sei|sette|dieci|quindici"
    rf"|venti|trenta) (?:sol[oaie] )?(?:{_NAME})\b"
)
_EMPHASIS = re.compile(r"\*+|`+|(?<![\w@#])__|__(?!\w)")
_ANNOTATION = re.compile(
    rf" ?[(\[](?:[0-9]{{1,2}}|(?:[0-9]° )?(?:{_NAME})(?: [0-9])?)[)\]]", re.IGNORECASE
)
_LINE_MARK = re.compile(r"(?:(?:[-–—•>]|#{1,6}|[0-9]{1,2}[.)]) )+")
_GREETING = re.compile(
    r"(?:(?:cert(?:o|amente)|sicuro|ok(?:ay)?|va bene|d['’]accordo|perfetto|volentieri"
    r"|naturalmente|assolutamente|ecco(?:l[ao]| qua| qui| a te)?|ciao|sure|of course)[!.,]* ?)+",
    re.IGNORECASE,
)
_ABOUT_THE_TASK = re.compile(
    rf"\b(?:fras[ei]|sentences?)\b.*{_COUNT}"
    r"|^(?:\S* ){0,4}fras[ei] (?:di senso compiuto|richiesta|generata)"
    r"|\b(?:ecco|here(?: is|['’]s))\b.*\b(?:fras[ei]\b|sentence\b|esempio[.!]?$)",
    re.IGNORECASE,
)
_LABEL = re.compile(
    r"^(?:[\w']+ ){0,2}(?:fras[ei]|sentence)\b"
    rf"|^(?:risposta|(?:un |per |ad )?esempio|soluzione|output|{_COUNT})$",
    re.IGNORECASE,
)
_QUOTED = re.compile(r'"([^"]+)"|“([^“”]+)”|«([^«»]+)»|(?<!\w)[\'‘](.+)[\'’](?!\w)')
_CLOSING = {'"': '"', "“": "”", "«": "»", "(": ")", "[": "]"}
_END = re.compile(r"[.!?…]++[\"”»'’)]*+")
_ABBREVIATION = re.compile(
    r"\b(?:(?-i:[A-Z])|[npv]|sig|sigg|sig\.ra|dott|dr|prof|avv|ing|arch|on|sen|mons|gen|mr|mrs|st"
    r"|ss|art|artt|pag|pagg|cap|vol|cfr|es|tel|nr|vs)\.$",
    re.IGNORECASE,
)
_LAST_BRACKET = re.compile(r" ?[(\[]([^()\[\]]*)[)\]]?(?=[.!?]?$)")
_GLOSS = re.compile(
    rf"^(?:trad|traduzione|translation|in inglese|nota|{_NAME}) ?[.:]|{_COUNT}"
    r"|\b(?:the|is|are|was|were|and|of|to|with|has|have|it|he|she|we|they|you|my|his|her|am)\b",
    re.IGNORECASE,
)
_LETTER = re.compile(r"[^\W\d_]")


@dataclass(frozen=True)
class Sentence:
    text: str  # empty if the reply has none
    followed: bool = False  # by more words, which are not scored


def find_sentence(reply: str) -> Sentence:
    """Find the reply's first sentence that is not about the task."""
    lines = [_plain(line) for line in normalise(reply).split("\n")]
    lines = [line for line in lines if _LETTER.search(line)]
    if len(lines) == 1 and _GREETING.fullmatch(lines[0]):
        return Sentence(lines[0])  # `Ciao!` is a fair answer to a request for no verbs
    pieces = (
        piece
        for number, line in enumerate(lines, 1)
        if not (line.endswith(":") and number < len(lines))
        for piece in _split(line)
    )
    for piece in pieces:
        first, *others = _split(_unquoted(_without_preamble(piece))) or [""]
        text = _unquoted(_without_gloss(first))
        if _LETTER.search(text):
            return Sentence(text, any(map(_LETTER.search, [*others, *pieces])))
    return Sentence("")


def _plain(line: str) -> str:
    """Remove Markdown, list marks and the notes in `Anna (soggetto 1) corre (2)`."""
    line = " ".join(_ANNOTATION.sub("", _EMPHASIS.sub("", line)).split())[:MAX_CHARACTERS].rstrip()
    mark = _LINE_MARK.match(line)
    return line[mark.end() :] if mark else line


def _split(line: str) -> list[str]:
    """Split a line into sentences. A full stop inside quotes or brackets ends none."""
    starts = [0, *_sentence_starts(line), len(line)]
    pieces = (line[start:end].strip() for start, end in pairwise(starts))
    return [piece for piece in pieces if piece]


def _sentence_starts(line: str) -> Iterator[int]:
    awaited: list[str] = []
    done = 0
    for end in _END.finditer(line):
        for character in line[done : end.end()]:
            if awaited and character == awaited[-1]:
                awaited.pop()
            elif character in _CLOSING:
                awaited.append(_CLOSING[character])
        done = end.end()
        gap, following = line[done : done + 1], line[done + 1 : done + 2]
        goes_on = following.islower() or following in ",;:" or _is_abbreviation(line, done)
        is_emoji = gap > "\u2600"
        if not awaited and (is_emoji or (gap == " " and not goes_on)):
            yield done


def _is_abbreviation(line: str, end: int) -> bool:
    return bool(_ABBREVIATION.search(line, max(0, end - 8), end))


def _without_preamble(piece: str) -> str:
    """Take the sentence out of `Ecco una frase: ...` or `La frase "..." ha 2 verbi`."""
    label, colon, rest = piece.partition(":")
    if colon and not _QUOTED.search(label) and _announces(label.strip()):
        return rest.strip()
    quoted = _QUOTED.search(piece)
    if quoted and _ABOUT_THE_TASK.search(piece[: quoted.start()] + piece[quoted.end() :]):
        full_stop = "." if piece[quoted.end() :] == "." else ""
        is_a_mere_word = " " not in quoted[0] and quoted[0].islower()
        return "" if is_a_mere_word else quoted[0] + full_stop
    is_heading = _LABEL.fullmatch(piece) or _GREETING.fullmatch(piece)
    return "" if is_heading or _ABOUT_THE_TASK.search(_without_gloss(piece)) else piece


def _announces(label: str) -> bool:
    return bool(_LABEL.search(label) or _ABOUT_THE_TASK.search(label) or _GREETING.fullmatch(label))


def _without_gloss(sentence: str) -> str:
    """Remove a last bracket that translates it, or counts its words."""
    bracket = _LAST_BRACKET.search(sentence)
    if bracket and _GLOSS.search(bracket[1]):
        return sentence[: bracket.start()] + sentence[bracket.end() :]
    return sentence


def _unquoted(text: str) -> str:
    """Remove quotes around the whole. A full stop outside them moves in."""
    quoted = _QUOTED.match(text)
    if quoted is None:
        never_closed = text[:1] in '"“«' and _CLOSING.get(text[:1], "") not in text[1:]
        return text[1:].strip() if never_closed else text
    inside, rest = next(filter(None, quoted.groups())).strip(), text[quoted.end() :]
    if _LETTER.search(rest):
        return text
    return inside + "." if rest == "." and not inside.endswith(tuple(".!?…")) else inside
