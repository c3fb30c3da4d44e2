"""Test each run's difference from a baseline, on the tasks and items that they share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from pagella.core.errors import listing
from pagella.core.task import LM_EVAL, LOGGED
from pagella.report.causes import Cause, ItemPairs, find_causes
from pagella.report.formatting import extra_digits, number, signed
from pagella.report.selection import DIFFERENT_SCORERS, Column, shared_headline
from pagella.results.conditions import differences
from pagella.results.drift import Drift, drift
from pagella.results.items import ScoredItem
from pagella.results.result import Result
from pagella.stats.metric import CALIBRATED, GOLD_PROBABILITY, Metric
from pagella.stats.paired import FEWEST_GROUPS, SIGNIFICANCE, Paired, holm, paired
from pagella.stats.scores import Slice
from pagella.stats.tally import Tally, aligned, by_different_scorers, shared_positions

COUNTED_DIFFERENTLY = (
    "the runs were scored on different labels or properties, or averaged otherwise"
)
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
    names: tuple[str, str]  # of a and b, in sentences

    @property
    def has_one_headline(self) -> bool:
        like = shared_headline([self.a, self.b])
        return all(like and r.find(like.name, like.slice) == r.headline for r in (self.a, self.b))

    @property
    def has_logs(self) -> bool:
        return _keeps_logged_marks(self.a) or _keeps_logged_marks(self.b)

    @property
    def context(self) -> dict[str, Any]:
        names = {"evaluation_a": self.a.evaluation.name, "evaluation_b": self.b.evaluation.name}
        return {"run_a": self.run_a, "run_b": self.run_b, "task": self.a.task} | names

    @cached_property
    def drift(self) -> Drift | None:
        by_likelihood = {self.a.method, self.b.method} in ({"likelihood"}, {"mask"})
        return drift(self.item_pairs) if by_likelihood and self.item_pairs else None

    @cached_property
    def causes(self) -> list[Cause]:
        return find_causes(self.a, self.b, self.item_pairs, self.names)

    @cached_property
    def item_pairs(self) -> ItemPairs:
        a, b = self.a.items, self.b.items
        identities = ([item_identity(item, r) for item in r.items] for r in (self.a, self.b))
        positions = shared_positions(*identities)
        return [(a[i], b[j]) for i, j in zip(*positions, strict=True)]

    def tallies(self, metric: Metric, slice_: Slice) -> list[Tally]:
        """Find each run's tally of a score, if it has one."""
        sources = ((result, result.find(metric.name, slice_)) for result in (self.a, self.b))
        return [tally for r, score in sources if score and (tally := r.tally_of(score))]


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
        """Of run b against the baseline, as `--json` gives it."""
        if not self.rows:
            return "the same score on every item"
        if self.differing_groups < FEWEST_GROUPS:
            return "too few disagreements: significance is impossible"
        if self.needs_grading:
            return "no clear difference until the doubtful replies are graded"
        if self.significant:
            direction = "better" if self.favours_b else "worse"
            return direction + (", without correction" if self.p_holm is None else "")
        return "no clear difference" + (" after correction" if self.p < SIGNIFICANCE else "")

    @property
    def summary(self) -> str:
        """The verdict for a reader: it names the run, and needs no word of statistics."""
        if not self.rows or self.needs_grading:
            return self.verdict
        if self.differing_groups < FEWEST_GROUPS:
            return "too few items differ to tell"
        if self.significant:
            claim = f"{self.pair.names[1]} is {'better' if self.favours_b else 'worse'}"
            return claim + (", by this test alone" if self.p_holm is None else "")
        among_many = ", given the number of tasks" if self.p < SIGNIFICANCE else ""
        return f"no clear difference{among_many}"

    def disagreements(self) -> Iterator[dict[str, Any]]:
        """Yield the items (and labels) that only one run has right, or that score differently."""
        pair, scores = self.pair, self._item_scores()
        metrics = [tally.metric for tally in pair.tallies(self.metric, self.slice)]
        for a, b in pair.item_pairs:
            if scores is None:
                differs = a.answer_by(metrics[0]).correct != b.answer_by(metrics[1]).correct
            else:
                differs = a.row in scores
            if differs:
                item = {"row": a.row, "slice": dict(a.slice), "gold": a.gold}
                item |= _answer_fields(a, metrics[0], "a") | {"row_b": b.row}
                item |= _answer_fields(b, metrics[1], "b") | (scores[a.row] if scores else {})
                yield pair.context | item

    def _item_scores(self) -> dict[int, dict[str, float]] | None:
        """Score each differing item alone, by row. None for a metric of right and wrong answers."""
        is_of_classes = self.pair.a.kind == "label" and not self.metric.is_users
        tallies = self.pair.tallies(self.metric, self.slice)
        is_binary = all(tally.metric.is_binary for tally in tallies)
        if is_binary or (is_of_classes and self.metric != GOLD_PROBABILITY):
            return None
        a, b = shared = aligned(tallies)
        return {
            row: {"score_a": _item_score(a, position), "score_b": _item_score(b, position)}
            for position, row in _differing_rows(self.pair, tallies, shared).items()
        }

    def texts(self) -> dict[str, str]:
        """Format a, b, detectable, the difference and its interval, all to the same decimals."""
        digits = 3 + extra_digits(self.metric, self.a, self.b)
        texts = {name: number(getattr(self, name), digits) for name in ("a", "b", "detectable")}
        difference, low, high = (signed(x, digits) for x in (self.difference, self.low, self.high))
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
    def headlines(self) -> list[Difference]:
        """The first test of each pair, which gives its verdict."""
        return [test for test in self.differences if test.p_holm is not None]

    @property
    def pairs(self) -> list[Pair]:
        return [test.pair for test in self.headlines]

    def disagreements(self) -> Iterator[dict[str, Any]]:
        return (row for test in self.headlines for row in test.disagreements())


