"""Answers in the model's own words: fill-the-gap and open questions."""

import re
import unicodedata
from dataclasses import replace

from pagella.italian import prose
from pagella.italian.claims import Claim, Firmness, Reading, read_reply, settle
from pagella.italian.numbers import find_numbers

_SHORT_ANSWER = 4
_STRESSED = re.compile(
    r"\*\*?([^*\n]{1,200})\*|\"([^\"\n]{1,200})\"|«([^«»\n]{1,200})»|“([^“”\n]{1,200})”"
    r"|(?<!\w)'([^'\n]{1,200})'(?!\w)"
)
_REASON = re.compile(
    rf"{prose.EXPLANATION.pattern}| \((?!o |oppure )| [—–-] (?=[^\W\d])"
    r"|, (?:non|che|cioè|ovvero|al|con|senza) ",
    re.I,
)
_NOT_THAT = re.compile(r"non [^,]{1,40}?,? (?:ma|bensì) [ \"]*|[^→]{1,40}→ [ \"]*", re.I)
_POINTING = re.compile(
    r"\b(?:è|sono|fa|diventa|si (?:scrive|dice|usa)|ci (?:vuole|va)|serve|ma|bensì|is)[ :*]{1,4}\Z",
    re.I,
)
_OR = re.compile(r"[ ,]{1,4}(?:o|oppure|or|e|ma|però|il|la|mentre) (?!non)")
_HEADING = re.compile(r"\W*(?:#|(?:risposta|analisi|ragionamento|spiegazione)\b)", re.I)
_SAID = re.compile(
    r"[^:]{1,30}:(?= +\w+ *\Z)| *(?:qui )?(?:si (?:scrive|dice|usa)|ci (?:vuole|va)|serve"
    r"|si tratta di) ",
    re.I,
)
_BOLD = re.compile(r"\*\*([^*:\n]{1,60})\*\*(?!:)")
_PREAMBLE = re.compile(
    r"\W*(?:cert(?:o|amente)|ecco|h?m+h?|ehm|uhm|beh|mah|grazie|ciao|facile|domanda|bella"
    r"|interessante|scusa|well|ok|bene|allora|dunque|sure|ottima|\w+iamo|rileggo|ci penso)\b",
    re.I,
)
_CORRECTION_LEAD = re.compile(
    r"(?:[ ,:]|\b(?:no|mi correggo|aspetta|scusa|è(?= \w)|meglio|ci vuole|it's)\b){0,20}", re.I
)
_TWO_ANSWERS = re.compile(r"\w (?:o|oppure|or) \w|\w ?/ ?[^\W\d]|\b(?:non|forse|se) |[,:;] ", re.I)
# Here the apostrophe marks a dropped syllable, so `pò` and `dà` are other spellings.
_TRUNCATED = {"po'", "mo'", "be'", "da'", "di'", "fa'", "sta'", "va'", "to'", "ca'"}
_BROKEN_OFF = re.compile(r"\brisposta\W*(?:finale\W*)?(?:è\W*)?\Z", re.I)
_PADDING = ' \n.,;:!"-–('
_TOKEN = re.compile(r"-?[0-9]+(?:[.,/][0-9]+)*|[^\W_]+\u0300?'?|[<>=≤≥,;/]")
_ARTICLES = {"il", "lo", "la", "l'", "i", "gli", "le", "un", "uno", "una", "un'"}
_PREPOSITION = re.compile(r"di|a|da|in|(?:de|a|da|ne)(?:l|ll[oae']|i|gli)")
_COPULAS = {"e\u0300", "sono", "era", "erano", "sara\u0300", "risulta"}
_HEDGES = {"non", "ne\u0300", "mai", "no", "o", "oppure", "e", "ed", "ma", ",", ";", "/"}


def read_words(reply: str) -> Reading:
    """The words of the final answer, or of the closing sentence if none is announced."""
    return read_reply(reply, _read)


