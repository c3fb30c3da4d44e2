"""Accuracy on the admission tests, with lm-eval's fault and without it."""

from pagella.results.items import ItemScore
from pagella.scorers.base import Sample, Scorer
from pagella.stats.metric import ACCURACY, CORRECTED


class AdmissionScorer(Scorer):
    kind = "choice"
    metrics = (ACCURACY, ACCURACY.with_variant(CORRECTED))
    needs_reply = False
    note = (
        "accuracy, like lm-eval, takes a right answer made of digits for an option's index where "
        "the options' texts are scored. accuracy_corrected does not, and nor do the items' marks."
    )

    def score(self, sample: Sample) -> ItemScore:
        [gold], chosen = sample.golds, sample.earlier.prediction
        as_published = correct = chosen == gold
        if gold.isdecimal():
            choices = sample.question.choices
            as_published = len(gold) < 3 and chosen in choices[int(gold) : int(gold) + 1]
        return ItemScore({"accuracy": float(as_published), "accuracy_corrected": float(correct)})
