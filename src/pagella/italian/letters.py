"""Multiple choice: an option named by its letter or by its text."""

import re
from collections.abc import Mapping
from dataclasses import replace

from pagella.italian import prose
from pagella.italian.claims import UNREADABLE, Firmness, Reading, read_reply, settle
from pagella.italian.elimination import favourite, is_objected_to, weigh
from pagella.italian.mentions import Mention, opening, picks, within
from pagella.italian.numbers import find_numbers
from pagella.italian.phrases import by_position, coverage, quoted_options

_LETTER = re.compile(r"(?<![\w°/\\^])(?<!\w[.'-])[A-Za-z](?![\w°^]|[.'-]\w)|(?<=/)[A-Z]\b")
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
_BEFORE_VERDICT = re.compile(
    r" +(?:non )?(?:è|is) (?:la |the |quella )?(?:rispost|corre|giust|answer)"
)
_PHRASE_GOES_ON = re.compile(r" {1,3}(?!(?:è|e|ed|o|oppure|perch[éè]|poich[éè]|in quanto|is)\b)\w")
_LABEL_GAP = re.compile(r"[ ).:,\"'(\]=–-]{0,8}(?:(?:cioè|ovvero|ossia|opzione) [ \"']{0,3})?")
_ENDS_REPLY = re.compile(r" {0,3}[.!]?\s{0,9}\Z")
_NAMES_A_THING = re.compile(
    r"(?:\b(?:(?:il|lo|la|un[oa]?|(?:de|ne|a|da|su)l(?:l[oa])?|the) \w+|di|in|da|a|e|per|con|verso"
    r"|serie|vitamina|point)|l'\w+|[-+=×·/<>0-9°]) {0,3}\Z",
    re.I,
)
_ALSO_WORDS = "AEIO"
# Shares of an option's own words: what a paraphrase must cover, its lead over the next option,
# and the lead at which another option's words cancel a passing mention.
_DESCRIBED, _LEAD, _OUTDONE = 0.6, 0.5, 0.3
_LEAD_IF_NAMED = 1.0


def read_letter(reply: str, options: Mapping[str, str]) -> Reading:
    """The letter that `reply` picks among `options`: letter to text, which may be empty."""
    return read_reply(reply, lambda part: _read(part, options))


def _read(reply: str, options: Mapping[str, str]) -> Reading:
    text = prose.plain(reply)
    statements = prose.statements(reply, text)
    letters = _letters(reply, text, options, statements)
    mentions = _merge(text, letters, _texts(reply, text, options) + by_position(text, options))
    stated = opening(text, statements, mentions)
    standing, approval = weigh(text, mentions, stated, sorted(options))
    claims = picks(text, statements, standing) + approval
    if any(claim.firmness > Firmness.MENTIONED for claim in claims):
        return settle(text, claims)
    shares = coverage(text, options)
    reading = settle(text, claims or favourite(text, standing))
    if reading.answer and reading.span:
        is_outdone = max(shares.values()) > shares[reading.answer] + _OUTDONE
        is_shaky = is_outdone or is_objected_to(text, reading.span[1])
        return UNREADABLE if standing and is_shaky else reading
    return _paraphrased(text, shares, named={mention.answer for mention in mentions})


def _paraphrased(text: str, shares: Mapping[str, float], named: set[str]) -> Reading:
    """The option that the reply describes far better than the others, without naming it."""
    if prose.REFUSAL.search(text) or prose.RETRACTION.search(text) or len(shares) < 2:
        return UNREADABLE
    second, best = sorted(shares, key=shares.__getitem__)[-2:]
    lead = _LEAD_IF_NAMED if best in named else _LEAD
    if shares[best] < _DESCRIBED or shares[best] - shares[second] < lead:
        return UNREADABLE
    return Reading(best, (0, len(text.rstrip())), doubtful=True)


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
    stated = opening(text, statements, letters)
    return [
        letter
        for letter in letters
        if _is_marked(reply, text, letter, options[letter.answer])
        or _stands_free(text, letter, letter in stated)
    ]