def _read(reply: str) -> Reading:
    text = prose.plain(reply)
    claims = [
        claim
        for statement in prose.statements(reply, text)
        if not statement.working or ":" in text[statement.marker : statement.start]
        for claim in _claim(reply, text, statement.start, statement.end, Firmness.STATED)
    ]
    spans = [span for span in prose.sentences(text) if not text.startswith("?", span[1])]
    if not spans or _BROKEN_OFF.search(text[-40:]):
        return settle(text, claims)
    opening = _opening(reply, text, spans)
    if claims:
        claims += [claim for claim in opening if claim.end < claims[0].start and claim.opens]
    else:
        claims = _pointed_at(reply, text) or opening or _closing(reply, text, spans)
    pause = prose.SECOND_THOUGHT.search(text, *spans[-1])
    if pause and all(claim.start < pause.start() for claim in claims):
        lead = _CORRECTION_LEAD.match(text, pause.end(), spans[-1][1])
        start = lead.end() if lead else pause.end()
        claims += _claim(reply, text, start, spans[-1][1], Firmness.IMPLIED)
    return settle(text, claims)


def _opening(reply: str, text: str, spans: list[tuple[int, int]]) -> list[Claim]:
    """A few words that are the whole reply, or stand alone before its reasons."""
    sentence = text[slice(*spans[0])]
    claims = _claim(reply, text, *spans[0], Firmness.IMPLIED)
    if not claims or claims[0].doubtful or ":" in sentence or _PREAMBLE.match(text):
        return []
    [first] = claims
    words = _tokens(first.answer or "")
    is_short = len([word for word in words if word not in _ARTICLES]) <= 2
    if not is_short or not _is_whole(text, spans[0], first) or _HEADING.match(reply):
        return []
    if len(spans) == 1:
        return [replace(first, firmness=Firmness.STATED)]
    is_exclamation = text.startswith("!", spans[0][1])
    return [replace(first, opens=True)] if len(sentence.split()) <= 2 and not is_exclamation else []


def _pointed_at(reply: str, text: str) -> list[Claim]:
    """Words in bold or in quotes straight after `è` or `si scrive`."""
    claims = [
        claim
        for part in _STRESSED.finditer(reply)
        if _POINTING.search(text[max(0, part.start() - 20) : part.start()])
        and not prose.is_denied(text, part.start())
        and not prose.is_supposed(text, *part.span())
        and not _OR.match(text, part.end())
        for claim in _claim(reply, text, *part.span(part.lastindex or 0), Firmness.IMPLIED)
    ]
    if len({claim.answer for claim in claims}) != 1:
        return []
    is_early = len(prose.sentences(text[: claims[0].start])) <= 2
    return [replace(claims[-1], opens=is_early)]


def _closing(reply: str, text: str, spans: list[tuple[int, int]]) -> list[Claim]:
    """The one part in bold, or else the closing sentence, less what it sets aside."""
    if len(bold := list(_BOLD.finditer(reply))) == 1:
        return _claim(reply, text, *bold[0].span(1), Firmness.MENTIONED)
    start, end = next(
        (s for s in reversed(spans) if not prose.AFTERWORD.match(text, *s)), spans[-1]
    )
    start = max(start, text.rfind(";", start, end) + 1)
    if lead := _SAID.match(text, start, end):
        start = lead.end()
    return _claim(reply, text, start, end, Firmness.MENTIONED)


def _is_whole(text: str, sentence: tuple[int, int], claim: Claim) -> bool:
    """Whether the claim opens its sentence, and is no clause like `è una talpa`."""
    is_clause = _COPULAS.intersection(_tokens(text[claim.start : claim.end])[:-1])
    return not text[sentence[0] : claim.start].strip(_PADDING) and not is_clause


