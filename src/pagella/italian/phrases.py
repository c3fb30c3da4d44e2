"""Find options in a reply by their text, their value, their position or a paraphrase."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from pagella.italian import prose
from pagella.italian.claims import Claim, starting_in
from pagella.italian.numbers import find_numbers

_LEADING_WORD = re.compile(
    r"(?:è (?=un))?"
    r"(?:(?:è|può|il|lo|la|i|gli|le|un[oa]?|di|a|in|(?:de|a|da|ne|su)(?:l|ll[oae]|i|gli)) "
    r"|(?:l|un|(?:de|a|da|ne|su)ll)')(?=\w{3})"
)
_INFLECTED = re.compile(r"([^\W\d]{4,}?)(i?)[aeio]")
_ACCENTS = {"à": "a'", "è": "e'|é", "é": "e'|è", "ì": "i'", "ò": "o'", "ù": "u'"}


def options_by_text(text: str, options: Mapping[str, str]) -> list[Claim]:
    """Find the options' words in `text`. The longest wins where several start together."""
    spellings = {answer: _normalise(option) for answer, option in options.items()}
    by_spelling = _unique_keys(spellings, lambda spelling: [spelling])
    by_lowercase = _unique_keys(spellings, lambda spelling: [spelling.lower()])
    by_wording = _unique_keys(spellings, _variants) | by_lowercase
    # Accented wordings go first, so that `da'` is `dà` and not `da`.
    wordings = sorted(
        {*by_wording, *map(str.lower, by_spelling)},
        key=lambda wording: (-len(wording), wording.isascii(), wording),
    )
    patterns = {wording: _loose_pattern(wording) for wording in wordings}
    either = "|".join(patterns.values()) or "(?!)"
    whole_words = rf"(?<![\w^−-])(?<![0-9][.,:/])(?:{either})(?![\w^]|[.,:/][0-9])"
    mentions = []
    for match in re.finditer(whole_words, text, re.I):
        written = _normalise(match[0])
        fitting = {
            answer
            for wording, answer in by_wording.items()
            if re.fullmatch(patterns[wording], match[0], re.I)
        }
        if written.lower() in by_lowercase:  # `perché` is not `perchè` where both are offered
            mentions.append(Claim(by_lowercase[written.lower()], *match.span()))
        elif written in by_spelling:  # only a capital tells, and it may just open a sentence
            mentions.append(Claim(by_spelling[written], *match.span(), doubtful=True))
        elif len(fitting) == 1:
            mentions.append(Claim(fitting.pop(), *match.span()))
    return mentions


def options_by_value(reply: prose.Reply, options: Mapping[str, str]) -> list[Claim]:
    """Find options by their words or, where each is one number, by that: `15` for `15 euro`."""
    by_text = options_by_text(reply.text, options)
    answers = {
        numbers[0].value: answer
        for answer, option in options.items()
        if re.search("[0-9]", option) and len(numbers := find_numbers(option)) == 1
    }
    if len(answers) < len(options):
        return by_text
    by_value = [
        Claim(answers[number.value], number.start, number.end)
        for number in find_numbers(reply.raw)
        if number.value in answers and not number.homograph
    ]
    # `500 euro` is not named by `1 500 euro`: a text counts only if its number does.
    return by_value + [m for m in by_text if starting_in(by_value, m.start, m.end)]


def _normalise(option: str) -> str:
    words = prose.blank_markup(unicodedata.normalize("NFC", option)).split()
    return " ".join(words).rstrip(".;").strip('" ')


def _unique_keys(texts: Mapping[str, str], keys: Callable[[str], Iterable[str]]) -> dict[str, str]:
    """Map the `keys` of each answer's text to that answer, leaving out those that are shared."""
    pairs = {(key, answer) for answer, text in texts.items() for key in keys(text) if key}
    counts = Counter(key for key, _ in pairs)
    return {key: answer for key, answer in pairs if counts[key] == 1}


def _variants(wording: str) -> list[str]:
    """Return the wording without its article or verb, or a single word in any gender and number."""
    wording = wording.lower()
    if wording in ("sì", "si", "si'"):
        return ["sì", "si"]
    if leading := _LEADING_WORD.match(wording):
        return [wording[leading.end() :]]
    if word := _INFLECTED.fullmatch(wording):
        return [f"{word[1]}i", *(word[1] + word[2] + vowel for vowel in "aeo")]
    return []


