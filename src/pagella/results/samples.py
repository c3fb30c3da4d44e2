"""What several samples of each reply add to their mean: the majority's accuracy, and pass@k."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import comb
from statistics import fmean

import numpy as np

from pagella import italian
from pagella.italian.numbers import find_numbers
from pagella.results.items import ScoredItem
from pagella.results.result import Result
from pagella.results.tallies import ByItem, tally_of_marks
from pagella.stats.metric import ACCURACY, Metric
from pagella.stats.scores import Score
from pagella.stats.tally import Tally

_PASS_AT_K = Metric("pass_at_k")
_LONGEST_PHRASE = 2  # words. A longer answer is taken for a sentence
_CONTENT_WORD = re.compile(r"\w{4,}|\d+")  # and no article or preposition


def with_samples(result: Result, by_item: ByItem, samples: int, has_answers: bool) -> Result:
    """`by_item` has each item's scores prompt by prompt, with `samples` for each prompt."""
    notes = [f"Each item counts once, with all its {samples:,} samples."]
    tallies = []
    if has_answers or result.headline.metric.is_binary:
        tallies = list(_tallies(by_item, samples, has_answers))
        notes.append("pass_at_k is the chance that at least one of k samples is right.")
    scores = [Score(tally.metric, tally.estimate(), tally.slice) for tally in tallies]
    return replace(
        result,
        scores=[*result.scores, *scores],
        tallies=[*result.tallies, *tallies],
        notes=[*result.notes, *notes],
    )


def _tallies(by_item: ByItem, samples: int, has_answers: bool) -> Iterator[Tally]:
    by_prompt = [
        [items[n : n + samples] for n in range(0, len(items), samples)] for items in by_item
    ]
    if has_answers:
        # A majority of four is no match for one of sixteen, so such runs are not compared by it.
        metric = ACCURACY.with_variant("majority", is_binary=False, checksum=f"{samples} samples")
        marks = [fmean(map(majority_mark, prompts)) for prompts in by_prompt]
        yield tally_of_marks(metric, by_item, np.array(marks))
    right = [
        [sum(i.correct_after_review for i in items) for items in prompts] for prompts in by_prompt
    ]
    for k in sorted({*(2**power for power in range(samples.bit_length())), samples}):
        marks = [fmean(pass_at_k(samples, count, k) for count in counts) for counts in right]
        yield replace(tally_of_marks(_PASS_AT_K, by_item, np.array(marks)), slice={"k": k})


def pass_at_k(samples: int, right: int, k: int) -> float:
    """Return the chance that k of the samples, drawn without replacement, hold a right one."""
    return 1 - comb(samples - right, k) / comb(samples, k)


def majority_mark(items: Sequence[ScoredItem]) -> float:
    """Mark the commonest answer. Answers that tie share the mark, as a lot would on average."""
    if not (right := [item.prediction or "" for item in items if item.correct_after_review]):
        return 0.0
    wrong = [i.prediction for i in items if i.prediction is not None and not i.correct_after_review]
    rivals = list(Counter(_votes(wrong, [items[0].prompt, *right])).values())
    if len(right) < max(rivals, default=0):
        return 0.0
    return 1 / (1 + rivals.count(len(right)))


def _votes(answers: Sequence[str], known: Sequence[str]) -> Iterator[object]:
    """A whole sentence votes for its commonest word among the answers, of those not `known`."""
    sentences = {answer for answer in answers if len(answer.split()) > _LONGEST_PHRASE}
    known_words = _words(" ".join(known)) if sentences else set()
    counts = Counter(word for answer in answers for word in _words(answer) - known_words)
    for answer in answers:
        words = sorted(counts.keys() & _words(answer)) if answer in sentences else []
        yield max(words, key=counts.__getitem__, default=canonical_answer(answer))


def _words(text: str) -> set[str]:
    return set(_CONTENT_WORD.findall(text.casefold()))


def canonical_answer(answer: str) -> object:
    """Spell an answer so that `1/2` and `0,5` are one vote, and so are `Roma` and `roma.`."""
    if number := italian.plain_number(answer):
        return find_numbers(number)[0].value
    return " ".join(answer.casefold().strip(" .!").split())