def _claim(reply: str, text: str, start: int, end: int, firmness: Firmness) -> list[Claim]:
    """The sentence `start:end` up to its reasons, or only the part that it stresses."""
    while (
        start < end and text[start] in _PADDING and not re.match(r"-[0-9]", text[start : start + 2])
    ):
        start += 1
    if reason := _REASON.search(text, start + 1, end):
        end = reason.start()
    if correction := _NOT_THAT.match(text, start, end):
        start = correction.end()
    start, end = _stressed(reply, text, start, end)
    words = text[start:end].rstrip(_PADDING)
    if not _TOKEN.search(words):
        return []
    if prose.REFUSAL.match(words):
        return [Claim(None, start, end, firmness)]
    answer = " ".join(words.split())
    doubtful = len(words.split()) > _SHORT_ANSWER or bool(_TWO_ANSWERS.search(answer))
    return [Claim(answer, start, start + len(words), firmness, doubtful)]


def _stressed(reply: str, text: str, start: int, end: int) -> tuple[int, int]:
    """The one part in bold or in quotes, unless the words around it deny it or add to it."""
    parts = list(_STRESSED.finditer(reply, max(0, start - 2), end + 3))
    if len(parts) != 1:
        return start, end
    inner_start, inner_end = parts[0].span(parts[0].lastindex or 0)
    around = _tokens(f"{text[start:inner_start]} {text[inner_end:end]}")
    if inner_start >= end or (_HEDGES - {","}).intersection(around):
        return start, end
    inner = text[inner_start:inner_end]
    return inner_end - len(inner.lstrip(_PADDING)), inner_end


def same_words(answer: str, gold: str, *, spelling: bool = False) -> bool:
    """Whether `answer` is the gold, alone or plainly asserted in a sentence.

    Case, punctuation and the way an accent is typed are ignored; a missing accent is a mistake,
    and so is `pò` for `po'`. With `spelling`, every accent and apostrophe must be the gold's own.
    """
    given, wanted = _tokens(answer, spelling), _tokens(gold, spelling)
    if not wanted:
        return False
    bare = [token for token in given if token != ","]
    if bare in _short_forms([token for token in wanted if token != ","]):
        return True
    return _same_value(answer, gold) or _asserts(given, wanted)


def _tokens(words: str, spelling: bool = False) -> list[str]:
    """Lower-case words, with `é`, `è` and `e'` all written as `e` and a combining grave."""
    words = unicodedata.normalize("NFC", prose.plain(words)).lower()
    tokens = [unicodedata.normalize("NFD", token) for token in _TOKEN.findall(words)]
    if spelling:
        return tokens
    return [
        token if token in _TRUNCATED else re.sub(r"\u0301|(?<=[aeiou])'", "\u0300", token)
        for token in tokens
    ]


def _short_forms(gold: list[str]) -> list[list[str]]:
    """`la talpa` may be given as `talpa`, and `minore della` as `minore`."""
    forms = [gold]
    if len(gold) > 1 and gold[0] in _ARTICLES:
        forms.append(gold[1:])
    if len(gold) > 1 and _PREPOSITION.fullmatch(gold[-1]):
        forms.append(gold[:-1])
    return forms


def _same_value(answer: str, gold: str) -> bool:
    """`dodici` for `12`."""
    values = [
        (number.value, number.percent)
        for words in (answer.strip(), gold.strip())
        for number in find_numbers(words)
        if (number.start, number.end) == (0, len(words)) and not number.homograph
    ]
    return len(values) == 2 and values[0] == values[1]


def _asserts(given: list[str], wanted: list[str]) -> bool:
    """The gold follows `è`, an article or a preposition, with no denial and no other candidate."""
    starts = (i for i in range(1, len(given)) if given[i : i + len(wanted)] == wanted)
    start = next(starts, None)
    if start is None:
        return False
    before, after = given[:start], given[start + len(wanted) :]
    opening = before[2:] if before[1:2] == [","] else before  # `Quindi, ...`
    if _HEDGES.intersection(opening + after):
        return False
    if _PREPOSITION.fullmatch(wanted[-1]):  # `è minore della ...`: its object follows
        return before[-1] in _COPULAS
    is_led = before[-1] in _COPULAS | _ARTICLES or _PREPOSITION.fullmatch(before[-1])
    return bool(is_led and (not after or _PREPOSITION.fullmatch(after[0])))
