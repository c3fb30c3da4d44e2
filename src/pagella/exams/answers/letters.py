"""Multiple choice: an option named by its letter or by its text."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

from pagella.core.numbers import find_numbers
from pagella.exams.answers import prose
from pagella.exams.answers.claims import Claim, Firmness, Reading, settle
from pagella.exams.answers.mentions import (
    Mention,
    announced,
    opens,
    quoted_options,
    unannounced,
    within,
)

_LETTER = re.compile(r"(?<![\w°/\\^])(?<!\w[.'-])[A-Za-z](?![\w°^]|[.'-]\w|' )|(?<=/)[A-Z]\b")
_NAMED = re.compile(
    r"(?:\b(?:la|opzion[ei]|lettera|rispost[ae]|alternativ[ae]|scelta|option|answer)"
    r"|\b(?-i:[A-Z])\)?(?:,| e| o| né| oppure))[ \"'(]{1,5}\Z",
    re.I,
)
_AFTER_VERB = re.compile(r"(?:\b(?:è|is|sia|quindi|dunque|direi|resta|rimane|anzi|no)|→)[ ,:.]+\Z")
_PHRASE_GOES_ON = re.compile(r" {1,3}(?!(?:è|e|ed|o|oppure|perch[éè]|poich[éè]|in quanto|is)\b)\w")
_LABEL_GAP = re.compile(r"[ ).:,\"'(\]=–-]{0,8}(?:(?:cioè|ovvero|ossia) [ \"']{0,3})?")

_RIGHT = r"(?:corrett|giust|esatt|adatt|appropriat|plausibil|miglior)[aeoi]|correct|right|va bene"
_APPROVAL = re.compile(
    rf"(?:\b(?:è|is|sembra|risulta)\b[^,;]{{0,30}}?|[:,(→–-]|\A)\s*\b(?:{_RIGHT})\b"
    r"|\bè (?:l'unic[ao]|la risposta)\b|[✓✔✅]|[:→–-] *sì\b",
    re.I,
)
_REJECTION = re.compile(
    r"\b(?:non|not|no|sbagliat[aeoi]|errat[aeoi]|scorrett[aeoi]|fals[ae]|esclu\w+|scart\w+"
    r"|impossibile|troppo|wrong|incorrect)\b|[✗✘❌]",
    re.I,
)
_DISMISSAL = re.compile(
    r"\b(?:esclud|scart|elimin)\w+|\b(?:anziché|invece d\w+|altre opzioni)\b", re.I
)


def read_letter(reply: str, options: Mapping[str, str]) -> Reading:
    """The letter that `reply` picks among `options`: letter to text, which may be empty."""
    text = prose.plain(reply)
    statements = prose.statements(reply, text)
    mentions = _merge(
        text, _letters(reply, text, options, statements), _texts(reply, text, options)
    )
    listed = _listed(text, mentions, sorted(options))
    stated = {
        mention
        for statement in statements
        for mention in within(mentions, statement.start, statement.end)[:1]
        if opens(text, statement, mention.start) and mention not in listed
    }
    candidates, approved = [], []
    for mention, comment in zip(mentions, _comments(text, mentions, listed), strict=True):
        if mention in stated:
            candidates.append(mention)
        elif not _is_rejected(text, mention, comment):
            approved += [mention] if _APPROVAL.search(comment) else []
            candidates += [] if mention in listed else [mention]
    claims = announced(text, statements, candidates) + unannounced(text, candidates)
    return settle(text, claims + _sole_approval(approved))


def _letters(
    reply: str, text: str, options: Mapping[str, str], statements: list[prose.Statement]
) -> list[Mention]:
    """The options' letters, less those that are words (`A mio avviso`) or names (`il punto B`)."""
    by_capital = {letter.upper(): letter for letter in options}
    letters = [
        Mention(by_capital[match[0].upper()], *match.span())
        for match in _LETTER.finditer(text)
        if match[0].upper() in by_capital
    ]
    stated = {
        letter
        for statement in statements
        for letter in within(letters, statement.start, statement.end)
        if opens(text, statement, letter.start)
    }
    return [
        letter
        for letter in letters
        if _is_letter(reply, text, letter, options[letter.answer], letter in stated)
    ]


