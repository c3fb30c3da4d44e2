"""From the options that a reply names to the ones that it picks."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from pagella.italian import prose
from pagella.italian.claims import Claim, Firmness


@dataclass(frozen=True)
class Mention:
    answer: str
    start: int
    end: int
    doubtful: bool = False

    def claim(self, firmness: Firmness) -> Claim:
        return Claim(self.answer, self.start, self.end, firmness, self.doubtful)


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
_LEFT_OVER = re.compile(
    rf"{prose.CONCLUSION.pattern}|\b(?:rimane|resta|anzi|bensì|per esclusione|leaves)\b", re.I
)
_ASSERTION = re.compile(
    r"\W*(?:(?:certo|sì|ok|secondo me|per me|a mio (?:avviso|parere)|a parer mio"
    r"|(?:penso|credo|ritengo)"
    r"(?: che)?|i think|sure|è|sia|sono|si tratta di|it's|it is|sicuramente|ovviamente"
    r"|chiaramente|senza dubbio|assolutamente|decisamente|la|il|lo|l|un[oa]?|the|opzione|option"
    r"|lettera)\b\W*)*",
    re.I,
)
_CONCESSION = re.compile(r"\b(?:anche|pure|forse|ma|però|tuttavia|also|maybe|but|however)\b", re.I)
_COMPARISON = re.compile(r"\b(?:a differenza|mentre|rispetto a|unlike|while|whereas)", re.I)
_TURN = re.compile(r"\b(?:ma|però|oggi|ora|qui|but|now)\b", re.I)
_ASSERTING = re.compile(
    r"(?:\b(?:è|e'|sono|penso|credo|era|fu|sia|sembra|(?:deve|può che) essere|(?:to|must) be"
    r"|funziona da|fa da"
    r"|ha valore di|scegliere|ma|bensì|invece|no|anzi|si tratta di|ci vuole|serve|is|it's|but|pare"
    r"|rispondere|metterei)|[:.!?])"
    r"(?:[ ,:\"'(]|\b(?:la|il|lo|l|un[oa]?|the|opzione|option|\w+mente|proprio|senz'altro"
    r"|tutto)\b){0,9}\Z",
    re.I,
)
_ON_THE_SIDE = re.compile(r"\b(?:mentre|(?:le|gli) altr[ei]|while|whereas)\b", re.I)
_BULLET = re.compile(r"[ (•.:0-9-]*(?:opzione |option |risposta )?", re.I)
_NEXT_ENTRY = re.compile(r"[ .,;\")]*\n[\s\"(•.0-9)-]*")
_LINE_ENDS = re.compile(r"[ .,;\")]{0,9}(?:\n|\Z)")


def picks(text: str, statements: list[prose.Statement], mentions: Sequence[Mention]) -> list[Claim]:
    """Every claim that the ordered `mentions` make."""
    listed = copied_out(text, mentions)
    meant = [mention for mention in mentions if mention not in listed]
    claims = _announced(text, statements, meant) + _unannounced(text, meant)
    claims += unrivalled(mentions, Firmness.MENTIONED)
    if pause := prose.last_second_thought(text):
        claims += unrivalled(within(meant, pause, len(text)), Firmness.MENTIONED)
    if meant and _is_conceded(text, meant[-1]):
        return [replace(c, doubtful=c.doubtful or c.answer != meant[-1].answer) for c in claims]
    return claims


def _is_conceded(text: str, mention: Mention) -> bool:
    """`Anche la C può andare`, or any other way to leave a second option standing."""
    before = prose.sentence_before(text, mention.start)
    if prose.EXPLANATION.search(before) or _COMPARISON.search(before):
        return False
    return bool(_CONCESSION.search(before)) or _stands_apart(text, mention)


def is_mid_line(text: str, mention: Mention) -> bool:
    """Whether words, and not just a bullet, come before `mention` on its line."""
    return not _BULLET.fullmatch(prose.line_before(text, mention.start))


def within(mentions: Sequence[Mention], start: int, end: int) -> Sequence[Mention]:
    """Those of the ordered `mentions` that start in `start:end`."""
    first, last = (bisect_left(mentions, edge, key=lambda m: m.start) for edge in (start, end))
    return mentions[first:last]


def opening(
    text: str, statements: list[prose.Statement], mentions: Sequence[Mention]
) -> set[Mention]:
    """The mentions that come straight after a `La risposta è`."""
    return {
        mention
        for statement in statements
        for mention in within(mentions, statement.start, statement.end)
        if _INTRODUCTION.fullmatch(text, statement.start, mention.start)
    }


def copied_out(text: str, mentions: Sequence[Mention]) -> set[Mention]:
    """Bare options, one to a line and in any order. One that is named again is a pick."""
    listed: set[Mention] = set()
    answers: set[str] = set()
    for entry, following in pairwise(mentions):
        answers = {*answers, entry.answer} if entry in listed else {entry.answer}
        if (
            following.answer not in answers
            and not is_mid_line(text, entry)
            and _NEXT_ENTRY.fullmatch(text, entry.end, following.start)
            and _LINE_ENDS.match(text, following.end)
        ):
            listed |= {entry, following}
    return listed


def _announced(
    text: str, statements: list[prose.Statement], mentions: Sequence[Mention]
) -> list[Claim]:
    """What each `La risposta è ...` picks."""
    claims = []
    for statement in statements:
        named = within(mentions, statement.start, statement.end)
        if not named:
            continue
        first = named[0]
        rival = next((mention for mention in named if mention.answer != first.answer), None)
        if rival and _ALTERNATIVE.fullmatch(text, first.end, rival.start):
            claims.append(Claim(None, first.start, rival.end, Firmness.STATED))
        elif opening(text, [statement], [first]) or (statement.final and not rival):
            is_contested = rival and not prose.EXPLANATION.search(text, first.end, rival.start)
            doubtful = first.doubtful or bool(is_contested)
            claims.append(replace(first, doubtful=doubtful).claim(Firmness.STATED))
        elif not rival:
            claims.append(first.claim(Firmness.IMPLIED))
    return claims


def _unannounced(text: str, mentions: Sequence[Mention]) -> list[Claim]:
    """What a reply picks by a line of its own, or by a conclusion."""
    spans = prose.sentences(text)
    last_word_end = len(text.rstrip(' \n.!)"'))
    pause = prose.last_second_thought(text)
    answers = {mention.answer for mention in within(mentions, pause, len(text))}
    claims: list[Claim] = []
    for start, end in spans:
        named = within(mentions, start, end)
        if not named:
            continue
        first = named[0]
        is_first_word = start == spans[0][0] and _ASSERTION.fullmatch(text, start, first.start)
        if first.end >= last_word_end and _opens_line(text, first):
            is_runner_up = prose.AFTERWORD.match(text, start)
            claims.append(first.claim(Firmness.IMPLIED if is_runner_up else Firmness.STATED))
        elif is_first_word and _stands_apart(text, first):
            claims.append(_first_word(text, first, named))
        elif conclusion := _LEFT_OVER.search(text, start, end):
            reason = prose.EXPLANATION.search(text, conclusion.end(), end)
            concluded = within(named, conclusion.end(), reason.start() if reason else end)
            claims += unrivalled(concluded, Firmness.IMPLIED)
        elif end >= last_word_end and not any(c.opens and c.start >= pause for c in claims):
            claims += _closing(text, named, is_contested=len(answers) > 1)
    return claims


def _closing(text: str, named: Sequence[Mention], is_contested: bool) -> list[Claim]:
    """The option that the last sentence ends a clause on: `... ma qui è la C.`"""
    asserted = [
        mention
        for mention in named
        if _ASSERTING.search(text[max(0, mention.start - 40) : mention.start])
        and _stands_apart(text, mention)
        and not _ON_THE_SIDE.search(prose.sentence_before(text, mention.start))
        and not _CONCESSION.search(text, mention.end, prose.sentence_end(text, mention.end))
    ]
    if any(_ALTERNATIVE.fullmatch(text, a.end, b.start) for a, b in pairwise(named[-2:])):
        return []
    claims = unrivalled(
        asserted[-1:] if _TURN.search(text, named[0].end, named[-1].start) else asserted,
        Firmness.IMPLIED,
    )
    return [replace(claim, doubtful=claim.doubtful or is_contested) for claim in claims]


def _first_word(text: str, first: Mention, named: Sequence[Mention]) -> Claim:
    """An answer given before its reasons, unless it is the first of several: `B, C o D`."""
    rival = next((mention for mention in named if mention.answer != first.answer), None)
    if rival and _ALTERNATIVE.fullmatch(text, first.end, rival.start):
        return Claim(None, first.start, rival.end, Firmness.IMPLIED)
    return replace(first.claim(Firmness.IMPLIED), opens=True)


def _opens_line(text: str, mention: Mention) -> bool:
    return bool(_INTRODUCTION.fullmatch(prose.line_before(text, mention.start).lstrip(" .,")))


def _stands_apart(text: str, mention: Mention) -> bool:
    """Whether a mention is followed by a stop or a reason, and so is no sentence's subject."""
    rest = text[mention.end : mention.end + 20].lstrip(" \"'")
    return rest[:1] in "/.…,:;!()\n-–—✓✔✅" or bool(prose.EXPLANATION.match(rest))


def unrivalled(mentions: Sequence[Mention], firmness: Firmness) -> list[Claim]:
    """A claim if all of `mentions` name the same answer."""
    is_one_answer = len({mention.answer for mention in mentions}) == 1
    return [mentions[-1].claim(firmness)] if is_one_answer else []
