"""Read an answer in the model's own words, to a fill-the-gap or open question."""

import re
from dataclasses import replace

from pagella.italian import prose
from pagella.italian.claims import Claim, Firmness, Reading, final_reading, read_reply
from pagella.italian.mentions import claim_if_unanimous

_SHORT_ANSWER = 4  # words
_STRESSED = re.compile(
    r"\*\*?([^*\n]{1,200})\*|\"([^\"\n]{1,200})\"|«([^«»\n]{1,200})»|“([^“”\n]{1,200})”"
    r"|(?<!\w)'([^'\n]{1,200})'(?!\w)"
)
_QUOTED_QUESTION = re.compile(r'\b(?:[Nn]e|de|[Aa])lla (?:frase|domanda) ["«“][^"»”\n]{1,200}+.')
_ABBREVIATION = re.compile(r"\b((?<!: )[A-Z]|a(?=\. ?C\b)|(?i:art|n|st|lgs|dott|sig))\.(?= ?\w)")
_REASON = re.compile(
    rf"{prose.EXPLANATION.pattern}| \((?!o |oppure )| [—–-] (?=[^\W\d])"
    r"|, (?:non|che|cioè|ovvero|al|con|senza) ",
    re.I,
)
_POINTING = re.compile(
    r"\b(?:è|sono|fa|diventa|si (?:scrive|dice|usa)|ci (?:vuole|va)|serve|ma|bensì|is)[ :*]{1,4}\Z",
    re.I,
)
_GOES_ON = re.compile(r"[ ,]{1,4}(?:o|oppure|or|e|ma|però|il|la|mentre) (?!non)")
_PREAMBLE = re.compile(
    r"\W*(?:cert(?:o|amente)|ecco|h?m+h?|ehm|uhm|beh|mah|grazie|ciao|facile|domanda|bella|risposta"
    r"|analisi|ragionamento|spiegazione|interessante|scusa|well|ok|bene|allora|dunque|sure|ottima"
    r"|\w+iamo|rileggo|ci penso)\b[^.!:,\n]{0,30}(?:[.!\n]|:?\s*\Z)"
    rf"|#|{prose.POSTSCRIPT.pattern}",
    re.I,
)
_HEDGE = re.compile(r"\b(?:non|né|mai|no|forse|se|o|oppure|or|ed?|ma) |\w ?/ ?[^\W\d]|[:;→] ", re.I)
_SECOND_GUESS = re.compile(r"\b(?:oppure|forse|anzi|aspetta|in realtà|correggo|sbagliato)\b", re.I)
_TERSE_OPENING = re.compile(
    r""" *(?:(?i:il|l[oa]|un[oa]?) )?[\w'",-]*[\w'"](?: [\w'"]+)? *(?:[.\n]|!?\s*\Z)"""
)
_BULLET = re.compile(r"\n[-*•] ")
_BROKEN_OFF = re.compile(r"\brisposta\W*(?:finale\W*)?(?:è\W*)?\Z", re.I)
_PADDING = re.compile(r'\A(?:[\s.,;:!"–(]|-(?![0-9]))*')


def read_words(reply: str) -> Reading:
    """Read the words of the final answer, or the closing sentence if none is announced."""
    reply = _QUOTED_QUESTION.sub(lambda quote: " " * len(quote[0]), reply)  # it may hold the gold
    # Neither a list's bullets nor the dot of `art. 32` end a sentence.
    return read_reply(_BULLET.sub(",  ", _ABBREVIATION.sub(r"\1 ", reply)), _read)


def _read(reply: prose.Reply) -> Reading:
    text = reply.text
    claims = [
        claim.with_firmness(Firmness.ANNOUNCED)
        for phrase in reply.announcements
        if not phrase.may_be_step or re.search("[:\n]", text[phrase.marker : phrase.start])
        for claim in _claim(reply, phrase.start, phrase.end)
    ]
    if not reply.statements or _BROKEN_OFF.search(text[-40:]):
        return final_reading(text, claims)
    first, last = reply.statements[0], reply.statements[-1]
    is_terse = _TERSE_OPENING.match(text, first[0]) and not _PREAMBLE.match(reply.raw)
    opening = [claim.as_opening() for claim in _claim(reply, *first) if is_terse]
    if claims:
        claims += [claim for claim in opening if claim.end < claims[0].start]
    else:
        claims = _pointed_claim(reply) or opening or _closing_claim(reply)
    if reply.reconsiders_at > max([last[0], *(claim.start for claim in claims)]):
        claims += _claim(reply, min(reply.reconsiders_at, last[1]), last[1])
    return final_reading(text, claims)


def _pointed_claim(reply: prose.Reply) -> list[Claim]:
    """Return the words in bold or in quotes straight after `è` or `si scrive`."""
    text = reply.text
    claims = [
        claim
        for part in _STRESSED.finditer(reply.raw)
        if _POINTING.search(text[max(0, part.start() - 20) : part.start()])
        and not prose.is_denied(text, part.start())
        and not prose.is_hypothetical(text, *part.span())
        and not _GOES_ON.match(text, part.end())
        for claim in _claim(reply, *part.span(part.lastindex or 0))
    ]
    is_early = claims and any(claims[0].start < end for _, end in reply.sentences[:2])
    return [c.as_opening() if is_early else c for c in claim_if_unanimous(claims, Firmness.IMPLIED)]


def _closing_claim(reply: prose.Reply) -> list[Claim]:
    """Return the only sentence with bold in it, or else the last one.

    Many models answer first and then explain, so the first sentence is an alternative, unless the
    reply goes on to a conclusion or a second guess.
    """
    text = reply.text
    sentences = [s for s in reply.statements if not _PREAMBLE.match(text, *s)] or reply.statements
    bold = [(start, end) for start, end in sentences if "**" in reply.raw[start:end]]
    first, chosen = sentences[0], bold[0] if len(bold) == 1 else sentences[-1]
    is_revised = prose.CONCLUSION.search(text, *chosen) or _SECOND_GUESS.search(text, first[1])
    spans = [chosen] if is_revised else [chosen, first]
    alternatives = tuple(" ".join(text[start:end].split()) for start, end in spans)
    return [replace(claim, alternatives=alternatives) for claim in _claim(reply, *chosen)]


def _claim(reply: prose.Reply, start: int, end: int) -> list[Claim]:
    """Return the sentence `start:end` up to its reasons, or only the one part that it stresses."""
    text = reply.text
    start = end - len(_PADDING.sub("", text[start:end]))
    if reason := _REASON.search(text, start + 1, end):
        end = reason.start()
    parts = list(_STRESSED.finditer(reply.raw, max(0, start - 2), end + 3))
    if len(parts) == 1 and parts[0].start() < end:
        inner_start, inner_end = parts[0].span(parts[0].lastindex or 0)
        if not _HEDGE.search(f"{text[start:inner_start]} {text[inner_end:end]} "):
            start, end = inner_end - len(_PADDING.sub("", text[inner_start:inner_end])), inner_end
    words = text[start:end].rstrip(' \n.,;:!"–(')
    if not re.search(r"[\w<>=≤≥]", words):
        return []
    answer = None if prose.REFUSAL.match(words) else " ".join(words.split())
    doubtful = len(words.split()) > _SHORT_ANSWER or ", " in words or bool(_HEDGE.search(words))
    return [Claim(answer, start, start + len(words), doubtful=doubtful)]
