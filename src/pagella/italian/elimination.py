"""Replies that go through the options: which are only listed, which ruled out, which approved."""

import re
from dataclasses import replace
from itertools import pairwise

from pagella.italian import prose
from pagella.italian.claims import Claim, Firmness
from pagella.italian.mentions import Mention, copied_out, is_mid_line, unrivalled

_LABEL = re.compile(r"[A-Za-z] {0,2}[).: ]")
_SERIES_GAP = re.compile(r"[ )\"]*(?:,|,? (?:e|ed|o|né|and|or))[ (\"]+(?:la |l')?")
_APPROVAL = re.compile(
    r"(?:\b(?:è|is|sembra|risulta)\b[^,;]{0,30}?|[:,(→–-]|\A) {0,9}"
    r"\b(?:(?:corrett|giust|esatt|adatt|appropriat|plausibil|miglior)[aeoi]|correct|va bene)\b"
    r"|\bè (?:l'unic[ao]|la risposta)\b|\bquindi è\b|\binvece (?:sì|va bene)|\(sì\)|[✓✔✅]"
    r"|[:→–-] {0,9}sì\b",
    re.I,
)
_SINGLED_OUT = re.compile(r"\bl'unic[ao]\b.* è[ \"(]+(?:la |l'opzione )?\Z", re.I)
_REJECTION = re.compile(
    r"\b(?:non|not|no|sbagliat[aeoi]|errat[aeoi]|scorrett[aeoi]|fals[ae]|esclu\w+|scart\w+"
    r"|impossibile|troppo|wrong|incorrect)\b|[✗✘❌]",
    re.I,
)
_DISMISSAL = re.compile(
    r"\b(?:esclud|scart|elimin)\w+|\b(?:anziché|invece d\w+|altre opzioni"
    r"|quella (?:sbagliata|errata) è|meno (?:probabile|plausibile|adatta))\b",
    re.I,
)
_WRONG = re.compile(
    r"\A\W*(?:è |sono )?(?:no\b|sbagliat|errat|esclus|wrong|incorrect)|[✗✘❌]", re.I
)
_BUT = re.compile(r", ma (?!anche)|\. Tuttavia\b")
_EXCEPT = re.compile(r"\b(?:tranne|eccetto|salvo|a parte|except) (?:la |l'opzione )?\Z", re.I)
_CONTRAST = re.compile(r"\b(?:mentre|while|whereas)\b|;")
_OBJECTION = re.compile(r"\b(?:non|not|invece|meno|irrilevante|nessun\w?)\b", re.I)
_BEST = r"(?:l'unic[ao]|(?:il|la|l'|quell[ao]) ?(?:\w+ )?più|il (?:sinonimo|contrario)|l'opposto)"
_IS_BEST = re.compile(
    rf"[\W]{{0,6}}(?:\(?(?:opzione )?[A-E]\) )?(?:[^.,]{{0,60}}, quindi )?è {_BEST}"
)
_BEST_IS = re.compile(
    rf"(?:{_BEST}.* è (?:la |l'opzione )?|\b[Tt]ra le opzioni,(?: solo)? )[ \"]*\Z", re.I
)


def weigh(
    text: str, mentions: list[Mention], stated: set[Mention], letters: list[str]
) -> tuple[list[Mention], list[Claim]]:
    """The mentions that may be the answer, and a claim for the one option approved, if any.

    `stated` are those that open a `La risposta è ...`, and `letters` the options in order.
    """
    listed = _listed(text, mentions, letters)
    standing, approved, ruled_out = [], [], []
    for series, comment in _commented(text, _series(text, mentions), listed):
        # `Sono tutte sbagliate tranne la C` approves C.
        is_exception = _EXCEPT.search(prose.clause_before(text, series[0].start))
        is_rejected = not is_exception and _is_rejected(text, series[0], comment)
        if series[0] in stated and series[0] not in listed:
            standing += series
        elif series[0] in stated and is_mid_line(text, series[0]):
            standing += [replace(mention, doubtful=True) for mention in series]
        elif not is_rejected:
            standing += [mention for mention in series if mention not in listed]
            approved += series if _is_approved(text, series[0], comment) else []
        elif _is_ruled_out(text, series[0], comment):
            ruled_out += series
    claims = unrivalled(approved, Firmness.IMPLIED)
    left = set(letters) - {mention.answer for mention in ruled_out}
    if ruled_out and len(left) == 1 and not standing and not claims:
        claims = [Claim(left.pop(), ruled_out[0].start, ruled_out[-1].end, Firmness.MENTIONED)]
    return standing, claims