def _is_marked(reply: str, text: str, letter: Mention, option: str) -> bool:
    """`b)`, `la B`, `**B**`, `B. Genova`, `B o C`, `B è corretta`."""
    written = text[letter.start]
    before = text[max(0, letter.start - 20) : letter.start]
    after = text[letter.end : letter.end + prose.REACH]
    if after.startswith(")"):
        return not _IN_FORMULA.search(before) or before.endswith("- ")
    if written.islower():
        is_word = written.upper() in _ALSO_WORDS and re.match(r"'| +[\w\"']", after)
        return not is_word and bool(_AFTER_NOUN.search(before))
    return bool(
        _AFTER_NOUN.search(before)
        or prose.is_set_off(reply, letter.start, letter.end)
        or (option and after.lstrip(" .:").startswith(option.rstrip(".")))
        or _AFTER_CAPITAL.search(before)
        or _BEFORE_CAPITAL.match(after)
        or _BEFORE_VERDICT.match(after)
    )


def _stands_free(text: str, letter: Mention, stated: bool) -> bool:
    """A bare letter where an answer belongs, and not the first word of a phrase."""
    written = text[letter.start]
    if text.startswith("' ", letter.end) and written in "Ee":  # `E' vero`
        return False
    is_cell = text.startswith("  ", letter.end)  # of a table, whose bars are blanked
    opens_phrase = not is_cell and bool(_PHRASE_GOES_ON.match(text, letter.end))
    before = text[max(0, letter.start - 20) : letter.start]
    follows_verb = bool(_AFTER_VERB.search(before))
    if stated and written.isupper():
        return not opens_phrase or written not in _ALSO_WORDS or follows_verb
    if written.islower():
        is_whole_reply = len(text) < prose.REACH and text.strip(" \n.") == written
        return not opens_phrase and (stated or is_whole_reply)
    opens_sentence = not prose.sentence_before(text, letter.start).strip(" -•,")
    ends_reply = bool(_ENDS_REPLY.match(text, letter.end)) and not _NAMES_A_THING.search(before)
    return not opens_phrase and (opens_sentence or follows_verb or ends_reply)


def _texts(reply: str, text: str, options: Mapping[str, str]) -> list[Mention]:
    """Options named by their words or, where each is one number, by that: `15` for `15 euro`."""
    quoted = quoted_options(text, options)
    by_value = {
        numbers[0].value: letter
        for letter, option in options.items()
        if re.search("[0-9]", option) and len(numbers := find_numbers(option)) == 1
    }
    if len(by_value) < len(options):
        return quoted
    numbers = find_numbers(reply)
    by_number = [
        Mention(by_value[number.value], number.start, number.end)
        for number in numbers
        if number.value in by_value and not number.homograph
    ]
    # `500 euro` is not named by `1 500 euro`: a text counts only if its number does.
    return by_number + [m for m in quoted if within(by_number, m.start, m.end)]


def _merge(text: str, letters: list[Mention], texts: list[Mention]) -> list[Mention]:
    """One mention for `B) Roma`. If Roma is not option B, the letter counts and is doubtful."""
    labels = set(letters)
    merged: list[Mention] = []
    for mention in sorted(letters + texts, key=lambda mention: (mention.start, -mention.end)):
        last = merged[-1] if merged else None
        if last and mention.start < last.end:
            if (mention.start, mention.end) == (last.start, last.end) and mention != last:
                # `a` is both a letter and the text of another option.
                meant = mention if text[mention.start].islower() else last
                merged[-1] = replace(meant, doubtful=True)
            continue
        if not last or not _LABEL_GAP.fullmatch(text, last.end, mention.start):
            merged.append(mention)
        elif last.answer == mention.answer:
            merged[-1] = replace(last, end=mention.end)
        elif last in labels and mention not in labels:
            merged[-1] = replace(last, end=mention.end, doubtful=True)
        else:
            merged.append(mention)
    return merged
