"""Each run's paired differences from a baseline, on the tasks and items that they share."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from pagella.core.task import LOGGED
from pagella.kinds.result import Result
from pagella.metrics.paired import (
    FEWEST_GROUPS,
    SIGNIFICANCE,
    Paired,
    holm,
    paired_means,
    paired_scores,
)
from pagella.metrics.scores import ACCURACIES, Outcome, Slice, Tally
from pagella.report.causes import Cause, causes
from pagella.report.drift import Drift, drift
from pagella.report.formatting import differences, slice_name
from pagella.report.pairing import Side, paired_results, shared_positions


@dataclass(frozen=True)
class Difference:
    run_a: str
    run_b: str
    task: str
    evaluation_a: str
    evaluation_b: str
    metric: str
    slice: Slice
    a: float  # on the shared items
    b: float
    difference: float  # b minus a
    low: float
    high: float
    p: float
    p_holm: float | None  # only a task's headline metric has one
    n: int
    differing_groups: int
    detectable: float | None  # with 80% power, before Holm's correction
    rows: tuple[int, ...]  # of run a's data, on which the runs count differently for this metric

    @property
    def significant(self) -> bool:
        return (self.p if self.p_holm is None else self.p_holm) < SIGNIFICANCE

    @property
    def verdict(self) -> str:
        """Of run b, against the baseline."""
        if not self.rows:
            return "the same on every item"
        if self.differing_groups < FEWEST_GROUPS:
            return "too few disagreements: significance is impossible"
        if self.significant:
            direction = "better" if self.difference > 0 else "worse"
            return direction + (", without correction" if self.p_holm is None else "")
        return "no clear difference" + (" after correction" if self.p < SIGNIFICANCE else "")

    def as_row(self) -> dict[str, Any]:
        row = {field.name: getattr(self, field.name) for field in fields(self)}
        return row | {"slice": dict(self.slice), "rows": list(self.rows), "verdict": self.verdict}


@dataclass(frozen=True)
class Pair:
    """Two evaluations that were compared."""

    run_a: str
    run_b: str
    a: Result
    b: Result

    def disagreements(self) -> Iterator[dict[str, Any]]:
        """The items (and labels) that one run has right and the other wrong."""
        if not (metric := self.listed_by):
            return
        for a, b in self._outcomes:
            if a.is_right_by(metric) != b.is_right_by(metric):
                item = {"row": a.row, "slice": dict(a.slice), "gold": a.gold}
                answers = _answer(a, metric, "a") | {"row_b": b.row} | _answer(b, metric, "b")
                yield self.context | item | answers

    @property
    def listed_by(self) -> str | None:
        """The baseline's headline, if it tells right from wrong in both runs."""
        metric = self.a.headline.metric
        is_shared = metric in ACCURACIES and any(t.metric == metric for t in self.b.tallies)
        return metric if is_shared or _same_headline(self) else None

    @property
    def context(self) -> dict[str, Any]:
        names = {"evaluation_a": self.a.evaluation.name, "evaluation_b": self.b.evaluation.name}
        return {"run_a": self.run_a, "run_b": self.run_b, "task": self.a.task} | names

    @cached_property
    def drift(self) -> Drift | None:
        by_likelihood = {self.a.method, self.b.method} in ({"likelihood"}, {"mask"})
        return drift(pairs) if by_likelihood and (pairs := self._outcomes) else None

    @cached_property
    def causes(self) -> list[Cause]:
        return causes(self.a, self.b, self._outcomes)

    @cached_property
    def _outcomes(self) -> list[tuple[Outcome, Outcome]]:
        a, b = self.a.outcomes, self.b.outcomes
        positions = shared_positions(map(_identity, a), map(_identity, b))
        return [(a[i], b[j]) for i, j in zip(*positions, strict=True)]


@dataclass(frozen=True)
class Compared:
    differences: Sequence[Difference]
    warnings: Sequence[str]
    pairs: Sequence[Pair]

    def disagreements(self) -> Iterator[dict[str, Any]]:
        return (row for pair in self.pairs for row in pair.disagreements())


def compare_results(results: Sequence[Result]) -> Compared:
    """The first result's run is the baseline. What cannot be compared gets a warning."""
    by_run = defaultdict(list)
    for result in results:
        by_run[str(result.run.folder)].append(result)
    return compare_sides([Side(name, own) for name, own in by_run.items()])


def compare_sides(sides: Sequence[Side], headlines_only: bool = False) -> Compared:
    found, warnings, pairs = [], [], []
    for side in sides[1:]:
        partners, unpaired = paired_results(sides[0], side)
        warnings += unpaired
        by_pair = []
        for a, b in partners:
            pair = Pair(sides[0].name, side.name, a, b)
            tested = list(islice(_test(pair), 1 if headlines_only else None))
            warnings += _warnings(pair, tested)
            if tested:
                by_pair.append(tested)
                pairs.append(pair)
        corrected = holm([headline.p for headline, *_ in by_pair])
        for (headline, *others), p_holm in zip(by_pair, corrected, strict=True):
            found += [replace(headline, p_holm=p_holm), *others]
    return Compared(found, list(dict.fromkeys(warnings)), pairs)


