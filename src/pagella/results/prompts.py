"""Joining the results of one task under several prompts, or under an audit's conditions."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import stdev
from typing import Any

from pagella.results.items import ScoredItem
from pagella.results.result import Result
from pagella.stats.scores import Estimate, Score

_BEST_NOTE = (
    "The score to quote is the mean over the prompts, whose interval resamples items, each with "
    "all its prompts. The best prompt was chosen on the test set, so its score is too high."
)
_CPS_NOTE = (
    "CPS, the leaderboard's figure, is the best prompt's score × (1 − its lead over the mean)."
)


def over_prompts(mean: Result, by_prompt: Mapping[int, Result]) -> Result:
    """Add each prompt's own scores, and the best prompt's, to the mean over the prompts."""
    scores = list(mean.scores)
    notes = [note for result in by_prompt.values() for note in result.notes]
    if len(by_prompt) > 1:
        headline, results = mean.headline, list(by_prompt.values())
        values = [estimate_of(headline, result).value or 0.0 for result in results]
        summary = {"best_prompt": min(values) if headline.metric.lower_is_better else max(values)}
        if mean.definition.cps and (headline.metric.worst, headline.metric.best) == (0, 1):
            summary = {"cps": combined_score(values), **summary}
            notes.insert(0, _CPS_NOTE)
        # An interval around a maximum that was picked on these items would mislead.
        for variant, value in summary.items():
            estimate = Estimate(value, headline.estimate.n)
            scores.append(Score(headline.metric.with_variant(variant), estimate, headline.slice))
        for name, estimate in spread(headline, results).items():
            metric = headline.metric.spread(f"{headline.name}_{name}")
            scores.append(Score(metric, estimate, headline.slice))
        notes.insert(0, _BEST_NOTE)
    compared = {(t.name, *t.slice.items()) for t in mean.tallies if not t.metric.on_request}
    for number, result in by_prompt.items():
        for score in result.scores:
            if score.slice.keys() <= {"subtask", "class", "label"}:
                detail = (score.name, *score.slice.items()) not in compared
                slice_ = {**score.slice, "prompt": number}
                scores.append(replace(score, slice=slice_, detail=detail))
    return replace(
        mean,
        scores=scores,
        items=[replace(item, prompt_number=n) for n, item in side_by_side("prompt", by_prompt)],
        warnings=merged_warnings("prompt", by_prompt),
        notes=list(dict.fromkeys(notes)),
    )


def combined_score(scores: Sequence[float]) -> float:
    """Return Evalita-LLM's CPS: the best prompt's score, lowered by its lead over the mean."""
    best = max(scores)
    return best * (1 - (best - sum(scores) / len(scores)))


def spread(mean: Score, results: Sequence[Result]) -> dict[str, Estimate]:
    """Measure how far the results lie apart, by the metric and on the slice of `mean`."""
    values, n = [estimate_of(mean, result).value or 0.0 for result in results], mean.estimate.n
    return {"range": Estimate(max(values) - min(values), n), "sd": Estimate(stdev(values), n)}


def estimate_of(like: Score, result: Result) -> Estimate:
    return next(s.estimate for s in result.scores if (s.name, s.slice) == (like.name, like.slice))


def side_by_side(column: str, results: Mapping[Any, Result]) -> Iterator[tuple[Any, ScoredItem]]:
    """Yield each item once for each result, whose name joins its slice under `column`."""
    for items in zip(*(result.items for result in results.values()), strict=True):
        for name, item in zip(results, items, strict=True):
            yield name, replace(item, slice={**item.slice, column: name})


def merged_warnings(noun: str, results: Mapping[Any, Result]) -> list[str]:
    """Return each warning once, with the names of the results that gave it unless all did."""
    sources = defaultdict(list)
    for name, result in results.items():
        for warning in result.warnings:
            sources[warning].append(str(name))
    return [
        warning if len(names) == len(results) else f"In {noun} {', '.join(names)}: {warning}"
        for warning, names in sources.items()
    ]
