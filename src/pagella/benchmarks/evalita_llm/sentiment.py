"""SENTIPOLC's F1, from a choice among positive, negative, neutral and mixed."""

from collections.abc import Iterator, Sequence

import numpy as np

from pagella.core.task import Task
from pagella.results.items import ItemScore
from pagella.scorers.base import Problem, Sample, Scorer
from pagella.stats.classes import f1, flat_counts, flat_examples
from pagella.stats.metric import Floats, Metric
from pagella.stats.scores import Reference
from pagella.task.items import Question

# The flags opos and oneg of each choice, in the order of the choices.
SENTIMENTS = ((1, 0), (0, 1), (0, 0), (1, 1))


def _flag_counts(question: Question, chosen: str | None) -> list[float]:
    flags = dict(zip(question.choices, SENTIMENTS, strict=False))
    pairs = zip(flags[question.accepted[0]], flags.get(chosen or "", (None, None)), strict=True)
    return [count for pair in pairs for count in flat_counts([pair], 2)]


def _mean_over_flags(sums: Floats) -> Floats:
    """Average the F1s of both values of both flags. A value that never occurs has an F1 of 0."""
    f1s = f1(sums.reshape(*sums.shape[:-1], 2, 3, 2))
    return np.asarray(np.nan_to_num(f1s).mean(axis=(-2, -1)))


class SentimentScorer(Scorer):
    kind = "choice"
    metrics = (Metric("f1", from_counts=_mean_over_flags, examples=np.tile(flat_examples(2), 2)),)
    needs_reply = False
    note = "f1 is SENTIPOLC's: the mean of the macro-F1s for being positive and for being negative."

    def score(self, sample: Sample) -> ItemScore:
        return ItemScore({"f1": _flag_counts(sample.question, sample.earlier.prediction)})

    def baselines(self, questions: Sequence[Question]) -> Iterator[Reference]:
        if "f1" in self.task.metrics:
            counts = np.array(
                [[_flag_counts(q, choice) for choice in q.choices] for q in questions]
            )
            expected = counts.mean(axis=1).sum(axis=0)
            yield Reference("chance", "baseline", "f1", float(_mean_over_flags(expected)))

    @classmethod
    def problems(cls, task: Task) -> Iterator[Problem]:
        if any(len(prompt.choices) != len(SENTIMENTS) for prompt in task.prompts):
            yield "scorer", "it needs four choices: positive, negative, neutral and mixed"
