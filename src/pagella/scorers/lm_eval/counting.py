"""Tallies of lm-eval's figures, for one run or in one form for several.

A run's columns depend on its own values: a mean needs weights only if a row is missing, and a class
has a column only if it occurs. So runs of one task are counted again together.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from statistics import fmean
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from pagella.results.items import ScoredItem
from pagella.scorers.lm_eval.aggregations import (
    AGGREGATIONS,
    JACKKNIFE,
    MEAN,
    NANMEAN,
    Aggregation,
    agrees,
    pseudo_values,
)
from pagella.stats.classes import Indices, flat_examples
from pagella.stats.metric import Floats, Metric, ratio
from pagella.stats.tally import Tally, shared_positions
from pagella.store.marks import Figure

_MOST_CELLS = 30_000_000  # in a group's tally, where each subtask has columns of its own


@dataclass(frozen=True)
class Part:
    """One subtask's figure by one metric."""

    figure: Figure
    rows: range  # the positions of its items


@dataclass(frozen=True)
class _Block:
    """One subtask's counts in each run."""

    kind: Aggregation
    rows: Indices  # the positions of its items in the tally
    counts: Floats  # (runs, rows, columns). The first column is 1 if the run has the figure


@dataclass(frozen=True)
class Average:
    """One run's score by one metric, which is the mean of some subtasks' figures."""

    metric: Metric
    parts: Mapping[str, Part]  # by subtask
    by_size: bool
    items: Sequence[ScoredItem]  # all the run's

    def tally(self, rows: Sequence[int] | None = None) -> Tally | None:
        """Tally these items, or the parts' own. None if a part has no marks, or too many."""
        if not all(part.figure.marks for part in self.parts.values()):
            return None
        rows = rows or [row for part in self.parts.values() for row in part.rows]
        if not (counted := _count([self], [np.array(rows)], _MOST_CELLS)):
            return None
        [(metric, counts)], items = counted, [self.items[row] for row in rows]
        return Tally(metric, [i.key for i in items], [i.group for i in items], counts, basis=self)

    def recount(self, tallies: Sequence[Tally]) -> list[Tally]:
        averages = [cast(Average, tally.basis) for tally in tallies]
        rows = [
            np.array(shared_positions(tally.keys, (item.key for item in average.items))[1])
            for tally, average in zip(tallies, averages, strict=True)
        ]
        counted = zip(tallies, _count(averages, rows), strict=False)
        return [replace(tally, metric=metric, counts=counts) for tally, (metric, counts) in counted]

    @property
    def may_be_unweighted(self) -> bool:
        """Logs do not say how a group weighs its subtasks, and equal scores do not show it."""
        values = [part.figure.value or 0.0 for part in self.parts.values()]
        sizes = [len(part.rows) for part in self.parts.values()]
        return not self.by_size or agrees(fmean(values), fmean(values, sizes))


