"""Test each run's difference from a baseline, on the tasks and items that they share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from pagella.core.errors import listing
from pagella.core.task import LOGGED
from pagella.report.causes import Cause, ItemPairs, find_causes
from pagella.report.formatting import extra_digits, number
from pagella.report.selection import DIFFERENT_SCORERS, Column, shared_headline
from pagella.results.conditions import differences
from pagella.results.drift import Drift, drift
from pagella.results.items import ScoredItem
from pagella.results.result import Result
from pagella.stats.metric import CALIBRATED, Metric
from pagella.stats.paired import FEWEST_GROUPS, SIGNIFICANCE, Paired, holm, paired
from pagella.stats.scores import Score, Slice
from pagella.stats.tally import aligned, by_different_scorers, shared_positions

_ROW_FIELDS = (
    *("a", "b", "difference", "low", "high", "p", "p_holm", "n", "differing_groups", "detectable"),
    *("rows", "needs_grading", "lower_is_better", "verdict"),
)


@dataclass(frozen=True, eq=False)
class Pair:
    """Two evaluations to compare, of which a is the baseline."""

    run_a: str
    run_b: str
    a: Result
    b: Result
    is_main: bool  # the task's first pair

    def disagreements(self) -> Iterator[dict[str, Any]]:
        """Yield the items (and labels) that one run has right and the other wrong."""
        metrics = self.listing_metrics
        for a, b in self._item_pairs if metrics else ():
            if a.answer_by(metrics[0]).correct != b.answer_by(metrics[1]).correct:
                item = {"row": a.row, "slice": dict(a.slice), "gold": a.gold}
                item |= _answer_fields(a, metrics[0], "a") | {"row_b": b.row}
                yield self.context | item | _answer_fields(b, metrics[1], "b")

    @cached_property
    def compared_scores(self) -> list[Score | None]:
        """Each run's score that stands for the task."""
        like = shared_headline([self.a, self.b])
        return [like and result.find(like.name, like.slice) for result in (self.a, self.b)]

    @property
    def has_one_headline(self) -> bool:
        return self.compared_scores == [self.a.headline, self.b.headline]

    @property
    def listing_metrics(self) -> list[Metric]:
        """Each run's metric, if they tell right from wrong alike."""
        metrics = [score.metric for score in self.compared_scores if score]
        is_alike = len(metrics) == 2 and (self.has_one_headline or metrics[0].is_binary)
        return metrics if is_alike else []

    @property
    def has_logs(self) -> bool:
        return LOGGED in (self.a.definition.scorer, self.b.definition.scorer)

    @property
    def context(self) -> dict[str, Any]:
        names = {"evaluation_a": self.a.evaluation.name, "evaluation_b": self.b.evaluation.name}
        return {"run_a": self.run_a, "run_b": self.run_b, "task": self.a.task} | names

    @cached_property
    def drift(self) -> Drift | None:
        by_likelihood = {self.a.method, self.b.method} in ({"likelihood"}, {"mask"})
        return drift(self._item_pairs) if by_likelihood and self._item_pairs else None

    @cached_property
    def causes(self) -> list[Cause]:
        return find_causes(self.a, self.b, self._item_pairs)

    @cached_property
    def _item_pairs(self) -> ItemPairs:
        a, b = self.a.items, self.b.items
        positions = shared_positions(map(item_identity, a), map(item_identity, b))
        return [(a[i], b[j]) for i, j in zip(*positions, strict=True)]


