"""A score with each item's part in it, by which runs are compared on the items they share."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from pagella.stats.bootstrap import CountMetric
from pagella.stats.intervals import proportion
from pagella.stats.scores import Estimate, Floats, Outcome, Slice

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Doubt:
    """What people could still change in a score of right and wrong."""

    graded: float  # the share of the doubtful replies that they have graded
    bounds: Floats  # each item's mark if the others were all wrong, and if all were right
    is_reviewed: bool  # any reply has a grade


@dataclass(frozen=True)
class Tally:
    metric: str
    keys: Sequence[str]  # as in Outcome
    groups: Sequence[Hashable]
    counts: Floats  # a row for each item
    summed: CountMetric | None = None  # without one, the score is the mean of the only column
    slice: Slice = field(default_factory=dict)
    doubt: Doubt | None = None
    on_request: bool = False  # runs are compared on it only with --metric

    @classmethod
    def of_mean(cls, metric: str, outcomes: Sequence[Outcome], marks: Sequence[float]) -> "Tally":
        keys, groups = [each.key for each in outcomes], [each.group for each in outcomes]
        return cls(metric, keys, groups, np.array(marks, dtype=float).reshape(-1, 1))

    def score(self, sums: Floats) -> Floats:
        """Of as many items as it has, from sums of shape (..., columns)."""
        if self.summed:
            return np.asarray(np.nan_to_num(self.summed.value(sums)))
        return sums[..., 0] / len(self.keys)

    def estimate(self, seed: int = 0) -> Estimate:
        if self.summed:
            return self.summed.estimate(self.counts, self.groups, seed)
        return proportion(self.counts[:, 0], self.groups)

    def on(self, positions: Sequence[int]) -> "Tally":
        if positions == range(len(self.keys)):
            return self
        rows = list(positions)
        return replace(
            self,
            keys=[self.keys[row] for row in rows],
            groups=[self.groups[row] for row in rows],
            counts=self.counts[rows],
            doubt=self.doubt and replace(self.doubt, bounds=self.doubt.bounds[rows]),
        )


def aligned(tallies: Sequence[Tally]) -> list[Tally]:
    """On the items that all have, with one meaning for each column. Empty if there is no such."""
    positions = shared_positions(*(tally.keys for tally in tallies))
    if not positions[0]:
        return []
    parts = [tally.on(rows) for tally, rows in zip(tallies, positions, strict=True)]
    if not all(part.summed for part in parts):
        parts = list(map(_as_a_mean, parts))
    elif not all(_counts_alike(parts[0], other) for other in parts[1:]):
        return []
    groups = min((part.groups for part in parts), key=lambda each: len(set(each)))
    return [replace(part, groups=groups) for part in parts]  # if only some had --group


def least_favourable(pairs: Sequence[tuple[Tally, Tally]]) -> list[tuple[Tally, Tally]] | None:
    """Each leader's tally and its rival's, if the ungraded doubtful replies all went to the rival.

    None where both were graded alike on every task, so that the reader errs alike for both.
    """

    def at_bound(tally: Tally, side: int) -> Tally:
        return replace(tally, counts=tally.doubt.bounds[:, [side]]) if tally.doubt else tally

    if not any(_graded_unequally(*pair) for pair in pairs):
        return None
    return [
        (at_bound(a, 0), at_bound(b, 1)) if _graded_unequally(a, b) else (a, b) for a, b in pairs
    ]


def shared_positions(*several: Iterable[Key]) -> list[Sequence[int]]:
    """Where the keys that all hold are in each. A key's second copy pairs with its second."""
    lists = list(map(list, several))
    if all(keys == lists[0] for keys in lists):
        return [range(len(lists[0]))] * len(lists)
    places = list(map(_positions, lists))
    shared = [copy for copy in places[0] if all(copy in each for each in places)]
    return [[each[copy] for copy in shared] for each in places]


def _positions(keys: Iterable[Key]) -> dict[tuple[Key, int], int]:
    seen: Counter[Key] = Counter()
    positions = {}
    for position, key in enumerate(keys):
        seen[key] += 1
        positions[key, seen[key]] = position
    return positions


def _as_a_mean(tally: Tally) -> Tally:
    """Where a score is a plain mean in one run and a weighted one in another, all are plain."""
    if not tally.summed:
        return tally
    return replace(tally, counts=tally.score(tally.counts)[:, None], summed=None)


def _counts_alike(a: Tally, b: Tally) -> bool:
    """An item always counts towards its own class or property, so that column must be the same."""
    return a.counts.shape == b.counts.shape and bool((a.counts * b.counts).any(axis=1).all())


def _graded_unequally(a: Tally, b: Tally) -> bool:
    doubts = [tally.doubt for tally in (a, b) if tally.doubt]
    shares = {tally.doubt.graded if tally.doubt else 1.0 for tally in (a, b)}
    return len(shares) > 1 and any(doubt.is_reviewed for doubt in doubts)
