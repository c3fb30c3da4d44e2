"""From the likelihoods of each shard's orders to a p-value, its control, and plain words."""

import zlib
from collections.abc import Sequence
from math import inf, log, sqrt
from statistics import fmean, stdev

from scipy.special import stdtr, stdtrit

from pagella.audits.shards import Shard
from pagella.core.digests import digest
from pagella.results.items import ScoredItem
from pagella.results.result import Result
from pagella.stats.metric import Metric
from pagella.stats.scores import Estimate, Score
from pagella.store.evaluation import Evaluation

_FLAGGED = 0.01
_PREDICTABLE = 0.05  # zlib sees less of an order than a model does, so it gets an easier test
_LIMITS = (
    "The test sees only training on this file in this order. It misses questions that were seen "
    "reordered, reworded, translated or in their original booklets, and a file seen only once or "
    "twice; nor does it say how much a score gained."
)


def judge(
    evaluation: Evaluation,
    shards: Sequence[Shard],
    texts: Sequence[Sequence[str]],
    logprobs: Sequence[Sequence[float]],
    declared: bool,
) -> Result:
    """`texts` and `logprobs` have each shard's published order first."""
    gains = list(map(gain, logprobs))
    control_gains = [gain(list(map(zlib_logprob, orders))) for orders in texts]
    (model, p), (control, control_p) = t_test(gains), t_test(control_gains)
    sealed = shards[0].sealed
    verdict, warnings = _in_words(p, control_p, proven_random=sealed and not declared)
    return Result(
        evaluation,
        scores=[
            Score(Metric("contamination_p"), Estimate(p, len(shards))),
            Score(Metric("zlib_control_p"), Estimate(control_p, len(shards))),
            Score(Metric("contamination_gain", -inf, inf), model),
            Score(Metric("zlib_control_gain", -inf, inf), control),
        ],
        items=list(map(_outcome, shards, logprobs, control_gains)),
        warnings=warnings,
        notes=[
            verdict,
            _LIMITS,
            "A gain is how much likelier a shard's published order is than its shuffles, in nats.",
        ],
    )


def gain(logprobs: Sequence[float]) -> float:
    # Rounded, so that the last digits of a sum never pass for a preference.
    return round(logprobs[0] - fmean(logprobs[1:]), 6)


def zlib_logprob(text: str) -> float:
    """A compressor is a language model that was trained on nothing."""
    return -log(256) * len(zlib.compress(text.encode(), 9))


def t_test(gains: Sequence[float]) -> tuple[Estimate, float]:
    """The mean gain, and the one-sided p-value for its being above 0."""
    n, mean = len(gains), fmean(gains)
    stderr = stdev(gains) / sqrt(n)
    t = mean / stderr if stderr else inf if mean > 0 else -inf
    reach = float(stdtrit(n - 1, 0.975)) * stderr
    return Estimate(mean, n, stderr, mean - reach, mean + reach), float(stdtr(n - 1, -t))


def _in_words(p: float, control_p: float, proven_random: bool) -> tuple[str, list[str]]:
    """The verdict, and a warning where a table of p-values alone would mislead."""
    figures = f"p = {p:.2g}; zlib control, p = {control_p:.2g}"
    if control_p < (_FLAGGED if proven_random else _PREDICTABLE):
        return (
            f"Inconclusive ({figures}): the order is predictable without training, since zlib, "
            "which has learnt nothing, prefers it to its shuffles.",
            ["The contamination test is inconclusive here: do not quote its p-value."],
        )
    if p >= _FLAGGED:
        return (
            f"Not flagged ({figures}): at p < {_FLAGGED} the model shows no preference for the "
            "published order. That does not show that it never saw the questions.",
            [],
        )
    if proven_random:
        meaning = "That order is random, so the model was very probably trained on this file."
    else:
        meaning = (
            "That suggests training on this file, if the order is arbitrary: a model may also "
            "notice a pattern in it that zlib cannot."
        )
    return (
        f"Flagged ({figures}): the model prefers the published order to its shuffles. {meaning}",
        ["The model may have been trained on this benchmark, which would raise its scores."],
    )


def _outcome(shard: Shard, logprobs: Sequence[float], control_gain: float) -> ScoredItem:
    key = digest(shard.units)[:16]
    return ScoredItem(
        marks={},
        row=shard.row,
        key=key,
        group=key,
        prompt="".join(shard.units),
        gold=None,
        prediction=None,
        correct=None,
        logprobs={"published": logprobs[0], "shuffled": fmean(logprobs[1:])},
        details={"units": len(shard.units), "gain": gain(logprobs), "zlib_gain": control_gain},
    )