@dataclass(frozen=True, kw_only=True)
class Difference(Paired):
    """The paired test of two evaluations by one metric, on their shared items."""

    pair: Pair
    metric: Metric
    slice: Slice
    n: int
    rows: list[int]  # of run a's data, on which the runs count differently for this metric
    p_holm: float | None = None  # only a task's headline metric has one

    @property
    def difference(self) -> float:
        return self.b - self.a

    @property
    def favours_b(self) -> bool:
        return (self.difference > 0) != self.metric.lower_is_better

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

    def texts(self) -> dict[str, str]:
        """Format a, b, detectable, the difference and its interval, all to the same decimals."""
        digits = 3 + extra_digits(self.metric, self.a, self.b)
        texts = {name: number(getattr(self, name), digits) for name in ("a", "b", "detectable")}
        difference, low, high = (f"{x:+.{digits}f}" for x in (self.difference, self.low, self.high))
        return texts | {"difference": difference, "interval": f"[{low}, {high}]"}

    def as_row(self) -> dict[str, Any]:
        score = {"metric": self.metric.name, "slice": dict(self.slice)}
        test = {n: getattr(self.metric if n == "lower_is_better" else self, n) for n in _ROW_FIELDS}
        return self.pair.context | score | test


@dataclass(frozen=True)
class RunComparison:
    differences: Sequence[Difference]
    warnings: Sequence[str]

    @property
    def pairs(self) -> list[Pair]:
        return list(dict.fromkeys(difference.pair for difference in self.differences))

    def disagreements(self) -> Iterator[dict[str, Any]]:
        return (row for pair in self.pairs for row in pair.disagreements())


def compare_runs(
    columns: Sequence[Column],
    names: Mapping[Path, str],
    metric: str | None = None,
    headlines_only: bool = False,
) -> RunComparison:
    """Compare the named runs with the first. What cannot be compared gets a warning."""
    baseline, *others = names
    compared, warnings = [], list[str]()
    for run in others:
        by_pair = []
        for pair in _pairs(columns, (baseline, run), names, warnings):
            tests = list(islice(_test(pair, metric), 1 if headlines_only or metric else None))
            warnings += _warnings(pair, tests, metric)
            if tests:
                by_pair.append(tests)
        # A task counts once in the correction, however many setups the runs have it in.
        main_ps = iter(holm([tests[0].p for tests in by_pair if tests[0].pair.is_main]))
        all_ps = holm([tests[0].p for tests in by_pair])
        for (first, *rest), p in zip(by_pair, all_ps, strict=True):
            compared += [replace(first, p_holm=next(main_ps) if first.pair.is_main else p), *rest]
    return RunComparison(compared, list(dict.fromkeys(warnings)))


def item_identity(item: ScoredItem) -> tuple[object, ...]:
    return item.key, item.slice.get("label"), item.slice.get("prompt"), item.turn


def _pairs(
    columns: Sequence[Column], runs: Sequence[Path], names: Mapping[Path, str], warnings: list[str]
) -> Iterator[Pair]:
    """Pair first the results with the same setup, unless they are trials, or else the main ones."""
    a, b = runs
    main_columns = [column for column in columns if column.is_main]
    unpaired = [{c.task: c.results[run] for c in main_columns if run in c.results} for run in runs]
    for task, result in sorted(unpaired[0].items(), key=lambda p: p[1].evaluation.manifest.created):
        # Two files of one task may still share some items, if neither run has another.
        files = [[name for name, r in side.items() if r.task == result.task] for side in unpaired]
        other = files[1][0] if list(map(len, files)) == [1, 1] else task
        if other in unpaired[1]:
            both = [c.results for c in columns if c.task == task and c.results.keys() >= {a, b}]
            alike = [(rs[a], rs[b]) for rs in both if rs[a].setup_id == rs[b].setup_id]
            main = unpaired[0].pop(task), unpaired[1].pop(other)
            size = min(r.size for r in main)
            fair = [pair for pair in alike if all(r.size >= size or not r.sample for r in pair)]
            distinct = {(id(x), id(y)): (x, y) for x, y in [*(fair or [main]), *alike]}
            for position, results in enumerate(distinct.values()):
                yield Pair(names[a], names[b], *results, is_main=not position)
    for run, lacking in (a, unpaired[1]), (b, unpaired[0]):
        if lacking:
            warnings.append(f"Not compared, since {names[run]} has none: {listing(lacking)}.")
    if all(unpaired) and any(r.definition.scorer == LOGGED for u in unpaired for r in u.values()):
        warnings.append("To pair lm-eval's logs with a task of yours, import them with --task.")


