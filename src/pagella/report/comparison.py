"""Each run's paired differences from a baseline, on the tasks and items that they share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from pagella.core.errors import listing
from pagella.core.task import LOGGED
from pagella.report.causes import Cause, causes
from pagella.report.selection import DIFFERENT_SCORERS, Column, shared_headline
from pagella.results.conditions import differences
from pagella.results.drift import Drift, drift
from pagella.results.items import ScoredItem
from pagella.results.result import Result
from pagella.stats.metric import CALIBRATED, Metric
from pagella.stats.paired import FEWEST_GROUPS, SIGNIFICANCE, holm, paired
from pagella.stats.scores import Score, Slice
from pagella.stats.tally import aligned, by_different_scorers, shared_positions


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
    needs_grading: bool  # the runs are graded unequally, and the rest could overturn it
    lower_is_better: bool

    @property
    def favours_b(self) -> bool:
        return (self.difference > 0) != self.lower_is_better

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
        if self.needs_grading:
            return "no clear difference until the doubtful replies are graded"
        if self.significant:
            direction = "better" if self.favours_b else "worse"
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
    is_main: bool  # the task's first pair

    def disagreements(self) -> Iterator[dict[str, Any]]:
        """The items (and labels) that one run has right and the other wrong."""
        if not (metrics := self.listed_by):
            return
        for a, b in self._outcomes:
            if a.answer_by(metrics[0]).correct != b.answer_by(metrics[1]).correct:
                item = {"row": a.row, "slice": dict(a.slice), "gold": a.gold}
                item |= _answer(a, metrics[0], "a") | {"row_b": b.row}
                yield self.context | item | _answer(b, metrics[1], "b")

    @cached_property
    def compared_on(self) -> list[Score | None]:
        """Each run's score that stands for the task."""
        like = shared_headline([self.a, self.b])
        return [like and each.find(like.name, like.slice) for each in (self.a, self.b)]

    @property
    def has_one_headline(self) -> bool:
        return self.compared_on == [self.a.headline, self.b.headline]

    @property
    def listed_by(self) -> list[Metric]:
        """Each run's metric, if they tell right from wrong alike."""
        metrics = [score.metric for score in self.compared_on if score]
        is_alike = metrics[1:] and (self.has_one_headline or metrics[0].is_binary)
        return metrics if is_alike else []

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
    def _outcomes(self) -> list[tuple[ScoredItem, ScoredItem]]:
        a, b = self.a.items, self.b.items
        positions = shared_positions(map(_identity, a), map(_identity, b))
        return [(a[i], b[j]) for i, j in zip(*positions, strict=True)]


@dataclass(frozen=True)
class Compared:
    differences: Sequence[Difference]
    warnings: Sequence[str]
    pairs: Sequence[Pair]

    def disagreements(self) -> Iterator[dict[str, Any]]:
        return (row for pair in self.pairs for row in pair.disagreements())


def compare_runs(
    columns: Sequence[Column],
    names: Mapping[Path, str],
    metric: str | None = None,
    headlines_only: bool = False,
) -> Compared:
    """The first of the named runs is the baseline. What cannot be compared gets a warning."""
    baseline, *others = names
    found, warnings, pairs = [], list[str](), []
    for run in others:
        tested = []
        for pair in _pairs(columns, (baseline, run), names, warnings):
            own = list(islice(_test(pair, metric), 1 if headlines_only or metric else None))
            warnings += _warnings(pair, own, metric)
            tested += [(pair, own)] if own else []
        # A task counts once in the correction, however many ways the runs hold it in.
        of_main = iter(holm([own[0].p for pair, own in tested if pair.is_main]))
        of_all = holm([own[0].p for _, own in tested])
        for (pair, (headline, *rest)), p in zip(tested, of_all, strict=True):
            found += [replace(headline, p_holm=next(of_main) if pair.is_main else p), *rest]
            pairs.append(pair)
    return Compared(found, list(dict.fromkeys(warnings)), pairs)


