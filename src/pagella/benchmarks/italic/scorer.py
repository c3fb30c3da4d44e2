"""How ITALIC's script reads a reply. Its faults are kept, since the published figures have them."""

import re

from pagella.results.items import ItemScore
from pagella.scorers.base import Sample, Scorer
from pagella.stats.metric import ACCURACY, CORRECTED

_NEXT_OPTION = re.compile(r"\n[A-Z]\)")
_FALLBACKS = ("quindi, la risposta è", "risposta", "soluzione|opzione|scelta|alternativa")
_NOTE = (
    "accuracy is by the authors' script, which takes the first capital letter {}, even the L of "
    "'La B'. accuracy_corrected is by Pagella's reading, as are the items' marks."
)


def first_capital(reply: str) -> str | None:
    match = re.search("[A-Z]", reply)
    return match[0] if match else None


def capital_after_the_cue(reply: str) -> str | None:
    if letter := _capital_after(re.search("Risposta:", reply)):
        return letter
    if "nessuna delle opzioni" in reply.lower():
        return None
    cues = (re.search(cue, reply, re.IGNORECASE) for cue in _FALLBACKS)
    return next(filter(None, map(_capital_after, cues)), None)


def _capital_after(cue: re.Match[str] | None) -> str | None:
    rest = cue.string[cue.end() :].lstrip() if cue else ""
    return first_capital(_NEXT_OPTION.split(rest, maxsplit=1)[0])


class ShortReplyScorer(Scorer):
    kind = "choice"
    metrics = (ACCURACY, ACCURACY.with_variant(CORRECTED))
    note = _NOTE.format("of a reply")
    read = staticmethod(first_capital)

    def score(self, sample: Sample) -> ItemScore:
        letter = self.read(sample.reply)
        marks = {
            "accuracy": float(letter in sample.golds),
            "accuracy_corrected": float(sample.earlier.prediction in sample.golds),
        }
        return ItemScore(marks, details={"prediction_script": letter})


class ChainOfThoughtScorer(ShortReplyScorer):
    note = _NOTE.format("after the first 'Risposta:'")
    read = staticmethod(capital_after_the_cue)