def _test(pair: Pair, metric: str | None) -> Iterator[Difference]:
    """Test each metric that both evaluations have, the headline first."""
    in_b = {(t.name, *t.slice.items()) for t in pair.b.tallies if not t.metric.on_request}
    others = (t for t in pair.a.tallies if (t.name, *t.slice.items()) in in_b and not metric)
    headline = shared_headline([pair.a, pair.b], metric)
    scores = filter(None, [headline, *(pair.a.find(t.name, t.slice) for t in others)])
    for like in {(score.name, *score.slice.items()): score for score in scores}.values():
        sources = ((result, result.find(like.name, like.slice)) for result in (pair.a, pair.b))
        tallies = [tally for r, score in sources if score and (tally := r.tally_of(score))]
        if len(tallies) == 2 and (shared := aligned(tallies)):
            positions = shared_positions(tallies[0].keys, tallies[1].keys)[0]
            unequal = np.flatnonzero((shared[0].counts != shared[1].counts).any(axis=1))
            rows = sorted(pair.a.tallied_rows[positions[index]] for index in unequal.tolist())
            test: dict[str, Any] = vars(paired(*shared)) | {"n": len(positions), "rows": rows}
            yield Difference(**test, pair=pair, metric=like.metric, slice=like.slice)
        elif like is headline and by_different_scorers(tally.metric for tally in tallies):
            return  # or another metric would pass for the headline


def _warnings(pair: Pair, tests: Sequence[Difference], metric: str | None) -> Iterator[str]:
    about = f"{pair.a.task} in {pair.run_a} (a) and {pair.run_b} (b)"
    if not tests:
        yield f"{about}: not compared, since {_why_not_compared(pair, metric)}."
        return
    a, b = differences([pair.a, pair.b])
    # Logs never have a task file's definition, so there only a cause shows that something differs.
    if a != b and (not pair.has_logs or pair.causes):
        yield f"{about}: the conditions differ (a: {a or 'defaults'}; b: {b or 'defaults'})."
    if pair.a.method != pair.b.method:
        yield f"{about}: the methods differ, so the difference is theirs as much as the models'."
    sizes = [len(result.tallies[0].keys) for result in (pair.a, pair.b)]
    if tests[0].n < max(sizes):
        calibrated = any(test.metric.variant == CALIBRATED for test in tests)
        yield (
            f"{about}: the items differ (a: {sizes[0]:,}; b: {sizes[1]:,}), so the scores are "
            f"those on the {tests[0].n:,} that both runs have."
            + (" Each run is still calibrated on all its own texts." if calibrated else "")
        )
    if not (metric or pair.has_one_headline):
        ending = "" if pair.listing_metrics else ", and the items that differ are not listed"
        yield f"{about}: the headline metrics differ, so {tests[0].metric.name} stands in{ending}."


def _why_not_compared(pair: Pair, metric: str | None) -> str:
    a, b = pair.a.tallies, pair.b.tallies
    if not a or not b:
        return f"there is {(pair.b if a else pair.a).why_no_score}, and so no score"
    if set(a[0].keys).isdisjoint(b[0].keys):
        hint = " (import with --task FILE to pair them)" if pair.has_logs else ""
        return f"the runs share no item{hint}"
    if by_different_scorers([pair.a.headline.metric, pair.b.headline.metric]):
        return DIFFERENT_SCORERS
    if metric:
        return f"the runs have no {metric} that can be tested item by item"
    return "the runs were scored on different labels or properties"


def _answer_fields(item: ScoredItem, metric: Metric, side: str) -> dict[str, Any]:
    fields = item.answer_by(metric)._asdict()
    fields |= {name: getattr(item, name) for name in ("prompt", "logprobs", "response")}
    return {f"{name}_{side}": value for name, value in fields.items()}
