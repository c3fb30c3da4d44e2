"""SQuAD-it's exact match and F1, as CALAMITA's task has them, and corrected."""

import re
import string
from collections.abc import Callable, Sequence

from pagella.stats.marks import Answer, Scorer
from pagella.stats.texts import overlap_f1, words

_ARTICLES = "il|lo|la|i|gli|le|un|uno|una|del|dello|della|dei|degli|delle"
_ARTICLE = re.compile(rf"\b(?:{_ARTICLES})\b")
_ALSO_ELIDED = {*_ARTICLES.split("|"), "l", "dell"}
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_SENTENCE_END = re.compile(r"\.\s|\n")

Pairs = Callable[[Answer], list[tuple[list[str], list[str]]]]  # the reply's words and each gold's


def _as_published(answer: Answer) -> list[tuple[list[str], list[str]]]:
    def split(text: str) -> list[str]:
        return _ARTICLE.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split()

    said = split(answer.reply.partition(".")[0])
    return [(said, split(gold)) for gold in answer.golds]


def _corrected(answer: Answer) -> list[tuple[list[str], list[str]]]:
    """A reply may have as many sentences as the gold, which `J. S. Bach` needs."""

    def split(text: str) -> list[str]:
        return [word for word in words(text) if word not in _ALSO_ELIDED]

    sentences = _SENTENCE_END.split(answer.reply.strip())
    return [
        (split(" ".join(sentences[: len(_SENTENCE_END.split(gold.strip()))])), split(gold))
        for gold in answer.golds
    ]


def _best(
    pairs: Pairs, likeness: Callable[[Sequence[str], Sequence[str]], float]
) -> Callable[[Answer], float]:
    return lambda answer: max(float(likeness(said, gold)) for said, gold in pairs(answer))


_EXACT = _best(_corrected, lambda said, gold: said == gold)
SCORER = Scorer(
    "text",
    {
        "squad_em": _best(_as_published, lambda said, gold: said == gold),
        "squad_f1": _best(_as_published, overlap_f1),
        "squad_em_corrected": _EXACT,
        "squad_f1_corrected": _best(_corrected, overlap_f1),
    },
    "squad_em and squad_f1 cut a reply at any full stop, as in 3.000, and join the words around an "
    "apostrophe. The corrected ones do neither.",
    lambda answer: bool(_EXACT(answer)),
)
