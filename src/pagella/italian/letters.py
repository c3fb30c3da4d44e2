"""Read the answer to a multiple-choice question, given by its letter or by its text."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

from pagella.italian import prose
from pagella.italian.claims import UNREADABLE, Claim, Firmness, Reading, final_reading, read_reply
from pagella.italian.mentions import (
    announced_mentions,
    claim_if_unanimous,
    copied_options,
    is_mid_line,
    option_claims,
)
from pagella.italian.phrases import options_by_position, options_by_value, word_overlap

_LETTER = re.compile(
    r"(?<![\w°/\\^])(?<!\w[.'-])[A-Za-z](?![\w°^]|[.'-]\w|(?<=[Ee])')|(?<=/)[A-Z]\b"
)
_AFTER_NOUN = re.compile(
    r"\b(?:(?:su|de|a)?l?la|opzion[ei]|lettera|rispost[ae]|alternativ[ae]|scelta|casella|frase"
    r"|affermazione|option|answer)[ \"'(]{1,5}\Z",
    re.I,
)
_AFTER_VERB = re.compile(
    r"(?:\b(?:è|is|sia|quindi|dunque|direi|dico|resta|rimane|anzi|no|ma|bensì|invece|però|non|né"
    r"|sarebbe|essere|forse|meglio|dire|me|oggi|ora|allora|sulla|\w+mente|but|not|so|be|it's|with"
    r"|leaves|actually|wait)|[→⇒])[ ,:.]+\Z",
    re.I,
)
_IN_FORMULA = re.compile(r"(?:[-+=×·/] ?|\w\()\Z")
_JOINER = r"(?:(?:,| e| o| né| oppure| or| and) +| ?/ ?)"
_AFTER_CAPITAL = re.compile(rf"\b[A-Z]\)?{_JOINER}\(?\Z")
_BEFORE_CAPITAL = re.compile(rf"{_JOINER}\(?[A-Z]\b")
_BEFORE_VERDICT = re.compile(r" +(?:è|is) (?:la |the |quella )?(?:rispost|corre|giust|answer)")
_BUT = re.compile(r", ma (?!anche)|\. Tuttavia\b")
_PHRASE_GOES_ON = re.compile(r" {1,3}(?!(?:è|e|ed|o|oppure|perch[éè]|poich[éè]|in quanto|is)\b)\w")
_LABEL_GAP = re.compile(r"[ ).:,\"'(\]=–-]{0,8}(?:(?:cioè|ovvero|ossia|opzione) [ \"']{0,3})?")
_ENDS_REPLY = re.compile(r" {0,3}[.!]?\s{0,9}\Z")
_NAMES_A_THING = re.compile(
    r"(?:\b(?:(?:il|lo|la|un[oa]?|(?:de|ne|a|da|su)l(?:l[oa])?|the) \w+|di|in|da|a|e|per|con|verso"
    r"|serie|vitamina|point)|l'\w+|[-+=×·/<>0-9°]) {0,3}\Z",
    re.I,
)
_ALSO_WORDS = "AEIO"
# Shares of the words that only one option has: what a paraphrase must cover, its lead over the
# next option, and the lead at which another option's words cancel a passing mention.
_MIN_OVERLAP, _MIN_LEAD, _RIVAL_LEAD = 0.6, 0.5, 0.3


def read_letter(reply: str, options: Mapping[str, str]) -> Reading:
    """Read the letter that `reply` picks. `options` maps letters to texts, which may be empty."""
    return read_reply(reply, lambda part: _read(part, options))


def _read(reply: prose.Reply, options: Mapping[str, str]) -> Reading:
    text = reply.text
    texts = options_by_value(reply, options) + options_by_position(text, options)
    mentions = _merge_labels(text, _find_letters(reply, options), texts)
    candidates, approval = _eliminate(reply, mentions, sorted(options))
    claims = option_claims(reply, candidates) + approval
    if any(claim.firmness > Firmness.MENTIONED for claim in claims):
        return final_reading(text, claims)
    overlap = word_overlap(text, options)
    reading = final_reading(text, claims or _preferred_option(text, candidates))
    if not (reading.answer and reading.span):
        return _read_paraphrase(text, overlap, named={mention.answer for mention in mentions})
    end = reading.span[1]
    has_objection = _BUT.search(text, end, prose.sentence_end(text, end) + len(". Tuttavia,"))
    has_rival = max(overlap.values()) > overlap[reading.answer] + _RIVAL_LEAD
    return UNREADABLE if candidates and (has_objection or has_rival) else reading


def _read_paraphrase(text: str, overlap: Mapping[str, float], named: set[str | None]) -> Reading:
    """Read the option that the reply describes far better than the others."""
    if prose.REFUSAL.search(text) or prose.RETRACTION.search(text) or len(overlap) < 2:
        return UNREADABLE
    second, best = sorted(overlap, key=overlap.__getitem__)[-2:]
    lead = 1 if best in named else _MIN_LEAD  # a named option has already been passed over
    if overlap[best] < _MIN_OVERLAP or overlap[best] - overlap[second] < lead:
        return UNREADABLE
    return Reading(best, (0, len(text.rstrip())), doubtful=True)


def _find_letters(reply: prose.Reply, options: Mapping[str, str]) -> list[Claim]:
    """Find the options' letters, but not words (`A mio avviso`) or names (`il punto B`)."""
    by_capital = {letter.upper(): letter for letter in options}
    letters = [
        Claim(by_capital[match[0].upper()], *match.span())
        for match in _LETTER.finditer(reply.text)
        if match[0].upper() in by_capital
    ]
    announced = announced_mentions(reply, letters)
    return [letter for letter in letters if _is_option(reply, letter, letter in announced)]