def _pairs(
    columns: Sequence[Column], runs: Sequence[Path], names: Mapping[Path, str], warnings: list[str]
) -> Iterator[Pair]:
    """First those that were asked alike, unless in trials, or else each run's main result."""
    a, b = runs
    held = [{c.task: c.results[r] for c in columns if c.is_main and r in c.results} for r in runs]
    for task, result in sorted(held[0].items(), key=lambda e: e[1].evaluation.manifest.created):
        # Two files of one task may still share some items, if neither run has another.
        only = [[name for name, r in each.items() if r.task == result.task] for each in held]
        other = only[1][0] if list(map(len, only)) == [1, 1] else task
        if other in held[1]:
            both = [c.results for c in columns if c.task == task and c.results.keys() >= {a, b}]
            alike = [(each[a], each[b]) for each in both if each[a].setup_id == each[b].setup_id]
            main = held[0].pop(task), held[1].pop(other)
            size = min(each.size for each in main)
            fair = [pair for pair in alike if all(r.size >= size or not r.sample for r in pair)]
            distinct = {(id(x), id(y)): (x, y) for x, y in [*(fair or [main]), *alike]}
            for position, results in enumerate(distinct.values()):
                yield Pair(names[a], names[b], *results, is_main=not position)
    for run, lacking in (a, held[1]), (b, held[0]):
        if lacking:
            warnings.append(f"Not compared, since {names[run]} has none: {listing(lacking)}.")
    if any(r.definition.scorer == LOGGED for each in held for r in each.values()) and all(held):
        warnings.append("To pair lm-eval's logs with a task of yours, import them with --task.")


def _test(pair: Pair, metric: str | None) -> Iterator[Difference]:
    """Each metric that both evaluations have, the headline first."""
    shared = {
        (each.name, *each.slice.items()) for each in pair.b.tallies if not each.metric.on_request
    }
    others = (t for t in pair.a.tallies if (t.name, *t.slice.items()) in shared and not metric)
    headline = shared_headline([pair.a, pair.b], metric)
    scores = filter(None, [headline, *(pair.a.find(t.name, t.slice) for t in others)])
    for like in {(score.name, *score.slice.items()): score for score in scores}.values():
        found = ((each, each.find(like.name, like.slice)) for each in (pair.a, pair.b))
        tallies = [tally for each, score in found if score and (tally := each.tally_of(score))]
        if not (parts := aligned(tallies) if tallies[1:] else []):
            if like is headline and by_different_scorers(tally.metric for tally in tallies):
                return  # or another metric would pass for the headline
            continue
        test, in_a = paired(*parts), shared_positions(tallies[0].keys, tallies[1].keys)[0]
        unequal = np.flatnonzero((parts[0].counts != parts[1].counts).any(axis=1))
        yield Difference(
            **pair.context,
            **vars(test),
            metric=like.name,
            slice=like.slice,
            difference=test.b - test.a,
            p_holm=None,
            lower_is_better=like.metric.lower_is_better,
            n=len(in_a),
            rows=tuple(sorted(pair.a.tallied_rows[in_a[each]] for each in unequal.tolist())),
        )


def _warnings(pair: Pair, tested: Sequence[Difference], metric: str | None) -> Iterator[str]:
    about = f"{pair.a.task} in {pair.run_a} (a) and {pair.run_b} (b)"
    if not tested:
        yield f"{about}: not compared, since {_obstacle(pair, metric)}."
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
        calibrated = any(each.metric.endswith(CALIBRATED) for each in tested)
        yield (
            f"{about}: the items differ (a: {sizes[0]:,}; b: {sizes[1]:,}), so the scores are "
            f"those on the {tested[0].n:,} that both runs have."
            + (" Each run is still calibrated on all its own texts." if calibrated else "")
        )
    if not (metric or pair.has_one_headline):
        unlisted = "" if pair.listed_by else ", and the items that differ are not listed"
        yield f"{about}: the headline metrics differ, so {tested[0].metric} stands in{unlisted}."


def _obstacle(pair: Pair, metric: str | None) -> str:
    a, b = pair.a.tallies, pair.b.tallies
    if not a or not b:
        return "there is no gold, and so no score"
    if set(a[0].keys).isdisjoint(b[0].keys):
        hint = " (import with --task FILE to pair them)" * _has_logs(pair)
        return "the runs share no item" + hint
    if by_different_scorers([pair.a.headline.metric, pair.b.headline.metric]):
        return DIFFERENT_SCORERS
    if metric:
        return f"the runs have no {metric} that can be tested item by item"
    return "the runs were scored on different labels or properties"


def _has_logs(pair: Pair) -> bool:
    return LOGGED in (pair.a.definition.scorer, pair.b.definition.scorer)


def _identity(outcome: ScoredItem) -> tuple[str, object]:
    return outcome.key, (outcome.slice.get("label"), outcome.slice.get("prompt"))


def _answer(outcome: ScoredItem, metric: Metric, side: str) -> dict[str, Any]:
    own = outcome.answer_by(metric)._asdict()
    own |= {name: getattr(outcome, name) for name in ("prompt", "logprobs", "response")}
    return {f"{name}_{side}": value for name, value in own.items()}