def _loose_pattern(wording: str) -> str:
    """Build a pattern for `wording` with loose spacing, and final accents typed as apostrophes."""
    pieces = []
    for token, next_word in re.findall(r"(\w+|\S)(?=( \w)?)", wording):
        stem, last = token[:-1], token[-1]
        ending = f"(?:{last}|{_ACCENTS[last]})" if last in _ACCENTS else re.escape(last)
        gap = r"\s{1,6}+" if last.isalpha() and next_word else r"\s{0,6}+"
        pieces += [re.escape(stem) + ending, gap]
    return "".join(pieces[:-1])


_INDEXES = {"prima": 0, "seconda": 1, "terza": 2, "quarta": 3, "quinta": 4, "ultima": -1}
_INDEXES |= {"first": 0, "second": 1, "third": 2, "fourth": 3, "fifth": 4, "last": -1}
_INDEXES |= {"primo": 0, "secondo": 1, "terzo": 2, "quarto": 3, "ultimo": -1}
_INDEXES |= {"penultima": -2, "1": 0, "2": 1, "3": 2, "4": 3, "5": 4}
_ORDINAL = "|".join(filter(str.isalpha, _INDEXES))
_POSITION = re.compile(
    rf"""\b(?:(?:la\ |il\ |l'|the\ |(?<=:\ ))\ {{0,2}}(?P<ordinal>{_ORDINAL})
        (?:(?P<noun>\ {{1,3}}(?:opzione|alternativa|risposta|scelta|option|choice|answer))\b
          | (?=\ {{0,3}}(?:[.,;:!?(\n]|\Z|(?:è|e|né|o|non|no|perché|che(?=\ hai)|delle|tra|one
            |is)\b)))
      | (?:(?:opzione|alternativa|option)\ (?:numero\ |n\.\ ?)?|la\ numero\ )
        (?P<number>[1-5])(?!\w|[.,][0-9]))""",
    re.I | re.ASCII | re.VERBOSE,
)
_HAS_ORDINAL = re.compile(r"\b(?:prim|second|terz|quart|quint|ultim)[oa]\b|\A[1-5]\Z", re.I)


def options_by_position(text: str, options: Mapping[str, str]) -> list[Claim]:
    """Find options named as in `la seconda`, `l'ultima opzione` or `opzione 3`."""
    answers = list(options)
    # Among `prima persona` and `terza persona`, `la terza` is no position in the list.
    is_ambiguous = any(map(_HAS_ORDINAL.search, options.values()))
    mentions = []
    for match in _POSITION.finditer(text):
        index = _INDEXES[(match["ordinal"] or match["number"]).lower()]
        if -len(answers) <= index < len(answers) and (match["noun"] or not is_ambiguous):
            mentions.append(Claim(answers[index], *match.span()))
    return mentions


_STEM = 5
_WORD = re.compile(r"[^\W_]+")
_COMMON = re.compile(
    r"(?:de|a|da|ne|su)(?:l|ll[oae]?|i|gli)|che|con|per|tra|fra|gli|un[oa]|non|più|sono|come|solo"
    r"|suo|sua|loro|quest\w|quell\w|essere|stat[oa]|anche|nessun\w|tutt\w|rispost\w|corrett\w|può"
)
_PASSAGE_END = re.compile(r"[.!?;](?=\s)|\n|(?=\b(?:ma|bensì|mentre|anche se|but|while)\b)", re.I)
# `X e Y non sono ...` denies its subjects too.
_DENIED = re.compile(
    r"(?:(?:\A|,)[^,]*?\bnon|\b(?:né|not|anziché|piuttosto che|a differenza|rispetto a))\b.*", re.I
)


def word_overlap(text: str, options: Mapping[str, str]) -> dict[str, float]:
    """For each option, return the share of the words unique to it that `text` asserts."""
    owners = _unique_keys(options, _stems)
    asserted: set[str] = set()
    for passage in _PASSAGE_END.split(text):
        if not prose.ABOUT_OTHERS.search(passage):
            asserted |= _stems(_DENIED.sub("", passage))
    totals = Counter(owners.values())
    matches = Counter(answer for stem, answer in owners.items() if stem in asserted)
    return {answer: matches[answer] / max(totals[answer], 1) for answer in options}


def _stems(text: str) -> set[str]:
    words = (word.lower() for word in _WORD.findall(text) if len(word) > 2)
    return {word[:_STEM].rstrip("aeio") for word in words if not _COMMON.fullmatch(word)}