def _is_letter(reply: str, text: str, letter: Mention, option: str, stated: bool) -> bool:
    written = text[letter.start]
    before = text[max(0, letter.start - 20) : letter.start]
    after = text[letter.end : letter.end + prose.REACH]
    goes_on = bool(_PHRASE_GOES_ON.match(after))
    is_named = bool(_NAMED.search(before))
    if after.startswith(")"):
        return not re.search(r"(?:[-+=×·/] ?|\w\()\Z", before) or stated
    if written.islower():
        is_word = written in "aeio" and bool(re.match(r" +[\w\"']", after))
        stands_alone = len(text.strip(" \n.")) == 1 if len(text) < prose.REACH else False
        return (
            (stated and not goes_on and not is_word) or (is_named and not is_word) or stands_alone
        )
    if is_named or prose.is_set_off(reply, letter.start, letter.end):
        return True
    if option and after.lstrip(" .:").lower().startswith(option.lower().rstrip(".")):
        return True
    if stated:
        return not (goes_on and written in "AEIO") or bool(_AFTER_VERB.search(before))
    opens_sentence = not prose.sentence_before(text, letter.start).strip(" -•,")
    return not goes_on and (opens_sentence or bool(_AFTER_VERB.search(before)))


def _texts(reply: str, text: str, options: Mapping[str, str]) -> list[Mention]:
    """Options named by their words or, where each is one number, by that: `15` for `15 euro`."""
    quoted = quoted_options(text, options)
    numbers = {letter: find_numbers(option) for letter, option in options.items()}
    by_value = {found[0].value: letter for letter, found in numbers.items() if len(found) == 1}
    if len(by_value) < len(options) or not all(re.search("[0-9]", o) for o in options.values()):
        return quoted
    return [
        Mention(by_value[number.value], number.start, _quoted_end(quoted, number.start, number.end))
        for number in find_numbers(reply)
        if number.value in by_value and not number.homograph
    ]


def _quoted_end(quoted: list[Mention], start: int, end: int) -> int:
    return max([end, *(mention.end for mention in within(quoted, start, end))])


def _merge(text: str, letters: list[Mention], texts: list[Mention]) -> list[Mention]:
    """One mention for `B) Roma`. If Roma is not option B, the letter counts and is doubtful."""
    merged: list[Mention] = []
    for mention in sorted(letters + texts, key=lambda mention: (mention.start, -mention.end)):
        last = merged[-1] if merged else None
        if last and mention.start < last.end:
            continue
        if last and _LABEL_GAP.fullmatch(text, last.end, mention.start):
            if last.answer == mention.answer:
                merged[-1] = replace(last, end=mention.end)
                continue
            is_mislabelled = text[last.start : last.end].isalpha() and last.end - last.start == 1
            if is_mislabelled and not _LETTER.fullmatch(text, mention.start, mention.end):
                merged[-1] = replace(last, end=mention.end, doubtful=True)
                continue
        merged.append(mention)
    return merged


def _listed(text: str, mentions: list[Mention], letters: list[str]) -> set[Mention]:
    """The labels of options gone through in order, as when the question is copied out."""
    following = dict(pairwise(letters))
    labels = [mention for mention in mentions if _is_label(text, mention)]
    listed: set[Mention] = set()
    for label, next_label in pairwise(labels):
        continues = label in listed or label.answer == letters[0]
        if continues and following.get(label.answer) == next_label.answer:
            listed |= {label, next_label}
    return listed


def _is_label(text: str, mention: Mention) -> bool:
    if not re.match(r"[A-Za-z] {0,2}[).: ]", text[mention.start : mention.start + 4]):
        return False
    line = text[max(0, mention.start - 30) : mention.start].rpartition("\n")[2]
    if re.fullmatch(r"[ (•.:0-9-]*(?:opzione |option )?", line, re.I):
        return True
    return mention.end - mention.start > 1 and not re.search(
        r"(?:è|\bla|rispost\w+ *:) *\Z", line, re.I
    )


def _comments(text: str, mentions: list[Mention], listed: set[Mention]) -> list[str]:
    """What is said of each mention: the rest of its sentence, or of its line in a list."""
    comments = []
    limit, later = len(text), None
    for mention in reversed(mentions):
        if later and later.answer != mention.answer:
            shares_verdict = re.fullmatch(
                r"[ ,)\"]*(?:e|ed|né)?[ (\"]*(?:la )?", text[mention.end : later.start]
            )
            limit = limit if shares_verdict else later.start
        if mention in listed:
            comment = text[mention.end : min(limit, mention.end + prose.REACH)].partition("\n")[0]
        else:
            comment = text[mention.end : min(limit, prose.sentence_end(text, mention.end))]
            comment = re.split(r"[,;] (?!la [A-Z]\b|[A-Z]\b)", comment)[0]
        comments.append(prose.EXPLANATION.split(comment)[0])
        later = mention
    return comments[::-1]


def _is_rejected(text: str, mention: Mention, comment: str) -> bool:
    before = prose.clause_before(text, mention.start)
    return bool(
        prose.NEGATION.search(before)
        or _DISMISSAL.search(before)
        or _REJECTION.search(comment)
        or prose.is_supposed(text, mention.start, mention.end)
    )


def _sole_approval(approved: list[Mention]) -> list[Claim]:
    is_one_answer = len({mention.answer for mention in approved}) == 1
    return [approved[-1].claim(Firmness.IMPLIED)] if is_one_answer else []