def _test(pair: Pair) -> Iterator[Difference]:
    """Each metric that both evaluations have, the headline first."""
    tallies_b = {(each.metric, slice_name(each.slice)): each for each in pair.b.tallies}
    for a in pair.a.tallies:
        if (b := tallies_b.get((a.metric, slice_name(a.slice)))) is None:
            continue
        in_a, in_b = shared_positions(a.keys, b.keys)
        if not in_a:
            continue
        a, b = _alike(_part(a, in_a), _part(b, in_b))
        if not _same_columns(a, b):
            continue
        paired = _paired(a, b)
        unequal = np.flatnonzero((a.counts != b.counts).any(axis=1))
        yield Difference(
            run_a=pair.run_a,
            run_b=pair.run_b,
            task=pair.a.task,
            evaluation_a=pair.a.evaluation.name,
            evaluation_b=pair.b.evaluation.name,
            metric=a.metric,
            slice=a.slice,
            a=paired.a,
            b=paired.b,
            difference=paired.b - paired.a,
            low=paired.low,
            high=paired.high,
            p=paired.p,
            p_holm=None,
            n=len(in_a),
            differing_groups=paired.differing_groups,
            detectable=paired.detectable,
            rows=tuple(
                sorted(pair.a.tallied_rows[in_a[position]] for position in unequal.tolist())
            ),
        )


def _part(tally: Tally, positions: Sequence[int]) -> Tally:
    if positions == list(range(len(tally.keys))):
        return tally
    keys, groups = ([each[i] for i in positions] for each in (tally.keys, tally.groups))
    return replace(tally, keys=keys, groups=groups, counts=tally.counts[list(positions)])


def _alike(a: Tally, b: Tally) -> tuple[Tally, Tally]:
    """Where a score is a plain mean in one run and a weighted one in the other, both are plain."""

    def plain(tally: Tally) -> Tally:
        if tally.value is None:
            return tally
        return replace(tally, counts=tally.value(tally.counts)[:, None], value=None)

    return (a, b) if a.value and b.value else (plain(a), plain(b))


def _same_columns(a: Tally, b: Tally) -> bool:
    """An item always counts towards its own class or property, so that column must be the same."""
    if a.value is None:
        return True
    return a.counts.shape == b.counts.shape and bool((a.counts * b.counts).any(axis=1).all())


def _paired(a: Tally, b: Tally) -> Paired:
    groups = min(a.groups, b.groups, key=lambda each: len(set(each)))  # if only one had --group
    if a.value is None:
        return paired_means(a.counts[:, 0], b.counts[:, 0], groups)
    return paired_scores(a.counts, b.counts, groups, a.value)


def _warnings(pair: Pair, tested: Sequence[Difference]) -> Iterator[str]:
    about = f"{pair.a.task} in {pair.run_a} (a) and {pair.run_b} (b)"
    if not tested:
        yield f"{about}: not compared, since {_obstacle(pair)}."
        return
    conditions = differences([pair.a, pair.b])
    # Logs never have a task file's definition, so there only a cause shows that something differs.
    if conditions[0] != conditions[1] and (not _has_logs(pair) or pair.causes):
        a, b = (each or "defaults" for each in conditions)
        yield f"{about}: the conditions differ (a: {a}; b: {b})."
    if pair.a.method != pair.b.method:
        yield f"{about}: the methods differ, so the difference is theirs as much as the models'."
    sizes = [len(result.tallies[0].keys) for result in (pair.a, pair.b)]
    if tested[0].n < max(sizes):
        calibrated = any(each.metric.endswith("_calibrated") for each in tested)
        yield (
            f"{about}: the items differ (a: {sizes[0]:,}; b: {sizes[1]:,}), so the scores are "
            f"those on the {tested[0].n:,} that both runs have."
            + (" Each run is still calibrated on all its own texts." if calibrated else "")
        )
    if not _same_headline(pair):
        unlisted = ", and the items on which the runs disagree are not listed" * (
            not pair.listed_by
        )
        yield f"{about}: the headline metrics differ, so {tested[0].metric} stands in{unlisted}."


def _obstacle(pair: Pair) -> str:
    a, b = pair.a.tallies, pair.b.tallies
    if not a or not b:
        return "there is no gold, and so no score"
    if set(a[0].keys).isdisjoint(b[0].keys):
        hint = " (import with --task FILE to pair them)" * _has_logs(pair)
        return "the runs share no item" + hint
    return "the runs were scored on different labels or properties"


def _has_logs(pair: Pair) -> bool:
    return LOGGED in (pair.a.definition.scorer, pair.b.definition.scorer)


def _same_headline(pair: Pair) -> bool:
    return pair.a.headline.metric == pair.b.headline.metric


def _identity(outcome: Outcome) -> tuple[str, object]:
    return outcome.key, (outcome.slice.get("label"), outcome.slice.get("prompt"))


def _answer(outcome: Outcome, metric: str, side: str) -> dict[str, Any]:
    own = {"prediction": outcome.prediction, "correct": outcome.is_right_by(metric)}
    if metric == "accuracy_norm":
        own["prediction"] = outcome.details.get("prediction_norm", outcome.prediction)
    own |= {name: getattr(outcome, name) for name in ("prompt", "logprobs", "response")}
    return {f"{name}_{side}": value for name, value in own.items()}