def _count(
    averages: Sequence[Average], rows: Sequence[Indices], most_cells: float = np.inf
) -> list[tuple[Metric, Floats]]:
    """Count each run's rows in the same columns. Returns nothing if no form gives all scores."""
    by_size, size = all(average.by_size for average in averages), len(rows[0])
    if not (by_size or all(average.may_be_unweighted for average in averages)):
        return []
    if not (blocks := _blocks(averages, rows)):
        return []
    sizes = {int(n) for block in blocks for n in block.counts[..., 0].sum(axis=1)}
    weigh_alike = by_size or len(sizes) == 1  # each item, whatever its subtask
    if weigh_alike and not any(block.kind.from_counts for block in blocks):
        joined = np.concatenate([block.counts for block in blocks], axis=1)
        blocks = [_Block(AGGREGATIONS[MEAN], np.concatenate([b.rows for b in blocks]), joined)]
    spans = list(pairwise(accumulate((block.counts.shape[-1] for block in blocks), initial=0)))
    width, kinds = spans[-1][1], [block.kind for block in blocks]
    if len(blocks) > 1 and size * width > most_cells:
        return []
    counts, examples = np.zeros((len(averages), size, width)), []
    for block, (start, end) in zip(blocks, spans, strict=True):
        counts[:, block.rows, start:end] = block.counts
        if block.kind.is_of_classes:
            of_classes = flat_examples((end - start) // 3)
            examples.append(np.zeros((*of_classes.shape[:-1], width)))
            examples[-1][..., start], examples[-1][..., start + 1 : end] = 1, of_classes
    if width == 2 and not kinds[0].from_counts and counts[..., 0].all():
        return [(a.metric, marks[:, 1:]) for a, marks in zip(averages, counts, strict=True)]

    def score(sums: Floats) -> Floats:
        totals = np.zeros((*sums.shape[:-1], 2))
        for kind, (start, end) in zip(kinds, spans, strict=True):
            counted = sums[..., start]
            scores = kind.score(sums[..., start + 1 : end], counted)
            # A subtask in which no row has the metric has no figure, and so no weight.
            weight = np.where(np.isnan(scores), 0, counted if by_size else counted > 0)
            totals[..., 0] += np.where(weight > 0, weight * scores, 0)
            totals[..., 1] += weight
        return ratio(totals)

    imagined = np.concatenate(examples, axis=1) if examples else None
    return [
        (replace(average.metric, is_binary=False, from_counts=score, examples=imagined), marks)
        for average, marks in zip(averages, counts, strict=True)
    ]


def _blocks(averages: Sequence[Average], rows: Sequence[Indices]) -> list[_Block]:
    blocks = []
    for subtask in dict.fromkeys(name for average in averages for name in average.parts):
        parts = {run: a.parts[subtask] for run, a in enumerate(averages) if subtask in a.parts}
        own = [rows[run] - part.rows.start for run, part in parts.items()]
        figures = [part.figure for part in parts.values()]
        inside = np.flatnonzero((own[0] >= 0) & (own[0] < len(figures[0].marks)))
        if not len(inside):
            continue
        if not (common := _common_marks(figures, [positions[inside] for positions in own])):
            return []
        kind, marks = common
        counts = np.zeros((len(averages), len(inside), 1 + marks.shape[-1]))
        counts[[*parts], :, 0], counts[[*parts], :, 1:] = 1, marks
        blocks.append(_Block(kind, inside, counts))
    return blocks


def _common_marks(
    figures: Sequence[Figure], rows: Sequence[Indices]
) -> tuple[Aggregation, Floats] | None:
    """Find an aggregation that gives every run its figure, with each run's marks of these rows."""
    for name in dict.fromkeys(f.aggregation for f in figures if f.aggregation != JACKKNIFE):
        kind = AGGREGATIONS[name]
        marks = [m for figure in figures if (m := _marks_as(name, figure)) is not None]
        if len(marks) == len(figures):
            marks = [m[own] for m, own in zip(marks, rows, strict=True)]
            return kind, np.stack(_with_all_classes(marks) if kind.is_of_classes else marks)
    if len({figure.function for figure in figures}) > 1:
        return None
    pseudo = np.stack([_pseudo_values(f)[own] for f, own in zip(figures, rows, strict=True)])
    values = np.stack([np.array(f.values)[own] for f, own in zip(figures, rows, strict=True)])
    is_whole = np.array([len(figure.marks) == len(rows[0]) for figure in figures])
    return AGGREGATIONS[JACKKNIFE], _alike_on_equal_values(pseudo, values, is_whole)


def _marks_as(name: str, figure: Figure) -> Floats | None:
    """Return a figure's marks as another aggregation's, if that makes the same figure of them."""
    kind, marks = AGGREGATIONS[name], np.array(figure.marks, float)
    if name == figure.aggregation:
        return marks
    if (figure.aggregation, name) == (MEAN, NANMEAN):
        return np.column_stack([marks, np.ones(len(marks))])
    are_of_classes = kind.is_of_classes and AGGREGATIONS[figure.aggregation].is_of_classes
    return marks if are_of_classes and agrees(kind.value(figure.marks), figure.value or 0) else None


def _with_all_classes(marks: Sequence[Floats]) -> list[Floats]:
    by_class = [counts.reshape(len(counts), 3, -1) for counts in marks]
    most = max(counts.shape[-1] for counts in by_class)
    padded = (np.pad(counts, [(0, 0), (0, 0), (0, most - counts.shape[-1])]) for counts in by_class)
    return [counts.reshape(len(counts), -1) for counts in padded]


def _pseudo_values(figure: Figure) -> Floats:
    """Return the marks that the jackknife gives, which mean the same for any aggregation."""
    kind, marks = AGGREGATIONS[figure.aggregation], np.array(figure.marks, float)
    if figure.aggregation == JACKKNIFE:
        return marks
    is_present = np.array(figure.values) != ""
    without = np.nan_to_num(kind.score(marks.sum(axis=0) - marks, len(marks) - 1))
    return np.array(pseudo_values(figure.value or 0.0, without[is_present], is_present))


def _alike_on_equal_values(marks: Floats, values: NDArray[Any], is_whole: NDArray[Any]) -> Floats:
    """Give a row one pseudo-value in all the runs in which it has the same value.

    One changed reply moves every row's, and a test would take each for evidence. So equal rows get
    their mean, and then the least shifts that give the runs with all their rows their own figures.
    """
    pseudo, is_present = marks[..., 0], marks[..., 1] > 0
    same = (values[:, None] == values) & is_present  # (runs, runs, rows)
    shared = np.array([(s * pseudo).sum(axis=0) / np.maximum(s.sum(axis=0), 1) for s in same])
    overlaps, lacking = same[is_whole][:, is_whole].sum(axis=-1), (pseudo - shared).sum(axis=1)
    shifts = np.linalg.lstsq(overlaps, lacking[is_whole])[0]
    if not np.allclose(overlaps @ shifts, lacking[is_whole]):
        return marks  # the figures depend on more than each row's value
    shared += [(s[is_whole] * shifts[:, None]).sum(axis=0) for s in same]
    return np.stack([shared, marks[..., 1]], axis=-1)