def compare_runs(
    columns: Sequence[Column],
    names: Mapping[Path, str],
    metric: str | None = None,
    headlines_only: bool = False,
    short_names: Mapping[Path, str] | None = None,
) -> RunComparison:
    """Compare the named runs with the first. What cannot be compared gets a warning.

    Sentences call the runs by their `short_names`, if there are any.
    """
    baseline, *others = names
    compared, warnings = [], list[str]()
    for run in others:
        by_pair = []
        for pair in _pairs(columns, (baseline, run), names, short_names or names, warnings):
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


def overall_verdict(headlines: Sequence[Difference]) -> str:
    """Say on which of several tasks one run is clearly better than the baseline, and worse."""
    a, b = headlines[0].pair.names
    tests = [test for test in headlines if test.pair.is_main]
    clear = [
        f"{direction} on {len(tasks)} of {len(tests)} tasks ({listing(tasks, 4)})"
        for direction, favours_b in (("better", True), ("worse", False))
        if (tasks := [t.pair.a.task for t in tests if t.significant and t.favours_b == favours_b])
    ]
    if not clear:
        return f"None of the {len(tests)} tasks shows a clear difference between {b} and {a}."
    return f"Against {a}, {b} is clearly {', and '.join(clear)}."


def item_identity(item: ScoredItem, result: Result) -> tuple[object, ...]:
    return item.key, result.label_of(item), item.slice.get("prompt"), item.turn


def _keeps_logged_marks(result: Result) -> bool:
    return result.evaluation.manifest.is_of_logs and result.definition.scorer in (LOGGED, LM_EVAL)


