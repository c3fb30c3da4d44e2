"""The paper's four comparisons, each as a success rate and as a correlation."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pagella.kinds.constraints.trials import Trial
from pagella.stats import stratified
from pagella.stats.bootstrap import CountMetric
from pagella.stats.scores import Estimate, Score
from pagella.stats.tally import Tally

ByProperty = Mapping[str, Sequence[Trial]]


@dataclass(frozen=True)
class Comparison:
    name: str
    expected: Callable[[Trial], int | None]
    found: Callable[[Trial], int | None]
    covers: Callable[[Trial], bool] = lambda trial: True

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
    metric: str,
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
        *averaged(f"{comparison.name}_success", successes, stratified.mean_share),
        *averaged(f"{comparison.name}_spearman", correlations, stratified.mean_correlation),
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
            yield Score(f"{comparison.name}_success", estimate, place, detail=True)


def average_tally(comparison: Comparison, properties: ByProperty) -> Tally:
    """The average success, for a paired test. Trials pair by property, value and sample."""
    metric = f"{comparison.name}_success"
    trials = [trial for own in properties.values() for trial in own]
    keys = [trial.item.key() for trial in trials]
    hits = np.array([[comparison.hit(trial)] for trial in trials], dtype=float)
    if len({len(own) for own in properties.values()}) == 1:
        return Tally(metric, keys, keys, hits)

    # --limit leaves properties of unequal size, and they still weigh the same.
    member = np.array([[t.item.property == name for name in properties] for t in trials], float)

    def mean_over_properties(sums: stratified.Vector) -> stratified.Vector:
        successes, sizes = np.split(sums, 2, axis=-1)
        total = (successes / np.maximum(sizes, 1)).sum(axis=-1)
        return np.asarray(total / np.maximum((sizes > 0).sum(axis=-1), 1))

    each = np.eye(len(properties))
    examples = np.stack([np.hstack([each, each]), np.hstack([0 * each, each])])
    counts = np.hstack([hits * member, member])
    return Tally(metric, keys, keys, counts, CountMetric(mean_over_properties, examples))