def _is_option(reply: prose.Reply, letter: Claim, is_announced: bool) -> bool:
    """Whether a letter is marked as an option (`b)`, `la B`, `**B**`) or stands as an answer."""
    text = reply.text
    written = text[letter.start]
    before = text[max(0, letter.start - 20) : letter.start]
    after = text[letter.end : letter.end + prose.WINDOW]
    if after.startswith(")"):
        return not _IN_FORMULA.search(before) or before.endswith("- ")
    # Two spaces follow a cell of a table, whose bars are blanked.
    opens_phrase = not after.startswith("  ") and bool(_PHRASE_GOES_ON.match(after))
    is_word = opens_phrase and written.upper() in _ALSO_WORDS
    if written.islower():
        is_whole_reply = len(text) < prose.WINDOW and text.strip(" \n.") == written
        is_marked = bool(_AFTER_NOUN.search(before)) and not is_word
        return is_marked or is_whole_reply or (is_announced and not opens_phrase)
    follows_verb = bool(_AFTER_VERB.search(before))
    opens_sentence = not prose.sentence_before(text, letter.start).strip(" -•,")
    return bool(
        _AFTER_NOUN.search(before)
        or _AFTER_CAPITAL.search(before)
        or prose.is_highlighted(reply.raw, letter.start, letter.end)
        or _BEFORE_CAPITAL.match(after)
        or _BEFORE_VERDICT.match(after)
        or (is_announced and (follows_verb or not is_word))
        or (not opens_phrase and (opens_sentence or follows_verb))
        or (_ENDS_REPLY.match(text, letter.end) and not _NAMES_A_THING.search(before))
    )


def _merge_labels(text: str, letters: list[Claim], texts: list[Claim]) -> list[Claim]:
    """Make one mention of `B) Roma`. If Roma is not option B, the letter counts and is doubtful."""
    labels = set(letters)
    merged: list[Claim] = []
    for mention in sorted(letters + texts, key=lambda mention: (mention.start, -mention.end)):
        last = merged[-1] if merged else None
        if last and mention.start < last.end:
            if (mention.start, mention.end) == (last.start, last.end) and mention != last:
                # `a` is both a letter and the text of another option.
                meant = mention if text[mention.start].islower() else last
                merged[-1] = replace(meant, doubtful=True)
        elif not last or not _LABEL_GAP.fullmatch(text, last.end, mention.start):
            merged.append(mention)
        elif last.answer == mention.answer:
            merged[-1] = replace(last, end=mention.end)
        elif last in labels and mention not in labels:
            merged[-1] = replace(last, end=mention.end, doubtful=True)
        else:
            merged.append(mention)
    return merged


