"""One of two or three short texts, such as `Necessaria` and `Non necessaria`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from pagella.italian import prose
from pagella.italian.claims import Claim, Firmness, Reading, read_reply, settle
from pagella.italian.mentions import Mention, picks, unrivalled, within
from pagella.italian.phrases import by_position, quoted_options
from pagella.italian.truth import read_truth

_SHORT_WORD = 3
_EITHER = re.compile(r"[ \"']{0,4}(?:/|(?:o|oppure) (?:è |un[oa]? )?)[ \"']{0,4}", re.I)
_OR_NOT = re.compile(r"[ \"']{1,4}o (?:meno|no)\b")
_REJECTED = re.compile(r"[ \"']{1,4}(?:(?:è|sarebbe) (?:sbagliat|errat|da esclud)|non va bene)")
_IS_A = re.compile(r"(?:\A|\b(?:è|sono|si tratta di|is))(?: un[oa']?| an?)?[ \"]*\Z", re.I)
_CLAUSE_ENDS = re.compile(r"[ \"]{0,4}(?:[.,;:!(\n]|\Z|perch[éè]|poich[éè])")


def read_choice(reply: str, choices: Sequence[str]) -> Reading:
    """The one of `choices` that `reply` picks, spelt as in `choices`."""
    by_truth = {re.sub("a$", "o", choice.strip().lower()): choice for choice in choices}
    if set(by_truth) == {"vero", "falso"}:
        reading = read_truth(reply)
        return replace(reading, answer=by_truth.get(reading.answer or ""))
    return read_reply(reply, lambda part: _read(part, choices))


def _read(reply: str, choices: Sequence[str]) -> Reading:
    text = prose.plain(reply)
    statements = prose.statements(reply, text)
    options = {choice: choice for choice in choices}
    named = quoted_options(_without_markers(text, statements), options)
    places = _places(text, options, named)
    asserted = [
        mention
        for mention in _not_alternatives(text, named)
        if not prose.is_supposed(text, mention.start, mention.end)
        and not _is_passing_word(reply, text, mention)
    ]
    mentions = [meant for mention in asserted for meant in _meant(text, mention, choices)]
    claims = picks(text, statements, places or mentions)
    return settle(text, claims or _first_asserted(text, mentions))


def _places(text: str, options: dict[str, str], named: list[Mention]) -> list[Mention]:
    """`Il secondo`, after the choices: counted in the reply's own order, if it lists them all."""
    order = dict.fromkeys(mention.answer for mention in named)
    if named and len(order) < len(options):
        return []
    places = by_position(text, {choice: choice for choice in order} or options)
    last_named = named[-1].end if named else 0
    return [replace(place, doubtful=bool(named)) for place in places if place.start >= last_named]


def _first_asserted(text: str, mentions: list[Mention]) -> list[Claim]:
    """In `È un articolo determinativo. Un pronome ...`, only the first sentence picks."""
    first_sentence = within(mentions, 0, prose.sentence_end(text, 0))
    if first_sentence and _IS_A.search(prose.clause_before(text, first_sentence[0].start)):
        return unrivalled(first_sentence, Firmness.MENTIONED)
    return []


def _without_markers(text: str, statements: list[prose.Statement]) -> str:
    """`La risposta corretta è` does not pick `Corretta`."""
    characters = list(text)
    for statement in statements:
        characters[statement.marker : statement.start] = " " * (statement.start - statement.marker)
    return "".join(characters)


def _not_alternatives(text: str, mentions: list[Mention]) -> list[Mention]:
    """Drop `uguale o contrario` and `necessaria o meno`, which repeat the question."""
    offered = {mention for mention in mentions if _OR_NOT.match(text, mention.end)}
    for mention, following in pairwise(mentions):
        if _EITHER.fullmatch(text, mention.end, following.start):
            offered |= {mention, following}
    return [mention for mention in mentions if mention not in offered]


def _is_passing_word(reply: str, text: str, mention: Mention) -> bool:
    """`la`, `se` and `un` fill any sentence: they are an answer only where they stand out."""
    if mention.end - mention.start > _SHORT_WORD:
        return False
    ends_clause = bool(_CLAUSE_ENDS.match(text, mention.end))
    return not ends_clause and not prose.is_set_off(reply, mention.start, mention.end)


def _meant(text: str, mention: Mention, choices: Sequence[str]) -> list[Mention]:
    """A denied choice means the other of two, and none of three."""
    if not prose.is_denied(text, mention.start) and not _REJECTED.match(text, mention.end):
        return [mention]
    others = [choice for choice in choices if choice != mention.answer]
    return [replace(mention, answer=others[0], doubtful=True)] if len(others) == 1 else []
