"""A result's headline is the best evidence that it holds.

A corrected scorer comes before a faulty one. Where items are right or wrong, a judge's verdicts on
the doubtful ones come before that, and people's grades before all. The benchmark's official figure
stays beside it.
"""

from dataclasses import replace
from statistics import fmean

import numpy as np

from pagella.core.task import JUDGE
from pagella.results.items import ScoredItem
from pagella.results.result import Result
from pagella.results.tallies import tally_of_mean
from pagella.stats.metric import ACCURACY, CORRECTED, JUDGED
from pagella.stats.tally import Doubt


def with_best_evidence(result: Result) -> Result:
    """Put the best evidence first, in a result that has the official figure there."""
    first, tallies = result.headline.metric, list(result.tallies)
    # The judge's plain accuracy cannot stand for a weighted score, which needs its own variant.
    better = [(first if first.from_counts else ACCURACY).with_variant(JUDGED).name]
    better += [] if first.is_users else [first.with_variant(CORRECTED).name]
    headline = next((t.metric for name in better for t in tallies if t.name == name), first)
    if result.is_written and headline.is_binary:
        doubt = _doubt(result)
        if doubt.is_reviewed:
            headline = headline.reviewed()
            tallies = [tally for tally in tallies if tally.name != headline.name]
            tallies.append(
                tally_of_mean(headline, result.by_item, lambda item: item.correct_after_review)
            )
        tallies = [replace(t, doubt=doubt) if t.name == headline.name else t for t in tallies]
    if headline == first:
        return replace(result, tallies=tallies)

    slices, name = [score.slice for score in result.scores], headline.name
    baselines = [r for r in result.references if (r.kind, r.metric) == ("baseline", first.name)]
    return replace(
        result,
        scores=sorted(result.scores, key=lambda s: (slices.index(s.slice), s.name != name)),
        tallies=sorted(tallies, key=lambda tally: tally.name != name),
        references=[*result.references, *(replace(r, metric=name) for r in baselines)],
        official_metric=result.official_metric or first.name,
    )


def _doubt(result: Result) -> Doubt:
    def is_doubtful(item: ScoredItem) -> bool:
        # Any verdict of a judge may be wrong, so grading one run alone would tilt a comparison.
        return item.doubtful or not item.prediction or result.definition.scorer == JUDGE

    def is_open(item: ScoredItem) -> bool:
        return is_doubtful(item) and item.grade is None

    bounds = [
        [fmean(bound if is_open(i) else i.correct_after_review for i in items) for bound in (0, 1)]
        for items in result.by_item
    ]
    doubtful = list(filter(is_doubtful, result.items))
    graded = 1 - fmean(map(is_open, doubtful)) if doubtful else 1.0
    return Doubt(graded, np.array(bounds), any(item.is_reviewed for item in result.items))
