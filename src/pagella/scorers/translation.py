"""sacreBLEU's chrF, chrF++ and BLEU, from 0 to 100.

sacreBLEU counts each segment's n-grams. The scores of their sums are worked out here, for
thousands of resamples at once, and a test holds them to sacreBLEU's.
"""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any
from unicodedata import normalize

import numpy as np

from pagella.results.items import ItemScore
from pagella.scorers.base import Sample, Scorer
from pagella.stats.metric import Floats, Metric

_RECALL_WEIGHT = 2  # chrF's beta
_CHARACTER_COUNTS = 18  # three for each of six orders; chrF++ adds those of words after them


def chrf(sums: Floats) -> Floats:
    """Score the n-grams of the reply, of the reference and of both, counted for each order."""
    reply, reference, shared = np.moveaxis(sums.reshape(*sums.shape[:-1], -1, 3), -1, 0)
    counted = (reply > 0) & (reference > 0)
    orders = np.maximum(counted.sum(axis=-1), 1)
    precision = (shared / np.where(counted, reply, np.inf)).sum(axis=-1) / orders
    recall = (shared / np.where(counted, reference, np.inf)).sum(axis=-1) / orders
    weighted = _RECALL_WEIGHT**2 * precision + recall
    score = (1 + _RECALL_WEIGHT**2) * precision * recall / np.where(weighted > 0, weighted, 1)
    return np.asarray(100 * score)


def bleu(sums: Floats) -> Floats:
    """Score the lengths of reply and reference, and the shared and all n-grams of four orders."""
    length, reference, shared, total = sums[..., 0], sums[..., 1], sums[..., 2:6], sums[..., 6:]
    # An order without a match counts half of one, the next such order a quarter, and so on.
    smoothed = np.where(shared > 0, shared, 0.5 ** (shared == 0).cumsum(axis=-1))
    precision = (smoothed / np.where(total > 0, total, np.inf)).prod(axis=-1) ** (1 / 4)
    brevity = np.exp(np.minimum(0, 1 - reference / np.where(length > 0, length, 1)))
    return np.asarray(100 * brevity * precision * shared.any(axis=-1))


@cache
def _sacrebleu() -> dict[str, Any]:
    from sacrebleu.metrics.bleu import BLEU
    from sacrebleu.metrics.chrf import CHRF
    from sacrebleu.metrics.ter import TER

    # Without `force`, BLEU logs a warning where many replies end in " .".
    return {"chrf": CHRF(), "chrf++": CHRF(word_order=2), "bleu": BLEU(force=True), "ter": TER()}


def segment_counts(name: str, reply: str, references: Sequence[str]) -> list[float]:
    # This is the call on which sacreBLEU's own significance tests are built.
    streams = [[reference] for reference in references]
    return list(_sacrebleu()[name]._extract_corpus_statistics([reply], streams)[0])


class TranslationScorer(Scorer):
    metrics = (
        Metric("chrf", high=100, from_counts=chrf),
        Metric("chrf++", high=100, from_counts=chrf),
        Metric("bleu", high=100, from_counts=bleu),
    )
    note = (
        "chrf and bleu are sacreBLEU's figures for the whole set, with its default settings. They "
        "tell ' from ’ and è from e', so a system's typography moves them by a point or more."
    )

    def score(self, sample: Sample) -> ItemScore:
        # An accent that is stored apart from its letter, as macOS may, is the same character.
        reply = normalize("NFC", self.translation(sample))
        references = [normalize("NFC", gold) for gold in sample.golds]
        count = partial(segment_counts, reply=reply, references=references)
        marks = {name: count(name) for name in self.task.metrics if name in ("chrf++", "bleu")}
        # Of several references, the two forms of chrF may each take another as the nearest.
        is_counted = "chrf++" in marks and len(references) == 1
        marks["chrf"] = marks["chrf++"][:_CHARACTER_COUNTS] if is_counted else count("chrf")
        details = {"sentence_chrf": float(chrf(np.array(marks["chrf"], float)))}
        return ItemScore(marks, prediction=reply, details=details)

    def translation(self, sample: Sample) -> str:
        return sample.reply.strip()
