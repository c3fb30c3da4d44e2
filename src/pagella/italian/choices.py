"""Read a choice among two or three short texts, such as `Necessaria` and `Non necessaria`."""

import re
from collections.abc import Sequence
from dataclasses import replace

from pagella.italian import prose
from pagella.italian.claims import Claim, Reading, final_reading, read_reply, starting_in
from pagella.italian.mentions import claim_if_unanimous, ends_clause, option_claims
from pagella.italian.phrases import options_by_position, options_by_text
from pagella.italian.truth import read_truth

_SHORT_WORD = 3
_IS_A = re.compile(r"(?:\A|:|\b(?:è|sono|si tratta di|is))(?: un[oa']?| an?)?[ \"]*\Z", re.I)


def read_choice(reply: str, choices: Sequence[str]) -> Reading:
    """Read the one of `choices` that `reply` picks, and return it as `choices` spells it."""
    by_truth = {re.sub("a$", "o", choice.strip().lower()): choice for choice in choices}
    if set(by_truth) == {"vero", "falso"}:
        reading = read_truth(reply)
        return replace(reading, answer=by_truth.get(reading.answer or ""))
    return read_reply(reply, lambda part: _read(part, choices))


def _read(reply: prose.Reply, choices: Sequence[str]) -> Reading:
    text = reply.text
    named = options_by_text(text, dict(zip(choices, choices, strict=True)))
    # `La risposta corretta è` does not pick the choice `Corretta`.
    in_markers = {m for a in reply.announcements for m in starting_in(named, a.marker, a.start)}
    named = [mention for mention in named if mention not in in_markers]
    mentions = []
    for mention in named:
        if not _is_asserted(reply, mention):
            continue
        if not prose.is_denied(text, mention.start) and not prose.REJECTED.match(text, mention.end):
            mentions.append(mention)
        elif len(others := set(choices) - {mention.answer}) == 1:  # denying one picks the other
            mentions.append(replace(mention, answer=others.pop(), doubtful=True))
    claims = option_claims(reply, _find_positions(text, choices, named) or mentions)
    # In `È un articolo determinativo. Un pronome ...`, only the first sentence picks.
    first_sentence = starting_in(mentions, 0, prose.sentence_end(text, 0))
    if not claims and first_sentence and _IS_A.search(text, 0, first_sentence[0].start):
        claims = claim_if_unanimous(first_sentence)
    return final_reading(text, claims)


def _find_positions(text: str, choices: Sequence[str], named: list[Claim]) -> list[Claim]:
    """Find `il secondo`. If the reply first lists all the choices, its own order counts."""
    if not named:
        return options_by_position(text, dict(zip(choices, choices, strict=True)))
    listed = {mention.answer: mention.answer for mention in named if mention.answer}
    positions = options_by_position(text, listed) if len(listed) == len(choices) else []
    return [replace(p, doubtful=True) for p in starting_in(positions, named[-1].end, len(text))]


def _is_asserted(reply: prose.Reply, mention: Claim) -> bool:
    """Whether the mention is no hypothesis, and no `la` or `se` that merely fills a sentence."""
    start, end = mention.start, mention.end
    stands_out = ends_clause(reply.text, mention) or prose.is_highlighted(reply.raw, start, end)
    is_filler = end - start <= _SHORT_WORD and not stands_out
    return not is_filler and not prose.is_hypothetical(reply.text, start, end)