def _pairs(
    columns: Sequence[Column],
    runs: Sequence[Path],
    names: Mapping[Path, str],
    short_names: Mapping[Path, str],
    warnings: list[str],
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
                spoken = short_names[a], short_names[b]
                yield Pair(names[a], names[b], *results, is_main=not position, names=spoken)
    for run, lacking in (a, unpaired[1]), (b, unpaired[0]):
        if lacking:
            warnings.append(f"Not compared, since {names[run]} has none: {listing(lacking)}.")
    if all(unpaired) and any(_keeps_logged_marks(r) for u in unpaired for r in u.values()):
        warnings.append("To pair lm-eval's logs with a task of yours, import them with --task.")


def _test(pair: Pair, metric: str | None) -> Iterator[Difference]:
    """Test each metric that both evaluations have, the headline first."""
    in_b = {(t.name, *t.slice.items()) for t in pair.b.tallies if not t.metric.on_request}
    others = (t for t in pair.a.tallies if (t.name, *t.slice.items()) in in_b and not metric)
    headline = shared_headline([pair.a, pair.b], metric)
    scores = filter(None, [headline, *(pair.a.find(t.name, t.slice) for t in others)])
    for like in {(score.name, *score.slice.items()): score for score in scores}.values():
        tallies = pair.tallies(like.metric, like.slice)
        if len(tallies) == 2 and (shared := aligned(tallies)):
            rows = sorted(_differing_rows(pair, tallies, shared).values())
            test: dict[str, Any] = vars(paired(*shared)) | {"n": len(shared[0].keys), "rows": rows}
            yield Difference(**test, pair=pair, metric=like.metric, slice=like.slice)
        elif like is headline and _are_scored_differently(tallies):
            return  # or another metric would pass for the headline


def _are_scored_differently(unaligned: Sequence[Tally]) -> bool:
    are_recounted = len(unaligned) == 2 and all(tally.basis for tally in unaligned)
    return are_recounted or by_different_scorers(tally.metric for tally in unaligned)


def _differing_rows(
    pair: Pair, tallies: Sequence[Tally], shared: Sequence[Tally]
) -> dict[int, int]:
    """Map the position of each shared item that counts differently to its row in a's data."""
    positions = shared_positions(tallies[0].keys, tallies[1].keys)[0]
    unequal = np.flatnonzero((shared[0].counts != shared[1].counts).any(axis=1))
    return {index: pair.a.tallied_rows[positions[index]] for index in unequal.tolist()}


def _item_score(tally: Tally, position: int) -> float:
    return float(tally.on([position]).score(tally.counts[position]))


def _warnings(pair: Pair, tests: Sequence[Difference], metric: str | None) -> Iterator[str]:
    about = f"{pair.a.task} in {' and '.join(pair.names)}"

    def by_run(*values: str) -> str:
        return "; ".join(map("{}: {}".format, pair.names, values))

    if not tests:
        yield f"{about}: not compared, since {_why_not_compared(pair, metric)}."
        return
    a, b = differences([pair.a, pair.b])
    # Logs never have a task file's definition, so there only a cause shows that something differs.
    if a != b and (not pair.has_logs or pair.causes):
        yield f"{pair.a.task}: the conditions differ ({by_run(a or 'defaults', b or 'defaults')})."
    if pair.a.method != pair.b.method:
        yield f"{about}: the methods differ, so the difference is theirs as much as the models'."
    sizes = [len(result.tallies[0].keys) for result in (pair.a, pair.b)]
    if tests[0].n < max(sizes):
        calibrated = any(test.metric.variant == CALIBRATED for test in tests)
        yield (
            f"{pair.a.task}: the items differ ({by_run(*map('{:,}'.format, sizes))}), so the "
            f"scores are those on the {tests[0].n:,} that both runs have."
            + (" Each run is still calibrated on all its own texts." if calibrated else "")
        )
    if not (metric or pair.has_one_headline):
        yield f"{about}: the headline metrics differ, so {tests[0].metric.name} stands in."


def _why_not_compared(pair: Pair, metric: str | None) -> str:
    a, b = pair.a.tallies, pair.b.tallies
    if pair.a.scores and pair.b.scores and not (a and b):
        return "its figures cannot be tested item by item"
    if not a or not b:
        return f"there is {(pair.b if a else pair.a).why_no_score}, and so no score"
    if set(a[0].keys).isdisjoint(b[0].keys):
        hint = " (import with --task FILE to pair them)" if pair.has_logs else ""
        return f"the runs share no item{hint}"
    if by_different_scorers([pair.a.headline.metric, pair.b.headline.metric]):
        return DIFFERENT_SCORERS
    if metric:
        return f"the runs have no {metric} that can be tested item by item"
    return COUNTED_DIFFERENTLY


def _answer_fields(item: ScoredItem, metric: Metric, side: str) -> dict[str, Any]:
    fields = item.answer_by(metric)._asdict()
    fields |= {name: getattr(item, name) for name in ("prompt", "logprobs", "response")}
    return {f"{name}_{side}": value for name, value in fields.items()}
