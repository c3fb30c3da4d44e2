"""From the options that a reply names to the ones that it picks."""

import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pagella.exams.answers import prose
from pagella.exams.answers.claims import Claim, Firmness


@dataclass(frozen=True)
class Mention:
    answer: str
    start: int
    end: int
    doubtful: bool = False

    def claim(self, firmness: Firmness) -> Claim:
        return Claim(self.answer, self.start, self.end, firmness, self.doubtful)


_ARTICLE = re.compile(
    r"(?:è )?(?:(?:il|lo|la|i|gli|le|un[oa]?|di|a|in|(?:de|a|da|ne|su)(?:l|ll[oae]|i|gli)) "
    r"|(?:l|un|(?:de|a|da|ne|su)ll)')(?=\w{3})",
    re.I,
)
_INTRODUCTION = re.compile(
    r"(?:[\s\"'(\[:-]|\b(?:è|la|il|lo|l|che|quella|opzione|lettera|alternativa|risposta"
    r"|the|option)\b){0,20}",
    re.I,
)
_ALTERNATIVE = re.compile(
    r"[\s\"'().]*(?:[,/]|(?:e|ed|o|oppure|and|or)\b)[\s\"'(]*(?:la |l')?", re.I
)
_ACCENTS = {"à": "a'", "è": "e'|é", "é": "e'|è", "ì": "i'", "ò": "o'", "ù": "u'"}


def quoted_options(text: str, options: Mapping[str, str]) -> list[Mention]:
    """Where `text` has an option's own words; the longest wins where several start together."""
    owners: dict[str, set[str]] = {}
    for answer, option in options.items():
        wording = " ".join(prose.plain(option).lower().split()).rstrip(".;").strip('"')
        owners.setdefault(wording, set()).add(answer)
    for wording, answers in list(owners.items()):
        if article := _ARTICLE.match(wording):
            owners.setdefault(f" {wording[article.end() :]}", set()).update(answers)
    wordings = [wording for wording in owners if wording and len(owners[wording]) == 1]
    if not wordings:
        return []
    wordings.sort(key=lambda wording: (-len(wording.strip()), len(wording)))
    either = "|".join(f"({_tolerant(wording)})" for wording in wordings)
    pattern = rf"(?<![\w^/−-])(?<![0-9][.,:])(?:{either})(?![\w^/]|[.,:][0-9])"
    return [
        Mention(min(owners[wordings[(match.lastindex or 0) - 1]]), *match.span())
        for match in re.finditer(pattern, text, re.I)
    ]


def _tolerant(wording: str) -> str:
    """A pattern for `wording` with any spacing, and final accents typed as apostrophes."""
    pieces = []
    for token in re.findall(r"\w+|\S", wording):
        stem, last = token[:-1], token[-1]
        ending = f"(?:{last}|{_ACCENTS[last]})" if last in _ACCENTS else re.escape(last)
        pieces.append(re.escape(stem) + ending)
    return r"\s{0,6}+".join(pieces)


def within(mentions: Sequence[Mention], start: int, end: int) -> Sequence[Mention]:
    """Those of the ordered `mentions` that start in `start:end`."""
    first, last = (bisect_left(mentions, edge, key=lambda m: m.start) for edge in (start, end))
    return mentions[first:last]


def opens(text: str, statement: prose.Statement, position: int) -> bool:
    """Whether only words such as `l'opzione` stand between a marker and `position`."""
    return prose.matched_end(_INTRODUCTION, text, statement.start, position) == position


def announced(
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
        elif opens(text, statement, first.start) or (statement.final and not rival):
            claims.append(first.claim(Firmness.STATED))
        elif not rival:
            claims.append(first.claim(Firmness.IMPLIED))
    return claims


def unannounced(text: str, mentions: Sequence[Mention]) -> list[Claim]:
    """What a reply picks by a line of its own, by a conclusion, or for want of rivals."""
    spans = prose.sentences(text)
    claims = []
    for start, end in spans:
        named = within(mentions, start, end)
        if not named:
            continue
        first = named[0]
        if _is_alone(text, first) and first.end >= spans[-1][1]:
            claims.append(first.claim(Firmness.STATED))
        elif start == spans[0][0] and not text[start : first.start].strip(" \"'(:,"):
            is_whole_sentence = _is_label(text, first)
            claims += [first.claim(Firmness.IMPLIED)] if is_whole_sentence else []
        elif conclusion := prose.CONCLUSION.search(text, start, end):
            reason = prose.EXPLANATION.search(text, conclusion.end(), end)
            concluded = within(named, conclusion.end(), reason.start() if reason else end)
            claims += _unrivalled(concluded, Firmness.IMPLIED)
    return claims + _unrivalled(mentions, Firmness.MENTIONED)


def _is_alone(text: str, mention: Mention) -> bool:
    line = text[max(0, mention.start - prose.REACH) : mention.start].rpartition("\n")[2]
    return bool(_INTRODUCTION.fullmatch(line.lstrip(".,")))


def _is_label(text: str, mention: Mention) -> bool:
    """Whether a mention is followed by a stop or a reason, and so is no sentence's subject."""
    rest = text[mention.end : mention.end + 20].lstrip(" \"'")
    return rest[:1] in ".,:;!)\n" or bool(prose.EXPLANATION.match(rest))


def _unrivalled(mentions: Sequence[Mention], firmness: Firmness) -> list[Claim]:
    is_one_answer = len({mention.answer for mention in mentions}) == 1
    return [mentions[-1].claim(firmness)] if is_one_answer else []
