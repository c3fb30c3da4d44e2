"""How alike a reply and a gold text are, from 0 to 1."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from types import SimpleNamespace
from typing import Any

from pagella.data.text import normalise

# A number keeps its sign and separators, so that 3,5 is not half right for 5,3.
_WORD = re.compile(r"(?<!\w)-?\d+(?:[.,/]\d+)*(?!\w)|\w+")


def words(text: str) -> list[str]:
    return _WORD.findall(normalise(text).casefold())


def exact_match(reply: str, gold: str) -> float:
    return float((words(reply) or reply.strip()) == (words(gold) or gold.strip()))


def token_f1(reply: str, gold: str) -> float:
    return overlap_f1(words(reply), words(gold)) if words(gold) else exact_match(reply, gold)


def overlap_f1(found: Sequence[str], wanted: Sequence[str]) -> float:
    shared = (Counter(found) & Counter(wanted)).total()
    return 2 * shared / (len(found) + len(wanted)) if shared else 0.0


def rouge1(reply: str, gold: str) -> float:
    """As published: rouge-score's, which reads only a to z and digits."""
    return float(_rouge(None).score(gold, reply)["rouge1"].fmeasure)


def rouge1_corrected(reply: str, gold: str) -> float:
    return float(_rouge(words).score(gold, reply)["rouge1"].fmeasure)


@cache
def _rouge(tokenize: Callable[[str], list[str]] | None) -> Any:
    from rouge_score.rouge_scorer import RougeScorer
    from rouge_score.tokenizers import DefaultTokenizer

    # Left to choose a tokenizer, it would set up the program's logging to say so.
    own = SimpleNamespace(tokenize=tokenize) if tokenize else DefaultTokenizer()
    return RougeScorer(["rouge1"], tokenizer=own)


TEXT_METRICS: dict[str, Callable[[str, str], float]] = {
    "exact_match": exact_match,
    "token_f1": token_f1,
    "rouge1": rouge1,
    "rouge1_corrected": rouge1_corrected,
}
ROUGE_NOTE = (
    "rouge1 is the usual one, which drops accented letters and splits words at them. "
    "rouge1_corrected keeps them."
)
