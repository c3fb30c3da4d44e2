"""How many words a reply shares with a gold text: exact match, token F1 and ROUGE-1."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from types import SimpleNamespace
from typing import Any

from pagella.core.options import Options
from pagella.core.task import Task
from pagella.data.text import normalise
from pagella.results.items import ItemScore
from pagella.scorers.base import Sample, Scorer
from pagella.stats.metric import CORRECTED, Metric

# A number keeps its sign and separators, so that 3,5 is not half right for 5,3.
_WORD = re.compile(r"(?<!\w)-?\d+(?:[.,/]\d+)*(?!\w)|\w+")
# Signs that change a meaning, as in x < 3, 5%, A- and C#. Other punctuation does not.
_TOKEN = re.compile(rf"{_WORD.pattern}|[<>=≠≤≥≈+±×÷^√%‰€£¥]|(?<=\w)[-#](?![\w-])")
_MINUS = re.compile(r"−|(?<!\w)–(?=\d)")


def words(text: str, pattern: re.Pattern[str] = _WORD) -> list[str]:
    return pattern.findall(_MINUS.sub("-", normalise(text)).casefold())


def exact_match(reply: str, gold: str) -> float:
    return float((words(reply, _TOKEN) or reply.strip()) == (words(gold, _TOKEN) or gold.strip()))


def token_f1(reply: str, gold: str) -> float:
    tokens = words(gold, _TOKEN)
    return overlap_f1(words(reply, _TOKEN), tokens) if tokens else exact_match(reply, gold)


def overlap_f1(reply: Sequence[str], gold: Sequence[str]) -> float:
    shared = (Counter(reply) & Counter(gold)).total()
    return 2 * shared / (len(reply) + len(gold)) if shared else 0.0


def rouge1(reply: str, gold: str) -> float:
    """Score as published, by rouge-score, which reads only a to z and digits."""
    return float(_rouge(None).score(gold, reply)["rouge1"].fmeasure)


def rouge1_corrected(reply: str, gold: str) -> float:
    return float(_rouge(words).score(gold, reply)["rouge1"].fmeasure)


@cache
def _rouge(tokenize: Callable[[str], list[str]] | None) -> Any:
    from rouge_score.rouge_scorer import RougeScorer
    from rouge_score.tokenizers import DefaultTokenizer

    # Left to choose a tokenizer, it would set up the program's logging to say so.
    tokenizer = SimpleNamespace(tokenize=tokenize) if tokenize else DefaultTokenizer()
    return RougeScorer(["rouge1"], tokenizer=tokenizer)


EXACT_MATCH = Metric("exact_match", is_binary=True)
_FUNCTIONS = {
    EXACT_MATCH: exact_match,
    Metric("token_f1"): token_f1,
    Metric("rouge1"): rouge1,
    Metric("rouge1").with_variant(CORRECTED): rouge1_corrected,
}


class OverlapScorer(Scorer):
    metrics = tuple(_FUNCTIONS)

    def __init__(self, task: Task, options: Options) -> None:
        super().__init__(task, options)
        wanted = {EXACT_MATCH.name, *task.metrics}
        self.functions = {m.name: score for m, score in _FUNCTIONS.items() if m.name in wanted}
        if "rouge1" in wanted:
            self.note = (
                "rouge1 is the usual one, which drops accented letters and splits words at them. "
                "rouge1_corrected keeps them."
            )

    def score(self, sample: Sample) -> ItemScore:
        reply = sample.reply.strip()
        marks = {
            name: max(function(reply, gold) for gold in sample.golds)
            for name, function in self.functions.items()
        }
        return ItemScore(marks, correct=marks[EXACT_MATCH.name] == 1)
