"""A result's headline is the best evidence that it holds.

A corrected scorer comes before a faulty one and, where items are right or wrong, people's grades
come before automatic marks. The benchmark's official figure stays beside it.
"""

from dataclasses import replace
from statistics import fmean

import numpy as np

from pagella.kinds.questions import after_review, is_reviewed
from pagella.kinds.result import RIGHT_OR_WRONG, Result
from pagella.stats.scores import CORRECTED, REVIEWED, Outcome
from pagella.stats.tally import Doubt, Tally


def with_best_evidence(result: Result) -> Result:
    """`result` has the official figure first."""
    official, tallies = result.headline.metric, list(result.tallies)
    has_correction = official + CORRECTED in result.definition.metrics
    headline = official + CORRECTED if has_correction else official
    if result.is_written and official in RIGHT_OR_WRONG:
        doubt = _doubt(result)
        if doubt.is_reviewed:
            headline, by_item = REVIEWED, result.outcomes_by_item
            marks = [fmean(map(after_review, outcomes)) for outcomes in by_item]
            tallies = [tally for tally in tallies if tally.metric != REVIEWED]
            tallies.append(Tally.of_mean(REVIEWED, [outcomes[0] for outcomes in by_item], marks))
        tallies = [replace(t, doubt=doubt) if t.metric == headline else t for t in tallies]
    if headline == official:
        return replace(result, tallies=tallies)

    places = [score.slice for score in result.scores]
    baselines = [r for r in result.references if (r.kind, r.metric) == ("baseline", official)]
    return replace(
        result,
        scores=sorted(result.scores, key=lambda s: (places.index(s.slice), s.metric != headline)),
        tallies=sorted(tallies, key=lambda tally: tally.metric != headline),
        references=[*result.references, *(replace(r, metric=headline) for r in baselines)],
        official_metric=official,
    )


def _doubt(result: Result) -> Doubt:
    def is_doubtful(outcome: Outcome) -> bool:
        return bool(outcome.details["doubtful"] or not outcome.prediction)

    def is_open(outcome: Outcome) -> bool:
        return is_doubtful(outcome) and outcome.details["correct_reviewed"] is None

    bounds = [
        [
            fmean(bound if is_open(each) else after_review(each) for each in outcomes)
            for bound in (0, 1)
        ]
        for outcomes in result.outcomes_by_item
    ]
    doubtful = list(filter(is_doubtful, result.outcomes))
    graded = 1 - fmean(map(is_open, doubtful)) if doubtful else 1.0
    return Doubt(graded, np.array(bounds), any(map(is_reviewed, result.outcomes)))
