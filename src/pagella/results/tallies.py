"""From scored items to a metric's tally, and to its score on the whole task and on each slice."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from pagella.core.task import Subsets
from pagella.results.items import ScoredItem
from pagella.stats.metric import Floats, Metric
from pagella.stats.scores import Score, Slice
from pagella.stats.tally import Tally

ByItem = Sequence[Sequence[ScoredItem]]  # each item, under every prompt


def tally_of(
    metric: Metric, by_item: ByItem, subsets: Subsets | None = None, samples: int = 1
) -> Tally:
    """Collect the items' marks by a metric. An item counts once, however many prompts it has."""
    if not metric.from_counts:
        return tally_of_mean(metric, by_item, lambda item: cast(float, item.marks[metric.name]))
    marks = np.array([[item.marks[metric.name] for item in items] for items in by_item], float)
    # A prompt's samples are scored as one corpus.
    marks = marks.reshape(len(marks), -1, samples, marks.shape[-1]).mean(axis=2)
    names = subsets.values if subsets else ()
    members = [items[0].slice.get(subsets.by) if subsets else None for items in by_item]
    positions = [names.index(name) if name in names else 0 for name in members]
    metric, counts = _by_prompt_and_subset(metric, marks, positions, len(names) or 1)
    return tally_of_marks(metric, by_item, counts)


def tally_of_mean(metric: Metric, by_item: ByItem, mark: Callable[[ScoredItem], float]) -> Tally:
    marks = [sum(map(mark, items)) / len(items) for items in by_item]
    return tally_of_marks(metric, by_item, np.array(marks, float))


def tally_of_marks(metric: Metric, by_item: ByItem, marks: Floats) -> Tally:
    """`marks` has a mark, or a row of counts, for each item."""
    keys, groups = [items[0].key for items in by_item], [items[0].group for items in by_item]
    return Tally(metric, keys, groups, marks if marks.ndim > 1 else marks[:, None])


def mean_score(metric: Metric, by_item: ByItem, mark: Callable[[ScoredItem], float]) -> Score:
    return Score(metric, tally_of_mean(metric, by_item, mark).estimate())


def sliced_scores(tallies: Sequence[Tally], by_item: ByItem, seed: int) -> list[Score]:
    """Score the whole task and then each slice."""
    return [
        Score(tally.metric, tally.on(positions).estimate(seed), slice_)
        for slice_, positions in slices_with_whole([items[0].slice for items in by_item])
        for tally in tallies
    ]


def slices_with_whole(slices: Sequence[Slice]) -> list[tuple[Slice, Sequence[int]]]:
    return [({}, range(len(slices))), *positions_by_slice(slices)]


def positions_by_slice(slices: Sequence[Slice]) -> Iterator[tuple[Slice, Sequence[int]]]:
    """Yield each value of each column that items are sliced by, with the positions that have it."""
    columns: defaultdict[str, dict[str | int, list[int]]] = defaultdict(dict)
    for position, slice_ in enumerate(slices):
        for column, value in slice_.items():
            columns[column].setdefault(value, []).append(position)
    for column, positions in columns.items():
        for value in sorted(positions, key=lambda value: (isinstance(value, str), value)):
            yield {column: value}, positions[value]


def _by_prompt_and_subset(
    metric: Metric, counts: Floats, subsets: Sequence[int], subset_count: int
) -> tuple[Metric, Floats]:
    """Lay out counts of shape (items, prompts, columns) as one row for each item.

    The metric that is returned scores each subset alone. A subset weighs as its size, and the
    prompts weigh the same.
    """
    prompts, from_counts = counts.shape[1], metric.from_counts

    def rows(counts: Floats, subsets: Sequence[int]) -> Floats:
        sized = np.concatenate([np.ones((*counts.shape[:2], 1)), counts], axis=-1)
        spread = np.einsum("is,ipc->ipsc", np.eye(subset_count)[list(subsets)], sized)
        return np.asarray(spread.reshape(len(counts), -1))

    def score(sums: Floats) -> Floats:
        assert from_counts
        sums = sums.reshape(*sums.shape[:-1], prompts, subset_count, -1)
        sizes = sums[..., 0]
        weighted = np.where(sizes > 0, sizes * from_counts(sums[..., 1:]), 0)
        return np.asarray((weighted.sum(axis=-1) / sizes.sum(axis=-1)).mean(axis=-1))

    def in_every_subset(examples: Floats) -> Floats:
        repeated = np.repeat(examples[:, None], prompts, axis=1)
        return np.concatenate([rows(repeated, [n] * len(repeated)) for n in sorted({*subsets})])

    if metric.examples is not None:
        metric = replace(metric, examples=np.stack(list(map(in_every_subset, metric.examples))))
    return replace(metric, from_counts=score), rows(counts, subsets)
