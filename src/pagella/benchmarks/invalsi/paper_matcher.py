"""The Invalsi paper's pattern matcher, faults included, for comparison with its Table 9 only.

It looks for the gold instead of reading the answer, so gold 5 matches `la risposta è 15`.
"""

import re

from pagella.core.task import EXAM_READERS, Task
from pagella.results.items import Answer, ItemScore
from pagella.scorers.base import Sample, Scorer
from pagella.stats.metric import ACCURACY
from pagella.task.golds import Form

_METRIC = ACCURACY.with_variant("paper_matcher", on_request=True)
_WINDOW = 35
_CUES = {
    "letter": ("risposta", "scelta"),
    "number": ("risposta", "risultato"),
}
_TRUTH = re.compile(r"(?:(?P<true>ver[oa]|\(V\))|fals[oa]|\(F\))\.")


class PaperMatcher(Scorer):
    metrics = (_METRIC,)

    def score(self, sample: Sample) -> ItemScore:
        correct = paper_matches(sample.reply, sample.question.gold, sample.question.form)
        answer = Answer(sample.earlier.prediction, correct)
        return ItemScore({_METRIC.name: float(correct)}, variants={_METRIC.variant: answer})

    @classmethod
    def suits(cls, task: Task) -> bool:
        return task.prepare in EXAM_READERS


def paper_matches(reply: str, gold: str, form: Form) -> bool:
    """Whether the authors' rule accepts `reply`. A true/false gold is `vero` or `falso`."""
    if form == "truth":
        first = _TRUTH.search(reply)
        return first is not None and gold == ("vero" if first["true"] else "falso")
    last = reply.rfind(gold)
    if not gold or last < 0:
        return False
    before = reply[max(0, last - _WINDOW + 1) : last]
    return any(cue in before for cue in _CUES.get(form, ("risposta",)))
