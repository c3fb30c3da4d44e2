"""Finding options in a reply by their words, by a paraphrase or by their place in the list."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping

from pagella.italian import prose
from pagella.italian.mentions import Mention

_LEADING_WORD = re.compile(
    r"(?:è (?=un))?"
    r"(?:(?:è|può|il|lo|la|i|gli|le|un[oa]?|di|a|in|(?:de|a|da|ne|su)(?:l|ll[oae]|i|gli)) "
    r"|(?:l|un|(?:de|a|da|ne|su)ll)')(?=\w{3})"
)
_INFLECTED = re.compile(r"([^\W\d]{4,}?)(i?)[aeio]")
_ACCENTS = {"à": "a'", "è": "e'|é", "é": "e'|è", "ì": "i'", "ò": "o'", "ù": "u'"}


def quoted_options(text: str, options: Mapping[str, str]) -> list[Mention]:
    """Where `text` has an option's words; the longest wins where several start together."""
    answers = _wordings(options)
    spelt = _unshared({answer: [_spelling(option)] for answer, option in options.items()})
    # Accented wordings go first, so that `da'` is `dà` and not `da`.
    wordings = sorted(
        {*answers, *map(str.lower, spelt)},
        key=lambda wording: (-len(wording), wording.isascii(), wording),
    )
    if not wordings:
        return []
    patterns = [_tolerant(wording) for wording in wordings]
    either = "|".join(f"({pattern})" for pattern in patterns)
    anywhere = rf"(?<![\w^−-])(?<![0-9][.,:/])(?:{either})(?![\w^]|[.,:/][0-9])"
    mentions = []
    for match in re.finditer(anywhere, text, re.I):
        written = _spelling(match[0])
        fitting = {
            answers[wording]
            for wording, pattern in zip(wordings, patterns, strict=True)
            if wording in answers and re.fullmatch(pattern, match[0], re.I)
        }
        if exact := answers.get(written.lower()):  # `perché` is not `perchè` where both are offered
            mentions.append(Mention(exact, *match.span()))
        elif written in spelt:  # only a capital tells, and it may just open a sentence
            mentions.append(Mention(spelt[written], *match.span(), doubtful=True))
        elif len(fitting) == 1:
            mentions.append(Mention(fitting.pop(), *match.span()))
    return mentions


def _spelling(option: str) -> str:
    words = prose.plain(unicodedata.normalize("NFC", option)).split()
    return " ".join(words).rstrip(".;").strip('" ')


def _unshared(wordings: Mapping[str, Iterable[str]]) -> dict[str, str]:
    """Each wording that only one answer has, with that answer."""
    owners: dict[str, set[str]] = {}
    for answer, own in wordings.items():
        for wording in filter(None, own):
            owners.setdefault(wording, set()).add(answer)
    return {wording: answers.pop() for wording, answers in owners.items() if len(answers) == 1}


def _wordings(options: Mapping[str, str]) -> dict[str, str]:
    """Each way to word an option that fits no other option, with the answer that it means."""
    exact = {answer: _spelling(option).lower() for answer, option in options.items()}
    loose = _unshared({answer: _variants(wording) for answer, wording in exact.items()})
    loose = {wording: answer for wording, answer in loose.items() if wording not in exact.values()}
    return loose | _unshared({answer: [wording] for answer, wording in exact.items()})


def _variants(wording: str) -> list[str]:
    """Without its article or verb; a single word in any gender and number, as `uguali`."""
    if wording in ("sì", "si", "si'"):
        return ["sì", "si"]
    if leading := _LEADING_WORD.match(wording):
        return [wording[leading.end() :]]
    if word := _INFLECTED.fullmatch(wording):
        return [f"{word[1]}i", *(word[1] + word[2] + vowel for vowel in "aeo")]
    return []


def _tolerant(wording: str) -> str:
    """A pattern for `wording` with loose spacing, and final accents typed as apostrophes."""
    pieces = []
    for token, next_word in re.findall(r"(\w+|\S)(?=( \w)?)", wording):
        stem, last = token[:-1], token[-1]
        ending = f"(?:{last}|{_ACCENTS[last]})" if last in _ACCENTS else re.escape(last)
        gap = r"\s{1,6}+" if last.isalpha() and next_word else r"\s{0,6}+"
        pieces += [re.escape(stem) + ending, gap]
    return "".join(pieces[:-1])


_PLACES = {"prima": 0, "seconda": 1, "terza": 2, "quarta": 3, "quinta": 4, "ultima": -1}
_PLACES |= {"first": 0, "second": 1, "third": 2, "fourth": 3, "fifth": 4, "last": -1}
_PLACES |= {"primo": 0, "secondo": 1, "terzo": 2, "quarto": 3, "ultimo": -1}
_PLACES |= {"penultima": -2, "1": 0, "2": 1, "3": 2, "4": 3, "5": 4}
_ORDINAL = "|".join(filter(str.isalpha, _PLACES))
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


def by_position(text: str, options: Mapping[str, str]) -> list[Mention]:
    """`La seconda`, `l'ultima opzione`, `opzione 3`."""
    answers = list(options)
    # Among `prima persona` and `terza persona`, `la terza` is no place in the list.
    is_ambiguous = any(map(_HAS_ORDINAL.search, options.values()))
    mentions = []
    for match in _POSITION.finditer(text):
        place = _PLACES[(match["ordinal"] or match["number"]).lower()]
        if -len(answers) <= place < len(answers) and (match["noun"] or not is_ambiguous):
            mentions.append(Mention(answers[place], *match.span()))
    return mentions


_STEM = 5
_WORD = re.compile(r"[^\W_]+")
_COMMON = re.compile(
    r"(?:de|a|da|ne|su)(?:l|ll[oae]?|i|gli)|che|con|per|tra|fra|gli|un[oa]|non|più|sono|come|solo"
    r"|suo|sua|loro|quest\w|quell\w|essere|stat[oa]|anche|nessun\w|tutt\w|rispost\w|corrett\w|può"
)
_PASSAGE_END = re.compile(r"[.!?;](?=\s)|\n|(?=\b(?:ma|bensì|mentre|anche se|but|while)\b)", re.I)
_TURNS_AWAY = re.compile(r"\b(?:non|né|not|anziché|piuttosto che|a differenza|rispetto a)\b", re.I)


def coverage(text: str, options: Mapping[str, str]) -> dict[str, float]:
    """For each option, the share of the words that only it has which `text` asserts."""
    owners = _unshared({answer: _stems(option) for answer, option in options.items()})
    asserted: set[str] = set()
    for passage in _PASSAGE_END.split(text):
        if not prose.ABOUT_OTHERS.search(passage):
            asserted |= _stems(_affirmed(passage))
    own = Counter(owners.values())
    found = Counter(answer for stem, answer in owners.items() if stem in asserted)
    return {answer: found[answer] / max(own[answer], 1) for answer in options}


def _affirmed(passage: str) -> str:
    """The passage up to its first denial; `X e Y non sono ...` denies its subjects too."""
    denial = _TURNS_AWAY.search(passage)
    if not denial:
        return passage
    before = passage[: denial.start()]
    return before if denial[0] != "non" else before.rpartition(",")[0]


def _stems(text: str) -> set[str]:
    words = (word.lower() for word in _WORD.findall(text) if len(word) > 2)
    return {word[:_STEM].rstrip("aeio") for word in words if not _COMMON.fullmatch(word)}