# Replies that go through the options, listing some, rejecting some and approving one.
_LABEL = re.compile(r"[A-Za-z] {0,2}[).: ]")
_CLAUSE_END = re.compile(r"[.,;!]\s")
_SERIES_GAP = re.compile(r"[ )\"]*(?:,|,? (?:e|ed|o|né|and|or))[ (\"]+(?:la |l')?")
_APPROVAL = re.compile(
    r"(?:\b(?:è|is|sembra|risulta)\b[^,;]{0,30}?|[:,(→–-]|\A) {0,9}"
    r"\b(?:(?:corrett|giust|esatt|adatt|appropriat|plausibil|miglior)[aeoi]|correct|va bene)\b"
    r"|\bè (?:l'unic[ao]|la risposta)\b|\bquindi è\b|\binvece (?:sì|va bene)|\(sì\)|[✓✔✅]"
    r"|[:→–-] {0,9}sì\b",
    re.I,
)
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


def _eliminate(
    reply: prose.Reply, mentions: list[Claim], letters: list[str]
) -> tuple[list[Claim], list[Claim]]:
    """Return the mentions that may be the answer, and a claim for the one approved, if any."""
    text = reply.text
    announced = announced_mentions(reply, mentions)
    listed = _listed_labels(text, mentions, letters)
    candidates, approved, ruled_out = [], [], []
    all_series = _split_series(text, mentions)
    limits = [series[0].start for series in all_series[1:]] + [len(text)]
    for series, limit in zip(all_series, limits, strict=False):
        first, last = series[0], series[-1]
        before = prose.clause_before(text, first.start)
        # What is said of an option is the rest of its clause or, in a list, of its line.
        rest = text[last.end : min(limit, last.end + prose.WINDOW)].partition("\n")[0]
        comment = prose.EXPLANATION.split(rest if last in listed else _CLAUSE_END.split(rest)[0])[0]
        is_dismissed = prose.is_denied(text, first.start) or _DISMISSAL.search(before)
        is_supposed = prose.is_hypothetical(text, first.start, first.end)
        is_rejected = is_dismissed or is_supposed or _REJECTION.search(comment)
        if first in announced and first not in listed:
            candidates += series
        elif first in announced and is_mid_line(text, first):
            candidates += [replace(mention, doubtful=True) for mention in series]
        elif not is_rejected or _EXCEPT.search(before):  # `tutte sbagliate tranne la C`
            candidates += [mention for mention in series if mention not in listed]
            approved += series if _APPROVAL.search(comment) else []
        elif is_dismissed or prose.REJECTED.match(text, last.end):  # not just described with `non`
            ruled_out += series
    claims = claim_if_unanimous(approved, Firmness.IMPLIED)
    remaining = set(letters) - {mention.answer for mention in ruled_out}
    if ruled_out and len(remaining) == 1 and not candidates and not claims:
        claims = [Claim(remaining.pop(), ruled_out[0].start, ruled_out[-1].end)]
    return candidates, claims


def _preferred_option(text: str, mentions: list[Claim]) -> list[Claim]:
    """Of several options discussed, return the one that is singled out or meets no objection."""
    singled_out, unopposed = [], []
    for mention in mentions:
        before = prose.sentence_before(text, mention.start)
        if prose.ABOUT_OTHERS.search(before) or prose.is_in_brackets(text, mention.start):
            continue
        comment = _CONTRAST.split(text[mention.end : prose.sentence_end(text, mention.end)])[0]
        if _BEST_IS.search(before) or _IS_BEST.match(comment):
            singled_out.append(mention)
        if not _OBJECTION.search(comment):
            unopposed.append(mention)
    return claim_if_unanimous(singled_out) or claim_if_unanimous(unopposed)


def _listed_labels(text: str, mentions: list[Claim], letters: list[str]) -> set[Claim]:
    """Find the labels of options that are gone through in order, as in a copied question."""
    labels = [
        mention
        for mention in mentions
        if _LABEL.match(text, mention.start)
        and (mention.end - mention.start > 1 or not is_mid_line(text, mention))
    ]
    copied = copied_options(text, mentions)
    next_letter: dict[str | None, str] = dict(pairwise(letters))
    listed: set[Claim] = set()
    for label, following in pairwise(labels):
        is_next = next_letter.get(label.answer) == following.answer or following in copied
        if is_next and (label in listed or label.answer == letters[0]):
            listed |= {label, following}
    return listed


def _split_series(text: str, mentions: list[Claim]) -> list[list[Claim]]:
    """Group the mentions that share what is said of them, as in `escludo la A, la B e la C`."""
    series: list[list[Claim]] = []
    for mention in mentions:
        if not series or not _SERIES_GAP.fullmatch(text, series[-1][-1].end, mention.start):
            series.append([])
        series[-1].append(mention)
    return series
