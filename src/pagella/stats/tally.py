"""A score with each item's part in it, by which runs are compared on the items they share."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, TypeVar

import numpy as np

from pagella.stats.bootstrap import estimate_from_counts
from pagella.stats.intervals import mean_of_marks
from pagella.stats.metric import Floats, Metric
from pagella.stats.scores import Estimate, Slice

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Doubt:
    """What people could still change in a score of right and wrong."""

    graded: float  # the share of the doubtful replies that they have graded
    bounds: Floats  # each item's mark if the others were all wrong, and if all were right
    is_reviewed: bool  # any reply has a grade


class Basis(Protocol):
    """What a tally was counted from, where its columns depend on the run's own marks."""

    def recount(self, tallies: Sequence["Tally"]) -> list["Tally"]:
        """Give tallies of the same items the same columns. Returns none if that cannot be done."""


@dataclass(frozen=True)
class Tally:
    metric: Metric
    keys: Sequence[str]  # of the items
    groups: Sequence[Hashable]
    counts: Floats  # a row for each item, which for a mean holds only its mark
    slice: Slice = field(default_factory=dict)
    doubt: Doubt | None = None
    basis: Basis | None = None

    @property
    def name(self) -> str:
        return self.metric.name

    def score(self, sums: Floats) -> Floats:
        """Score sums of shape (..., columns), each over as many items as this tally has."""
        if self.metric.from_counts:
            return np.asarray(np.nan_to_num(self.metric.from_counts(sums)))
        return sums[..., 0] / len(self.keys)

    def item_marks(self) -> Floats:
        """Return each item's mark. For a score of summed counts, that is its pseudo-value."""
        if not self.metric.from_counts:
            return self.counts[:, 0]
        total, n = self.counts.sum(axis=0), len(self.keys)
        return n * self.score(total) - (n - 1) * self.score(total - self.counts)

    def estimate(self, seed: int = 0) -> Estimate:
        if self.metric.from_counts:
            return estimate_from_counts(self.metric, self.counts, self.groups, seed)
        return mean_of_marks(self.counts[:, 0], self.groups, self.metric)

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
    """Cut tallies down to the items that all have. Returns none if they cannot be compared."""
    positions = shared_positions(*(tally.keys for tally in tallies))
    if not positions[0] or by_different_scorers(tally.metric for tally in tallies):
        return []
    parts = [tally.on(rows) for tally, rows in zip(tallies, positions, strict=True)]
    if not (parts := _in_one_form(parts)):
        return []
    # Only some runs may have had --group, or marks beyond 0 and 1 from a user's scorer.
    groups = min((part.groups for part in parts), key=lambda groups: len(set(groups)))
    low, high = min(t.metric.low for t in parts), max(t.metric.high for t in parts)
    return [replace(t, groups=groups, metric=replace(t.metric, low=low, high=high)) for t in parts]


def by_different_scorers(metrics: Iterable[Metric]) -> bool:
    pairs = {(metric.checksum, metric.files_checksum) for metric in metrics}
    scorers, files = {scorer for scorer, _ in pairs}, {files for _, files in pairs if files}
    return len(scorers) > 1 or len(files) > 1


def least_favourable(pairs: Sequence[tuple[Tally, Tally]]) -> list[tuple[Tally, Tally]] | None:
    """Return each leader's and rival's tally, had all ungraded doubtful replies gone to the rival.

    Returns None where both were graded alike on every task, so that the reader errs alike for both.
    """

    def at_bound(tally: Tally, side: int) -> Tally:
        return replace(tally, counts=tally.doubt.bounds[:, [side]]) if tally.doubt else tally

    if not any(_graded_unequally(*pair) for pair in pairs):
        return None
    return [
        (at_bound(a, 0), at_bound(b, 1)) if _graded_unequally(a, b) else (a, b) for a, b in pairs
    ]


def shared_positions(*several: Iterable[Key]) -> list[Sequence[int]]:
    """Find the keys that all lists hold, in each. A key's second copy pairs with its second."""
    lists = list(map(list, several))
    if all(keys == lists[0] for keys in lists):
        return [range(len(lists[0]))] * len(lists)
    by_list = list(map(_positions, lists))
    shared = [copy for copy in by_list[0] if all(copy in positions for positions in by_list)]
    return [[positions[copy] for copy in shared] for positions in by_list]


def _positions(keys: Iterable[Key]) -> dict[tuple[Key, int], int]:
    seen: Counter[Key] = Counter()
    positions = {}
    for position, key in enumerate(keys):
        seen[key] += 1
        positions[key, seen[key]] = position
    return positions


def _in_one_form(tallies: list[Tally]) -> list[Tally]:
    """Give tallies of the same items the same columns. Returns none if that cannot be done."""
    if tallies[0].basis and all(tally.basis for tally in tallies):
        return tallies[0].basis.recount(tallies)
    if not (weighted := next((tally for tally in tallies if tally.metric.from_counts), None)):
        return tallies
    tallies = [
        tally if tally.metric.from_counts else _weighed_as(weighted, tally) for tally in tallies
    ]
    return tallies if all(_counts_alike(weighted, tally) for tally in tallies) else []


def _weighed_as(weighted: Tally, plain: Tally) -> Tally:
    """Count a plain mean by class, as a run does whose classes are of unequal sizes."""
    if weighted.metric != plain.metric or weighted.metric.examples is None:
        return plain
    right, wrong = weighted.metric.examples
    classes, marks = (weighted.counts @ wrong.T).argmax(axis=1), plain.counts
    counts = marks * right[classes] + (1 - marks) * wrong[classes]
    return replace(plain, metric=weighted.metric, counts=counts, doubt=None)


def _counts_alike(a: Tally, b: Tally) -> bool:
    """An item always counts towards its own class or property, so that column must be the same."""
    return a.counts.shape == b.counts.shape and bool((a.counts * b.counts).any(axis=1).all())


def _graded_unequally(a: Tally, b: Tally) -> bool:
    doubts = [tally.doubt for tally in (a, b) if tally.doubt]
    shares = {tally.doubt.graded if tally.doubt else 1.0 for tally in (a, b)}
    return len(shares) > 1 and any(doubt.is_reviewed for doubt in doubts)
