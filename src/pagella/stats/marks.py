"""A benchmark's own metrics: a mark for each answer, or counts that are summed over the task."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from pagella.stats.bootstrap import CountMetric
from pagella.stats.scores import Floats


@dataclass(frozen=True)
class Answer:
    golds: Sequence[str]
    reply: str = ""  # as it came, less any reasoning
    choices: Sequence[str] = ()
    chosen: str | None = None  # by likelihood, or as Pagella read the reply

    def is_chosen_rightly(self) -> bool:
        return self.chosen in self.golds


@dataclass(frozen=True)
class Counted:
    counts: Callable[[Answer], Sequence[float]]
    metric: CountMetric


@dataclass(frozen=True)
class Scorer:
    kind: Literal["choice", "text"]
    metrics: Mapping[str, Callable[[Answer], float] | Counted]
    note: str
    is_right: Callable[[Answer], bool] = Answer.is_chosen_rightly
    reads: Callable[[str], str | None] | None = None  # the answer that its script finds in a reply


def pooled(
    metric: CountMetric, counts: Floats, subsets: Sequence[int], width: int
) -> tuple[Floats, CountMetric]:
    """A row of counts for each item, and the score of their sums, from (items, prompts, counts).

    Each subset is scored alone and weighs as its size, and the prompts weigh the same.
    """
    prompts = counts.shape[1]

    def rows(counts: Floats, subsets: Sequence[int]) -> Floats:
        sized = np.concatenate([np.ones((*counts.shape[:2], 1)), counts], axis=-1)
        spread = np.einsum("is,ipc->ipsc", np.eye(width)[list(subsets)], sized)
        return np.asarray(spread.reshape(len(counts), -1))

    def score(sums: Floats) -> Floats:
        sums = sums.reshape(*sums.shape[:-1], prompts, width, -1)
        sizes = sums[..., 0]
        weighted = np.where(sizes > 0, sizes * metric.value(sums[..., 1:]), 0)
        return np.asarray((weighted.sum(axis=-1) / sizes.sum(axis=-1)).mean(axis=-1))

    def in_every_subset(examples: Floats) -> Floats:
        asked = np.repeat(examples[:, None], prompts, axis=1)
        return np.concatenate([rows(asked, [each] * len(asked)) for each in sorted({*subsets})])

    examples = np.stack([in_every_subset(each) for each in metric.examples])
    return rows(counts, subsets), CountMetric(score, examples, metric.least)
