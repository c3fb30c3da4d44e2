"""The paper's four comparisons, each as a success rate and as a correlation."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pagella.benchmarks.constraints.trials import Trial
from pagella.stats import stratified
from pagella.stats.metric import Metric
from pagella.stats.scores import Estimate, Score
from pagella.stats.tally import Tally

ByProperty = Mapping[str, Sequence[Trial]]


@dataclass(frozen=True)
class Comparison:
    name: str
    expected: Callable[[Trial], int | None]
    found: Callable[[Trial], int | None]
    covers: Callable[[Trial], bool] = lambda trial: True

    @property
    def success(self) -> Metric:
        return Metric(f"{self.name}_success")

    @property
    def correlation(self) -> Metric:
        return Metric(f"{self.name}_spearman", low=-1)

    def hit(self, trial: Trial) -> bool | None:
        """None for a trial that is left out. A count that is missing fails."""
        if not self.covers(trial):
            return None
        return self.found(trial) is not None and self.found(trial) == self.expected(trial)


GENERATION = Comparison("generation", lambda t: t.item.value, lambda t: t.parser_count)
CONSISTENCY = Comparison("consistency", lambda t: t.item.value, lambda t: t.own_count)
CONSISTENCY_PLUS = Comparison(
    "consistency_plus",
    lambda t: t.item.value,
    lambda t: t.own_count,
    covers=lambda t: t.parser_count == t.item.value,
)
RECOGNITION = Comparison("recognition", lambda t: t.parser_count, lambda t: t.own_count)


def strata(trials: Sequence[Trial]) -> list[int]:
    return [trial.item.value for trial in trials]


def averaged(
    metric: Metric,
    estimates: Mapping[str, Estimate],
    mean: Callable[[Sequence[Estimate]], Estimate],
) -> list[Score]:
    """The mean over properties, then each property's own score."""
    own = [Score(metric, estimate, {"property": name}) for name, estimate in estimates.items()]
    return [Score(metric, mean(list(estimates.values()))), *own]


def comparison_scores(comparison: Comparison, properties: ByProperty) -> list[Score]:
    successes = {
        name: stratified.share([comparison.hit(trial) for trial in trials], strata(trials))
        for name, trials in properties.items()
    }
    correlations = {name: _correlation(comparison, trials) for name, trials in properties.items()}
    return [
        *averaged(comparison.success, successes, stratified.mean_share),
        *averaged(comparison.correlation, correlations, stratified.mean_correlation),
        *_success_by_value(comparison, properties),
    ]


def _correlation(comparison: Comparison, trials: Sequence[Trial]) -> Estimate:
    pairs, kept = [], []
    for trial in filter(comparison.covers, trials):
        expected, found = comparison.expected(trial), comparison.found(trial)
        if expected is not None and found is not None:
            pairs.append((expected, found))
            kept.append(trial)
    return stratified.spearman(pairs, strata(kept))


def _success_by_value(comparison: Comparison, properties: ByProperty) -> Iterator[Score]:
    """By the value that was expected. Within one value there is nothing to correlate."""
    for name, trials in properties.items():
        hits: dict[int, list[bool | None]] = {}
        for trial in trials:
            if (value := comparison.expected(trial)) is not None:
                hits.setdefault(value, []).append(comparison.hit(trial))
        for value in sorted(hits):
            estimate = stratified.share(hits[value], [value] * len(hits[value]))
            place: dict[str, str | int] = {"property": name, "value": value}
            yield Score(comparison.success, estimate, place, detail=True)


def average_tally(comparison: Comparison, properties: ByProperty) -> Tally:
    """The average success, for a paired test. Trials pair by property, value and sample."""
    trials = [trial for own in properties.values() for trial in own]
    keys = [trial.item.key() for trial in trials]
    hits = np.array([[comparison.hit(trial)] for trial in trials], dtype=float)
    if len({len(own) for own in properties.values()}) == 1:
        return Tally(comparison.success, keys, keys, hits)

    # --limit leaves properties of unequal size, and they still weigh the same.
    member = np.array([[t.item.property == name for name in properties] for t in trials], float)

    def mean_over_properties(sums: stratified.Vector) -> stratified.Vector:
        successes, sizes = np.split(sums, 2, axis=-1)
        total = (successes / np.maximum(sizes, 1)).sum(axis=-1)
        return np.asarray(total / np.maximum((sizes > 0).sum(axis=-1), 1))

    each = np.eye(len(properties))
    examples = np.stack([np.hstack([each, each]), np.hstack([0 * each, each])])
    counts = np.hstack([hits * member, member])
    metric = replace(comparison.success, from_counts=mean_over_properties, examples=examples)
    return Tally(metric, keys, keys, counts)
