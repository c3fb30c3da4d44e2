"""Decide how firmly a reply picks each of the options that it mentions."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from pagella.italian import prose
from pagella.italian.claims import Claim, Firmness, starting_in

_INTRODUCTION = re.compile(
    r"(?:[\s\"'(\[:-]|\b(?:è|la|il|lo|l|che|quella|opzione|lettera|alternativa|risposta|casella"
    r"|un[oa]?|di|the|option|letter|it's)\b){0,20}",
    re.I,
)
_ALTERNATIVE = re.compile(
    r"(?:[\s\"'().,]*(?:[,/]|\b(?:e|ed|o|oppure|and|or|sia|che)\b))"
    r"(?:[\s\"'(]|\b(?:la|l|forse|anche|magari|maybe|also)\b)*",
    re.I,
)
_CONCLUSION = re.compile(
    rf"{prose.CONCLUSION.pattern}|\b(?:rimane|resta|anzi|bensì|per esclusione|leaves)\b", re.I
)
_OPENING_WORDS = re.compile(
    r"\W*(?:(?:certo|sì|ok|secondo me|per me|a mio (?:avviso|parere)|a parer mio"
    r"|(?:penso|credo|ritengo)(?: che)?|i think|sure|è|sia|sono|si tratta di|it's|it is"
    r"|sicuramente|ovviamente|chiaramente|senza dubbio|assolutamente|decisamente"
    r"|la|il|lo|l|un[oa]?|the|opzione|option|lettera)\b\W*)*",
    re.I,
)
_CONCESSION = re.compile(r"\b(?:anche|pure|forse|ma|però|tuttavia|also|maybe|but|however)\b", re.I)
_REASON = re.compile(rf"{prose.EXPLANATION.pattern}|a differenza|rispetto a|unlike|while", re.I)
_MISTAKE = re.compile(r"^\W*chi\b|\b(?:(?:per|un) errore|erron|sbagliando|distratt|confond)", re.I)
_ASSERTION = re.compile(
    r"(?:\b(?:è|e'|sono|penso|credo|era|fu|sia|sembra|(?:deve|può che) essere|(?:to|must) be"
    r"|funziona da|fa da|ha valore di|scegliere|ma|bensì|invece|no|anzi|si tratta di|ci vuole"
    r"|serve|is|it's|but|pare|rispondere|metterei)|[:.!?])"
    r"(?:[ ,:\"'(]|\b(?:la|il|lo|l|un[oa]?|the|opzione|option|\w+mente|proprio|senz'altro"
    r"|tutto)\b){0,9}\Z",
    re.I,
)
_BULLET = re.compile(r"[ (•.:0-9-]*(?:opzione |option |risposta )?", re.I)
_NEXT_ENTRY = re.compile(r"[ .,;\")]*\n[\s\"(•.0-9)-]*")
_LINE_ENDS = re.compile(r"[ .,;\")]{0,9}(?:\n|\Z)")


def option_claims(reply: prose.Reply, mentions: Sequence[Claim]) -> list[Claim]:
    """Return every claim that the `mentions` make. They must be in the order of the text."""
    text = reply.text
    copied = copied_options(text, mentions)
    candidates = [mention for mention in mentions if mention not in copied]
    claims = _announced_claims(reply, candidates) + _implied_claims(reply, candidates)
    claims += claim_if_unanimous(mentions)
    if reply.reconsiders_at:
        claims += claim_if_unanimous(starting_in(candidates, reply.reconsiders_at, len(text)))
    # `Chi somma i due numeri arriva alla C` explains a wrong option.
    mistakes = {c for c in claims if _MISTAKE.search(prose.sentence_before(text, c.start))}
    conceded = {mention.answer for mention in candidates[-1:] if _is_conceded(text, mention)}
    return [
        replace(claim, doubtful=True) if claim in mistakes or conceded - {claim.answer} else claim
        for claim in claims
    ]


def claim_if_unanimous(
    mentions: Sequence[Claim], firmness: Firmness = Firmness.MENTIONED
) -> list[Claim]:
    """Return the last of `mentions` as a claim, if they all name the same answer."""
    return [mentions[-1].with_firmness(firmness)] if _count_answers(mentions) == 1 else []


def announced_mentions(reply: prose.Reply, mentions: Sequence[Claim]) -> set[Claim]:
    """Return the mentions that come straight after a `La risposta è`."""
    return {
        mention
        for announcement in reply.announcements
        for mention in starting_in(mentions, announcement.start, announcement.end)
        if _INTRODUCTION.fullmatch(reply.text, announcement.start, mention.start)
    }


def copied_options(text: str, mentions: Sequence[Claim]) -> set[Claim]:
    """Find bare options that are listed one to a line. One that is named again is a pick."""
    copied: set[Claim] = set()
    answers: set[str | None] = set()
    for entry, following in pairwise(mentions):
        answers = {*answers, entry.answer} if entry in copied else {entry.answer}
        is_next_entry = _NEXT_ENTRY.fullmatch(text, entry.end, following.start)
        is_bare = not is_mid_line(text, entry) and _LINE_ENDS.match(text, following.end)
        if is_next_entry and is_bare and following.answer not in answers:
            copied |= {entry, following}
    return copied


def is_mid_line(text: str, mention: Claim) -> bool:
    """Whether words, and not just a bullet, come before `mention` on its line."""
    return not _BULLET.fullmatch(prose.line_before(text, mention.start))


def _announced_claims(reply: prose.Reply, mentions: Sequence[Claim]) -> list[Claim]:
    """Return what each `La risposta è ...` picks."""
    claims = []
    names_several = _count_answers(mentions) > 1
    for announcement in reply.announcements:
        if not (named := starting_in(mentions, announcement.start, announcement.end)):
            continue
        first = _first_pick(reply.text, named)
        if not first.answer or _INTRODUCTION.fullmatch(reply.text, announcement.start, first.start):
            reason = prose.EXPLANATION.search(reply.text, first.end, announcement.end)
            rivals = _count_answers(starting_in(named, 0, reason.start()) if reason else named) > 1
            doubtful = first.doubtful or rivals or (announcement.in_passing and names_several)
            claims.append(replace(first, firmness=Firmness.ANNOUNCED, doubtful=doubtful))
        else:
            firmness = Firmness.ANNOUNCED if announcement.final else Firmness.IMPLIED
            claims += claim_if_unanimous(named, firmness)
    return claims


def _implied_claims(reply: prose.Reply, mentions: Sequence[Claim]) -> list[Claim]:
    """Return what a reply picks by its first words, a conclusion, or its last line or sentence."""
    text = reply.text
    last_word_end = len(text.rstrip(' \n.!)"'))
    reconsidered = starting_in(mentions, reply.reconsiders_at, len(text))
    claims: list[Claim] = []
    for index, (start, end) in enumerate(reply.sentences):
        if not (named := starting_in(mentions, start, end)):
            continue
        first = named[0]
        opens_line = _INTRODUCTION.fullmatch(prose.line_before(text, first.start).lstrip(" .,"))
        opens_reply = index == 0 and _OPENING_WORDS.fullmatch(text, start, first.start)
        if opens_line and first.end >= last_word_end:
            is_aside = prose.POSTSCRIPT.match(text, start)  # `alternativa: A`
            claims.append(first.with_firmness(Firmness.IMPLIED if is_aside else Firmness.ANNOUNCED))
        elif opens_reply and ends_clause(text, first):
            claims.append(_first_pick(text, named).as_opening())
        elif conclusion := _CONCLUSION.search(text, start, end):
            reason = prose.EXPLANATION.search(text, conclusion.end(), end)
            concluded = starting_in(named, conclusion.end(), reason.start() if reason else end)
            claims += claim_if_unanimous(concluded, Firmness.IMPLIED)
        elif end >= last_word_end:
            claims += _closing_claim(text, named, has_rival=_count_answers(reconsidered) > 1)
    return claims


def _closing_claim(text: str, named: Sequence[Claim], has_rival: bool) -> list[Claim]:
    """Return the option that the last sentence ends a clause on: `... ma qui è la C.`"""
    asserted = [
        replace(mention, doubtful=mention.doubtful or has_rival)
        for mention in named
        if _ASSERTION.search(text[max(0, mention.start - 40) : mention.start])
        and ends_clause(text, mention)
        and not prose.ABOUT_OTHERS.match(prose.sentence_before(text, mention.start).lstrip())
        and not _CONCESSION.search(text, mention.end, prose.sentence_end(text, mention.end))
    ]
    is_undecided = _first_pick(text, named[-2:]).answer is None
    return [] if is_undecided else claim_if_unanimous(asserted, Firmness.IMPLIED)


def _first_pick(text: str, named: Sequence[Claim]) -> Claim:
    """Return the first mention, with no answer if it is one of several: `B, C o D`."""
    rival = next((mention for mention in named if mention.answer != named[0].answer), None)
    if rival and _ALTERNATIVE.fullmatch(text, named[0].end, rival.start):
        return Claim(None, named[0].start, rival.end)
    return named[0]


def _is_conceded(text: str, mention: Claim) -> bool:
    """Whether the option is left standing, as in `Anche la C può andare`."""
    before = prose.sentence_before(text, mention.start)
    is_allowed = _CONCESSION.search(before) or ends_clause(text, mention)
    return bool(is_allowed) and not _REASON.search(before)


def ends_clause(text: str, mention: Claim) -> bool:
    """Whether a mention is followed by a stop or a reason, and so is no sentence's subject."""
    rest = text[mention.end : mention.end + 20].lstrip(" \"'")
    return rest[:1] in "/.…,:;!()\n-–—✓✔✅" or bool(prose.EXPLANATION.match(rest))


def _count_answers(mentions: Sequence[Claim]) -> int:
    return len({mention.answer for mention in mentions})
