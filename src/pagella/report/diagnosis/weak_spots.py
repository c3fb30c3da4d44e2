"""Find the slices on which a model is clearly worse than on the rest, or than expected."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np

from pagella.report.diagnosis.answers import AnswerSheet, RunAnswers
from pagella.report.formatting import extra_digits, number
from pagella.stats.intervals import group_numbers
from pagella.stats.metric import Floats
from pagella.stats.paired import SIGNIFICANCE, holm
from pagella.stats.scores import Score, Slice
from pagella.stats.slices import Indices, below_expectation, below_the_rest

FEWEST_ITEMS = 5  # in a slice, and outside it


@dataclass(frozen=True)
class WeakSpot:
    """One run on one slice. It is a weak spot if either p-value is significant."""

    run: RunAnswers
    slice: Slice
    inside: Indices  # among the run's items
    scores: tuple[float, float]  # on the slice, and on the rest
    others: tuple[float, float] | None  # the other runs' means of the same
    p_rest: float
    p_others: float | None

    @property
    def rows(self) -> set[int]:
        return {self.run.items[position][0].row for position in self.inside.tolist()}

    @property
    def is_below_rest(self) -> bool:
        return self.p_rest < SIGNIFICANCE

    @property
    def is_below_others(self) -> bool:
        return self.p_others is not None and self.p_others < SIGNIFICANCE

    def sentence(self, slice_name: str) -> str:
        digits = 2 + extra_digits(self.run.metric, *self.scores)
        there, elsewhere = (number(score, digits) for score in self.scores)
        claim = "is weak" if self.is_below_rest else "is weaker than the other models suggest"
        text = (
            f"{self.run.name} {claim} on {slice_name}: it scores {there} on those "
            f"{len(self.rows):,} items, and {elsewhere} on the rest."
        )
        if not self.others:
            return text
        there, elsewhere = (number(score, digits) for score in self.others)
        lose_less = (
            ", so they lose less there" if self.is_below_rest and self.is_below_others else ""
        )
        return f"{text} The others score {there} and {elsewhere}{lose_less}."

    def as_row(self) -> dict[str, Any]:
        others = self.others or (None, None)
        return {
            "slice": dict(self.slice),
            "metric": self.run.metric.name,
            "n": len(self.rows),
            **dict(zip(("score", "rest"), self.scores, strict=True)),
            **dict(zip(("others", "others_rest"), others, strict=True)),
            "p_rest": self.p_rest,
            "p_others": self.p_others,
        }


def try_slices(sheet: AnswerSheet) -> list[WeakSpot]:
    """Test every run on every slice. The p-values do not yet allow for their number."""
    slices = {run: _slices_of(sheet, run) for run in sheet.runs}
    scores = {
        run: {index: run.score_on(inside) for index, inside in by_index.items()}
        for run, by_index in slices.items()
    }
    marks, tried = sheet.marks_of(sheet.full_runs), []
    for run in (run for run in sheet.runs if slices[run]):
        sign = -1 if run.metric.lower_is_better else 1
        groups, insides = group_numbers(run.tally.groups), list(slices[run].values())
        peers = [peer for peer in sheet.full_runs if peer is not run]
        theirs = marks[[peer is not run for peer in sheet.full_runs]][:, run.positions]
        ps_rest = below_the_rest(sign * run.marks, groups, insides).tolist()
        ps_others = _against_others(run, theirs, groups, insides)
        for index, p_rest, p_others in zip(slices[run], ps_rest, ps_others, strict=True):
            figures = [scores[peer][index] for peer in peers if index in scores[peer]]
            others = tuple(np.mean(figures, axis=0).tolist()) if figures else None
            there, elsewhere = scores[run][index]
            # The marks of a score such as BLEU only approximate it.
            p_rest = p_rest if sign * there < sign * elsewhere else 1.0
            slice_, inside = sheet.slices[index][0], slices[run][index]
            tried.append(
                WeakSpot(run, slice_, inside, (there, elsewhere), others, p_rest, p_others)
            )
    return tried


def clear_ones(tried: Sequence[WeakSpot]) -> list[WeakSpot]:
    """Correct each run's p-values for all its tests, and keep what stays clear, the worst first."""
    by_run: defaultdict[Path, list[WeakSpot]] = defaultdict(list)
    for spot in tried:
        by_run[spot.run.result.run.folder].append(spot)
    clear = []
    for spots in by_run.values():
        ps = iter(holm([p for s in spots for p in (s.p_rest, s.p_others) if p is not None]))
        for spot in spots:
            p_rest, p_others = next(ps), None if spot.p_others is None else next(ps)
            spot = replace(spot, p_rest=p_rest, p_others=p_others)
            clear += [spot] if spot.is_below_rest or spot.is_below_others else []
    return sorted(clear, key=lambda spot: spot.scores[0] * (-1) ** spot.run.metric.lower_is_better)


def _slices_of(sheet: AnswerSheet, run: RunAnswers) -> dict[int, Indices]:
    """Find the run's items in each of the sheet's slices, by its number, where they are enough."""
    places = np.full(sheet.size, -1)
    places[run.positions] = np.arange(len(run.positions))
    insides = (places[positions] for _, positions in sheet.slices)
    return dict(_large_enough([inside[inside >= 0] for inside in insides], len(run.positions)))


def _large_enough(slices: Sequence[Indices], size: int) -> Iterator[tuple[int, Indices]]:
    return (
        pair for pair in enumerate(slices) if FEWEST_ITEMS <= len(pair[1]) <= size - FEWEST_ITEMS
    )


def _against_others(
    run: RunAnswers, theirs: Floats, groups: Indices, slices: Sequence[Indices]
) -> list[float | None]:
    """Test the slices on the items that some other run has too."""
    is_shared = np.isfinite(theirs).sum(axis=0) > 0
    places = np.cumsum(is_shared) - 1
    shared = [places[inside[is_shared[inside]]] for inside in slices]
    if not (testable := dict(_large_enough(shared, int(is_shared.sum())))):
        return [None] * len(slices)
    metric, sign = run.metric, -1 if run.metric.lower_is_better else 1
    floor = run.result.chance(Score(metric, run.headline.estimate)) or metric.worst
    ends = [sign * end for end in (floor, metric.best) if isfinite(end)]
    marks, peers = run.marks[is_shared], theirs[:, is_shared]
    ps = below_expectation(
        sign * marks, sign * peers, groups[is_shared], [*testable.values()], ends
    )
    return list(map(dict(zip(testable, ps.tolist(), strict=True)).get, range(len(slices))))
