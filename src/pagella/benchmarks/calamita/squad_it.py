"""SQuAD-it's exact match and F1, as CALAMITA's task has them, and corrected."""

import re
import string

from pagella.results.items import ItemScore
from pagella.scorers.base import Sample, Scorer
from pagella.scorers.overlap import overlap_f1, words
from pagella.stats.metric import CORRECTED, Metric

_ARTICLES = "il|lo|la|i|gli|le|un|uno|una|del|dello|della|dei|degli|delle"
_ARTICLE = re.compile(rf"\b(?:{_ARTICLES})\b")
_ALSO_ELIDED = {*_ARTICLES.split("|"), "l", "dell"}
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_SENTENCE_END = re.compile(r"\.\s|\n")
_OFFICIAL = Metric("squad_em", is_binary=True), Metric("squad_f1")


class SquadScorer(Scorer):
    metrics = (*_OFFICIAL, *(metric.with_variant(CORRECTED) for metric in _OFFICIAL))
    note = (
        "squad_em and squad_f1 cut a reply at any full stop, as in 3.000, and join the words "
        "around an apostrophe. The corrected ones do neither."
    )

    def score(self, sample: Sample) -> ItemScore:
        marks = {}
        for ending, split in ("", _words_as_published), ("_corrected", _words_corrected):
            pairs = [split(sample.reply, gold) for gold in sample.golds]
            marks[f"squad_em{ending}"] = float(any(reply == gold for reply, gold in pairs))
            marks[f"squad_f1{ending}"] = max(overlap_f1(reply, gold) for reply, gold in pairs)
        return ItemScore(marks, correct=marks["squad_em_corrected"] == 1)


def _words_as_published(reply: str, gold: str) -> tuple[list[str], list[str]]:
    def split(text: str) -> list[str]:
        return _ARTICLE.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split()

    return split(reply.partition(".")[0]), split(gold)


def _words_corrected(reply: str, gold: str) -> tuple[list[str], list[str]]:
    """Keep as many of the reply's sentences as the gold has, which `J. S. Bach` needs."""

    def split(text: str) -> list[str]:
        return [word for word in words(text) if word not in _ALSO_ELIDED]

    sentences = _SENTENCE_END.split(reply.strip())[: len(_SENTENCE_END.split(gold.strip()))]
    return split(" ".join(sentences)), split(gold)
