"""Accuracy on multiple choice: by the likeliest choice, or by the one that a reply names."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from math import exp, inf, log
from statistics import fmean
from typing import Literal

from pagella.core.digests import draw
from pagella.core.requests import Generated, Scored
from pagella.results.items import Answer, ItemScore, Mark
from pagella.results.tallies import slices_with_whole
from pagella.scorers.answer import AnswerScorer
from pagella.scorers.base import Sample
from pagella.stats.metric import (
    ACCURACY,
    ACCURACY_NORM,
    GOLD_BITS_PER_BYTE,
    GOLD_PROBABILITY,
    Metric,
)
from pagella.stats.scores import Reference
from pagella.task.items import Question

_GUESSABLE = ("letter", "truth")  # forms whose answers mean the same in every question


class ChoiceScorer(AnswerScorer):
    kind = "choice"
    metrics: Sequence[Metric] = (ACCURACY, ACCURACY_NORM)
    needs_reply = False

    def score(self, sample: Sample) -> ItemScore:
        question, output = sample.question, sample.output
        if isinstance(output, Generated):
            return super().score(sample)
        logprobs = dict(zip(question.choices, output.logprobs, strict=True))
        right = question.accepted if question.form == "letter" else (question.gold,)

        def answer(values: Mapping[str, float]) -> Answer:
            if output.undecided or output.blocked:
                return Answer(None, False)
            choice = likeliest(values, self.task.ties, self.options.seed, question.key)
            return Answer(choice, choice in right and not question.shadowed)

        plain = answer(logprobs)
        per_character = answer({choice: value / len(choice) for choice, value in logprobs.items()})
        probability = 0.0 if plain.prediction is None else gold_probability(question.gold, logprobs)
        marks: dict[str, Mark] = {
            ACCURACY.name: float(bool(plain.correct)),
            ACCURACY_NORM.name: float(bool(per_character.correct)),
            GOLD_PROBABILITY.name: probability,
        }
        if self.options.method == "likelihood" and question.gold in logprobs:
            position = question.choices.index(question.gold)
            marks |= gold_bits(output, {position: question.continuations[position]})
        variants = {ACCURACY_NORM.variant: per_character}
        return ItemScore(
            marks, plain.correct, plain.prediction, variants=variants, logprobs=logprobs
        )

    def baselines(self, questions: Sequence[Question]) -> Iterator[Reference]:
        metric = next((name for name in self.task.metrics if name.startswith("accuracy")), None)
        if not metric:
            return
        counts = [len(q.shown_choices if self.options.is_written else q.choices) for q in questions]
        chances = [count and 1 / count for count in counts]
        for slice_, positions in slices_with_whole([q.item.slice for q in questions]):
            chance = fmean(chances[position] for position in positions)
            yield Reference("chance", "baseline", metric, chance, slice_)
        # Guess the commonest letter and the commonest of vero and falso, and at random elsewhere.
        golds = [Counter(q.gold for q in questions if q.form == form) for form in _GUESSABLE]
        right: float = sum(max(counter.values(), default=0) for counter in golds)
        pairs = zip(questions, chances, strict=True)
        right += sum(chance for question, chance in pairs if question.form not in _GUESSABLE)
        if questions[0].item.form or any(golds):
            yield Reference("majority", "baseline", metric, right / len(questions))


def likeliest(
    values: Mapping[str, float], ties: Literal["drawn", "first"], seed: int, key: str
) -> str:
    """Pick the highest value. A tie is best drawn by lot, since the first is often the gold."""
    highest = max(values.values())
    tied = [choice for choice, value in values.items() if value == highest]
    if len(tied) == 1 or ties == "first":
        return tied[0]
    return sorted(tied)[draw(seed, "tie", key) % len(tied)]


def gold_bits(output: Scored, golds: Mapping[int, str]) -> dict[str, Mark]:
    """Count the bits and bytes of the right continuations, which go by their positions.

    White space that ends the prompt was scored with them. Unknown tokens would flatter the model.
    """
    if output.unspelt or output.blocked:
        return {}
    space = output.prompt[len(output.prompt.rstrip()) :]
    bits = -sum(map(output.logprobs.__getitem__, golds)) / log(2)
    size = len(space.join(["", *golds.values()]).encode())
    return {GOLD_BITS_PER_BYTE.name: (bits, size)}


def gold_probability(gold: str, logprobs: Mapping[str, float]) -> float:
    """Return the gold's share of the probability of all the choices."""
    top = max(logprobs.values())
    return exp(logprobs.get(gold, -inf) - top) / sum(exp(x - top) for x in logprobs.values())
