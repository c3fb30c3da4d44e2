"""Lexical substitution: the share of the annotators' votes that a reply's first ten words win."""

from collections.abc import Sequence

import numpy as np

from pagella.benchmarks.evalita_llm.pairs import NO_SYNONYM, PairScorer, gold_pairs
from pagella.data.text import normalise
from pagella.results.items import ItemScore
from pagella.scorers.base import Sample
from pagella.stats.metric import CORRECTED, Floats, Metric

_MOST_SUBSTITUTES = 10


def _harmonic_mean(sums: Floats) -> Floats:
    """Combine the credit for each item that was answered with that for each that has a gold."""
    return np.asarray(2 * sums[..., 0] / np.maximum(sums[..., 1:], 1).sum(axis=-1))


_F1 = Metric("f1", from_counts=_harmonic_mean, examples=np.array([[[1.0, 1, 1]], [[0, 1, 1]]]))


class SubstituteScorer(PairScorer):
    metrics = (_F1, _F1.with_variant(CORRECTED))
    note = (
        "f1 is lm-eval's, which credits a word each time it is repeated, and takes the spaces out "
        "of the last one. f1_corrected does neither. An item is right if it earns any credit."
    )

    def score(self, sample: Sample) -> ItemScore:
        corrected = _credit(sample, _distinct_words(sample.reply))
        marks = {"f1": _credit(sample, _lm_eval_words(sample.reply)), "f1_corrected": corrected}
        return ItemScore(marks, correct=corrected[0] > 0)


def _credit(sample: Sample, words: Sequence[str]) -> list[float]:
    """Return the share of the votes that was won, and whether reply and gold have any word."""
    votes = [(word, int(n)) for word, _, n in (gold.rpartition("$") for gold in gold_pairs(sample))]
    by_word, total = dict(reversed(votes)), sum(n for _, n in votes)
    won = sum(by_word.get(word, 0) for word in words)
    return [won / (total or 1), float(bool(words)), float(bool(votes))]


def _lm_eval_words(reply: str) -> list[str]:
    pieces = reply.partition("\n")[0].split(",")
    bare = (text[1:-1] if text.startswith('"') and text.endswith('"') else text for text in pieces)
    words = [text.strip().replace('"', "") for text in bare if text][:_MOST_SUBSTITUTES]
    return [*words[:-1], *("".join(filter(str.isalpha, last)) for last in words[-1:])]


def _distinct_words(reply: str) -> list[str]:
    pieces = normalise(reply).strip().partition("\n")[0].split(",")
    words = dict.fromkeys(text.strip(' \t".;') for text in pieces if NO_SYNONYM not in text)
    return list(filter(None, words))[:_MOST_SUBSTITUTES]
