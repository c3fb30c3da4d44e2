"""A task's scores under several wordings: their mean, their spread, and where they disagree."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import comb
from statistics import stdev

import numpy as np

from pagella import evalita
from pagella.audits.settings import AUDITED
from pagella.audits.variants import Variant, tagged, variant_warnings
from pagella.core.scores import Assessment, Estimate, Outcome, Score, Tally
from pagella.core.statistics import proportion
from pagella.evalita.bootstrap import estimate, resampled_counts
from pagella.evalita.decisions import Classified, Floats, classified
from pagella.evalita.metrics import OFFICIAL
from pagella.evalita.scoring import groups_of, subtasks

_NOTES = (
    "The score to quote is the mean, with its range: the best wording was picked on the test "
    "items, so its score is too high. The interval covers the choice of items, not of wordings.",
    "wording_disagreement is the share of items on which not all wordings give one answer, and "
    "wording_pair_disagreement the share on which two wordings differ, on average.",
)


def summarise(variants: Mapping[str, Variant]) -> Assessment:
    suite = AUDITED[next(iter(variants.values())).task]
    by_wording = {name: suite.assess(variant) for name, variant in variants.items()}
    assessments = list(by_wording.values())
    if suite is evalita.SUITE:
        means = list(_classification_means([classified(each) for each in variants.values()]))
    else:
        means = [_exam_mean(assessments)]

    scores = [replace(mean, metric=f"wording_mean_{mean.metric}") for mean in means]
    each_wording = []
    for mean in means:
        own = {name: _like(mean, each.scores) for name, each in by_wording.items()}
        scores += _spread(mean, [found.value or 0.0 for found in own.values()])
        each_wording += [
            Score(f"wording_{mean.metric}", found, {**mean.slice, "wording": name})
            for name, found in own.items()
        ]
    by_item = list(zip(*(each.outcomes for each in assessments), strict=True))
    places = [(mean.metric, mean.slice) for mean in means]
    return Assessment(
        [*scores, *_disagreement(by_item), *each_wording],
        outcomes=[
            tagged(outcome, "wording", name)
            for outcomes in by_item
            for name, outcome in zip(variants, outcomes, strict=True)
        ],
        references=[
            replace(reference, metric=f"wording_mean_{reference.metric}")
            for reference in assessments[0].references
            if reference.kind == "baseline" and (reference.metric, reference.slice) in places
        ],
        warnings=variant_warnings("wording", by_wording),
        notes=_NOTES,
        tallies=[
            _mean_tally(alike)
            for alike in zip(*(each.tallies for each in assessments), strict=True)
            if (alike[0].metric, alike[0].slice) in places
        ],
    )


def _exam_mean(assessments: Sequence[Assessment]) -> Score:
    tally = _mean_tally([each.tallies[0] for each in assessments])
    return Score("accuracy", proportion(tally.counts[:, 0].tolist(), tally.groups))


def _classification_means(runs: Sequence[Classified]) -> Iterator[Score]:
    """Every wording is scored on the same resamples, and calibrated again in each."""
    first = runs[0]
    metric, groups = first.task.metric, groups_of(first)
    for place, labels in subtasks(first):
        plain = [run.plain[label] for run in runs for label in labels]
        calibrated = [run.calibrated[label] for run in runs for label in labels]
        for suffix, decisions in [("", plain), ("_calibrated", calibrated)]:
            counts = resampled_counts(decisions, groups, first.settings.seed)
            values = np.mean([OFFICIAL[metric](each) for each in counts], axis=0)
            yield Score(metric + suffix, estimate(values, len(groups)), place)


def _like(wanted: Score, scores: Sequence[Score]) -> Estimate:
    place = wanted.metric, wanted.slice
    return next(score.estimate for score in scores if (score.metric, score.slice) == place)


def _spread(mean: Score, values: Sequence[float]) -> Iterator[Score]:
    n = mean.estimate.n
    yield Score(f"wording_range_{mean.metric}", Estimate(max(values) - min(values), n), mean.slice)
    yield Score(f"wording_sd_{mean.metric}", Estimate(stdev(values), n), mean.slice)


def _disagreement(by_item: Sequence[Sequence[Outcome]]) -> Iterator[Score]:
    groups = [outcomes[0].group for outcomes in by_item]
    answers = {"": [[outcome.prediction for outcome in outcomes] for outcomes in by_item]}
    if "prediction_calibrated" in by_item[0][0].details:
        answers["_calibrated"] = [
            [outcome.details["prediction_calibrated"] for outcome in outcomes]
            for outcomes in by_item
        ]
    for suffix, given in answers.items():
        shares = list(map(_differing_pairs, given))
        yield Score(f"wording_disagreement{suffix}", proportion([s > 0 for s in shares], groups))
        yield Score(f"wording_pair_disagreement{suffix}", proportion(shares, groups))


def _differing_pairs(answers: Sequence[str | None]) -> float:
    return 1 - sum(comb(times, 2) for times in Counter(answers).values()) / comb(len(answers), 2)


def _mean_tally(tallies: Sequence[Tally]) -> Tally:
    """The wordings' counts side by side, so that two runs are compared on their means."""
    first = replace(tallies[0], metric=f"wording_mean_{tallies[0].metric}")
    counts, score = [tally.counts for tally in tallies], first.value
    if score is None:
        return replace(first, counts=np.mean(counts, axis=0))

    def value(sums: Floats) -> Floats:
        return np.asarray(np.mean([score(part) for part in np.split(sums, len(counts), -1)], 0))

    return replace(first, counts=np.hstack(counts), value=value)