def favourite(text: str, mentions: list[Mention]) -> list[Claim]:
    """Of several options discussed, the one that is singled out or that nothing is held against."""
    singled_out, unopposed = [], []
    for mention in mentions:
        before = prose.sentence_before(text, mention.start)
        after = text[mention.end : prose.sentence_end(text, mention.end)]
        if prose.ABOUT_OTHERS.search(before) or before.count("(") > before.count(")"):
            continue
        comment = _CONTRAST.split(after)[0]
        if _BEST_IS.search(before) or _IS_BEST.match(comment):
            singled_out.append(mention)
        if not _OBJECTION.search(comment):
            unopposed.append(mention)
    return unrivalled(singled_out, Firmness.MENTIONED) or unrivalled(unopposed, Firmness.MENTIONED)


def is_objected_to(text: str, end: int) -> bool:
    """Whether a `ma` or a `tuttavia` follows the mention that ends at `end`."""
    return bool(_BUT.search(text, end, prose.sentence_end(text, end) + len(". Tuttavia,")))


def _listed(text: str, mentions: list[Mention], letters: list[str]) -> set[Mention]:
    """The labels of options gone through in order, as when the question is copied out."""
    following = dict(pairwise(letters))
    labels = [
        mention
        for mention in mentions
        if _LABEL.match(text, mention.start)
        and (mention.end - mention.start > 1 or not is_mid_line(text, mention))
    ]
    copied = copied_out(text, mentions)
    listed: set[Mention] = set()
    for label, next_label in pairwise(labels):
        continues = label in listed or label.answer == letters[0]
        if continues and (following.get(label.answer) == next_label.answer or next_label in copied):
            listed |= {label, next_label}
    return listed


def _series(text: str, mentions: list[Mention]) -> list[list[Mention]]:
    """Mentions that share what is said of them, as in `escludo la A, la B e la C`."""
    series: list[list[Mention]] = []
    for mention in mentions:
        if series and _SERIES_GAP.fullmatch(text, series[-1][-1].end, mention.start):
            series[-1].append(mention)
        else:
            series.append([mention])
    return series


def _commented(
    text: str, all_series: list[list[Mention]], listed: set[Mention]
) -> list[tuple[list[Mention], str]]:
    """Each series with what is said of it: the rest of its clause or, in a list, of its line."""
    commented = []
    limit = len(text)
    following: Mention | None = None
    for series in reversed(all_series):
        last = series[-1]
        if following and following.answer != last.answer:
            limit = following.start
        rest = text[last.end : min(limit, last.end + prose.REACH)]
        comment = rest.partition("\n")[0] if last in listed else re.split(r"[.,;!]\s|\n", rest)[0]
        commented.append((series, prose.EXPLANATION.split(comment)[0]))
        following = series[0]
    return commented[::-1]


def _is_rejected(text: str, mention: Mention, comment: str) -> bool:
    return bool(
        _REJECTION.search(comment)
        or prose.is_denied(text, mention.start)
        or _DISMISSAL.search(prose.clause_before(text, mention.start))
        or prose.is_supposed(text, mention.start, mention.end)
    )


def _is_ruled_out(text: str, mention: Mention, comment: str) -> bool:
    """Rejected in so many words, and not merely described with a `non`."""
    return bool(
        _WRONG.search(comment)
        or prose.is_denied(text, mention.start)
        or _DISMISSAL.search(prose.clause_before(text, mention.start))
    )


def _is_approved(text: str, mention: Mention, comment: str) -> bool:
    before = prose.clause_before(text, mention.start)
    return bool(_APPROVAL.search(comment) or _SINGLED_OUT.search(before))
