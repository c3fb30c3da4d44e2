"""Whether a reply is written in the language that was asked for."""

import re
from functools import cache, lru_cache
from typing import Any

# Fewer letters than this, about six words, say too little of their language.
MIN_LETTERS = 30
# How many times likelier another language must be. Close ones, such as Venetian, often tie.
MIN_ODDS = 10
# A long text is judged by this many pieces of this many characters, spread evenly over it.
_PIECES, _PIECE_LENGTH = 10, 60
_NO_LANGUAGE = "zxx"

# Each alternative ends at its next opening mark or at the text's end, which keeps the time linear.
_NOT_PROSE = re.compile(
    r"""
      ```.*?(?:```|\Z) | `[^`\n]*`                         # code
    | \$\$.*?(?:\$\$|\Z) | \\\[.*?(?:\\\]|\Z)              # displayed formulas
    | \$(?=\S)[^$\n]*(?<=\S)\$(?!\d) | \\\(.*?(?:\\\)|$)   # formulas in a line, but not prices
    | \\[a-zA-Z]+ | https?://\S+                           # LaTeX's commands, and links
    """,
    re.VERBOSE | re.DOTALL,
)
# Numbers, signs and the punctuation between them. Apostrophes belong to their words.
_NOT_WORDS = re.compile(r"[\s\d!-&(-/:-@\[-`{-~]+")


def is_wrong_language(text: str, language: str, min_letters: int = MIN_LETTERS) -> bool | None:
    """Say whether a text is clearly in another language than this ISO 639-1 code.

    Code and formulas are left out first. Return None where what is left is too short or in no
    language, and where the detector does not know the code.
    """
    prose = _prose(text)
    if sum(map(str.isalpha, prose)) < min_letters or not is_known_language(language):
        return None
    probabilities = _probabilities(_excerpts(prose))
    likeliest = next(iter(probabilities))
    if likeliest == _NO_LANGUAGE:
        return None
    return bool(probabilities[likeliest] > MIN_ODDS * probabilities[language])


def is_known_language(language: str) -> bool:
    return language in ("it", "en") or language in _detector().nb_classes


def _prose(text: str) -> str:
    """Keep a text's words, in lower case: detectors take capitals for another language."""
    return _NOT_WORDS.sub(" ", _NOT_PROSE.sub(" ", text)).strip().lower()


def _excerpts(prose: str) -> str:
    step = max(len(prose) // _PIECES, _PIECE_LENGTH)
    pieces = (prose[start : start + _PIECE_LENGTH] for start in range(0, len(prose), step))
    return "".join(pieces)


@lru_cache(maxsize=16)  # one reply may be asked about several times
def _probabilities(prose: str) -> dict[str, float]:
    """Return each language's probability, the highest first."""
    return dict(_detector().rank(prose))


@cache
def _detector() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
