"""Count sentences much as NLTK's Punkt does, without the trained data that it downloads."""

import re

ENGLISH_ABBREVIATIONS = frozenset(
    {"mr", "mrs", "ms", "dr", "prof", "jr", "sr", "st", "vs", "inc", "ltd", "co", "corp"}
)
ITALIAN_ABBREVIATIONS = ENGLISH_ABBREVIATIONS | {
    *("sig", "sigg", "sig.ra", "dott", "dott.ssa", "prof.ssa", "avv", "ing", "arch", "geom"),
    *("rag", "on", "sen", "mons", "gent", "gent.mo", "gent.ma", "egr", "spett", "spett.le"),
    *("art", "artt", "pag", "pagg", "pp", "cap", "vol", "fig", "tel", "es", "cfr", "ca", "nr"),
}

_CLOSING_MARKS = "\"'”’»)]}*"
_OPENING_MARKS = "\"'“‘«([{*"
_INITIALS = re.compile(r"(?:[^\W\d]\.)*[^\W\d]")  # J, a.C and U.S.A, before their last stop


def count_sentences(text: str, abbreviations: frozenset[str]) -> int:
    """Count the words that end in `.`, `!` or `?`, and an unfinished sentence at the end."""
    words = text.split()
    followers = [*words[1:], ""]
    pairs = zip(words, followers, strict=False)
    return sum(not after or _ends_sentence(word, after, abbreviations) for word, after in pairs)


def _ends_sentence(word: str, next_word: str, abbreviations: frozenset[str]) -> bool:
    word = word.rstrip(_CLOSING_MARKS)
    if not word.endswith("."):
        return word.endswith(("!", "?"))
    stem = word[:-1].lstrip(_OPENING_MARKS).rpartition("'")[2].lower()  # "dell'art." is "art"
    is_elided = "'" in word.lstrip(_OPENING_MARKS)
    if stem in abbreviations or (_INITIALS.fullmatch(stem) and stem != "è" and not is_elided):
        return False
    if stem.endswith(".") or stem.isdigit() or stem in ("ecc", "etc"):
        return not next_word[0].islower()
    return True
