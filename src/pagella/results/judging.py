"""How far a judge can be trusted: its own card, and the score that people's grades correct."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from pagella.results.items import ScoredItem
from pagella.results.random_sample import FEWEST_QUESTIONS, sampled_groups
from pagella.results.result import Result
from pagella.results.tallies import tally_of_mean
from pagella.stats import prediction_powered
from pagella.stats.intervals import mean_of_marks
from pagella.stats.metric import AT_LEAST, AT_MOST, JUDGED, Metric
from pagella.stats.scores import Score, Slice

_UNREADABLE = Metric("judge_unreadable", lower_is_better=True, counts_faults=True)
_CONSISTENCY, _POSITION = Metric("judge_consistency"), Metric("judge_position_bias")
_LONGER_WINS, _AGREEMENT = Metric("longer_wins"), Metric("judge_agreement")


def with_judge_card(result: Result, metric: Metric, unreadable_mark: float) -> Result:
    judged = [item for item in result.items if _marks(item)]
    card = list(_mean(_UNREADABLE, judged, lambda i: fmean(m is None for m in _marks(i))))
    card += _position_scores([item for item in judged if len(_marks(item)) == 2], metric)
    card += _agreement_scores([item for item in judged if item.grade_mark is not None], metric)
    name = result.evaluation.manifest.backends["judge"]["name"]
    tokens = result.judge_tokens
    notes = [f"The judge read {tokens[0]:,} tokens, and wrote {tokens[1]:,}."] if tokens else []
    result = replace(result, scores=[*result.scores, *card], notes=[*result.notes, *notes])
    if metric.variant == JUDGED:
        note = f"In {metric.name}, {name} decides the {len(judged):,} replies that were doubtful."
        return replace(result, notes=[note, *result.notes])
    scores = [*_by_turn(result.items, metric), *_bounds(result, metric, unreadable_mark)]
    return _with_people(replace(result, scores=[*result.scores, *scores]), metric, name)


def _marks(item: ScoredItem) -> Sequence[float | None]:
    """The judge's mark of this model's reply in each order, or None where it is unreadable."""
    marks: Sequence[float | None] = item.details.get("judge_marks", ())
    return marks


def _mark(item: ScoredItem, metric: Metric) -> float:
    mark = item.marks[metric.name]
    assert not isinstance(mark, Sequence)
    return mark


def _mean(
    metric: Metric,
    items: Sequence[ScoredItem],
    mark: Callable[[ScoredItem], float],
    slice_: Slice | None = None,
) -> Iterator[Score]:
    """Yield the mean over these replies, grouped by question, if there are any."""
    if items:
        marks, groups = np.array(list(map(mark, items)), float), [item.group for item in items]
        yield Score(metric, mean_of_marks(marks, groups, metric), slice_ or {})


def _by_turn(items: Sequence[ScoredItem], metric: Metric) -> Iterator[Score]:
    by_turn = defaultdict(list)
    for item in items:
        by_turn[item.turn].append(item)
    for turn in sorted(by_turn) if len(by_turn) > 1 else ():
        yield from _mean(metric, by_turn[turn], lambda item: _mark(item, metric), {"turn": turn})


def _bounds(result: Result, metric: Metric, unreadable_mark: float) -> Iterator[Score]:
    """Yield the score if every unreadable verdict had been the worst, or the best."""
    if not any(None in _marks(item) for item in result.items):
        return
    for variant, bound in (AT_LEAST, metric.low), (AT_MOST, metric.high):

        def mark(item: ScoredItem, bound: float = bound) -> float:
            marks = [bound if mark is None else mark for mark in _marks(item)]
            return fmean(marks) if marks else _mark(item, metric)

        if bound != unreadable_mark:
            tally = tally_of_mean(metric.with_variant(variant), result.by_item, mark)
            yield Score(tally.metric, tally.estimate())


def _position_scores(pairs: Sequence[ScoredItem], metric: Metric) -> Iterator[Score]:
    def is_consistent(item: ScoredItem) -> bool:
        first, second = _marks(item)
        return first is not None and first == second

    def extra_length(item: ScoredItem) -> int:
        return len(item.prediction or "") - len(item.details["against_reply"])

    yield from _mean(_CONSISTENCY, pairs, is_consistent)
    yield from _mean(_POSITION, pairs, lambda i: _marks(i) == [1, 0], {"always": "first"})
    yield from _mean(_POSITION, pairs, lambda i: _marks(i) == [0, 1], {"always": "second"})
    decided = [item for item in pairs if _mark(item, metric) != 0.5 and extra_length(item)]
    yield from _mean(
        _LONGER_WINS, decided, lambda item: (_mark(item, metric) > 0.5) == (extra_length(item) > 0)
    )


def _agreement_scores(graded: Sequence[ScoredItem], metric: Metric) -> Iterator[Score]:
    """Set the judge against people, on every reply that they graded."""

    def difference(item: ScoredItem) -> float:
        return _mark(item, metric) - (item.grade_mark or 0.0)

    def matches(item: ScoredItem) -> list[bool]:
        return [mark == item.grade_mark for mark in _marks(item)]

    span = metric.high - metric.low
    if metric.name == "rating":
        distance = Metric("judge_distance", 0, span, lower_is_better=True)
        yield from _mean(distance, graded, lambda item: abs(difference(item)))
    else:
        yield from _mean(_AGREEMENT, graded, lambda item: fmean(matches(item)))
    if graded and len(_marks(graded[0])) == 2:
        yield from _mean(_AGREEMENT.with_variant("both_orders"), graded, lambda i: all(matches(i)))
    yield from _mean(Metric("judge_bias", -span, span), graded, difference)


def _sampled_grade(items: Sequence[ScoredItem], groups: Collection[str]) -> float:
    is_sampled = items[0].group in groups
    return fmean(item.grade_mark or 0.0 for item in items) if is_sampled else np.nan


def _with_people(result: Result, metric: Metric, judge: str) -> Result:
    """Add the score with people's grades in the judge's place, and the estimate that they give."""
    beside, tallies, estimated = [], list(result.tallies), metric.with_variant("estimated")
    groups = sampled_groups(result.items, result.settings["seed"])
    if groups:
        by_item = result.by_item
        judged = np.array([fmean(_mark(item, metric) for item in items) for items in by_item])
        graded = np.array([_sampled_grade(items, groups) for items in by_item])
        arguments = judged, graded, [items[0].group for items in by_item], metric
        beside.append(Score(estimated, estimate := prediction_powered.estimate(*arguments)))
        more = prediction_powered.grades_to_halve(*arguments)
        note = (
            f"{estimated.name} is what people would give on all the items: the judge's score, "
            f"corrected by their grades of a random {estimate.n:,}. "
        )
        if more is not None:
            note += f"Grading about {more:,} more would halve its interval."
        elif estimate.n < len(by_item):
            note += "Grading all the rest would not halve its interval, which takes more items."
    else:
        note = (
            f"{metric.name} is the opinion of {judge}. For {estimated.name}, which people "
            f"correct, grade at least {FEWEST_QUESTIONS} questions in the order in which "
            "pagella review shows them."
        )
    if not metric.is_binary and any(item.grade_mark is not None for item in result.items):
        tally = tally_of_mean(
            metric.with_variant("reviewed"),
            result.by_item,
            lambda item: _mark(item, metric) if item.grade_mark is None else item.grade_mark,
        )
        beside.append(Score(tally.metric, tally.estimate()))
        tallies.append(tally)
    scores = [result.scores[0], *beside, *result.scores[1:]]
    return replace(result, scores=scores, tallies=tallies, notes=[note.rstrip(), *result.notes])
