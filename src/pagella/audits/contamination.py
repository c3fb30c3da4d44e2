"""The contamination audit: is the published order likelier than shuffles of it?

This is the sharded test of Oren et al. (2023), Proving Test Set Contamination in Black Box
Language Models.
"""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from math import inf, log, sqrt
from pathlib import Path
from statistics import fmean, stdev

from scipy.special import stdtr, stdtrit

from pagella.audits import seals, shards
from pagella.audits.shards import Entry, Shard
from pagella.core.digests import digest, sample
from pagella.core.errors import InputError
from pagella.core.options import KIND_DEFAULTS, Options
from pagella.core.requests import Capabilities, Prompt, Scored, ScoreRequest
from pagella.core.stages import Stage
from pagella.core.task import Task
from pagella.data.dataset import Dataset
from pagella.results.items import ScoredItem
from pagella.results.result import Result
from pagella.stats.metric import Metric
from pagella.stats.scores import Estimate, Score
from pagella.store.evaluation import Evaluation
from pagella.task.items import Item
from pagella.task.plan import Plan
from pagella.task.read import Data
from pagella.task.read import read as read_task

_STAGE = "orders"
_FEWEST_SHARDS = 10  # for the t-test to hold
_FLAGGED = 0.01
_PREDICTABLE = 0.05  # zlib sees less of an order than a model does, so it gets an easier test
_LIMITS = (
    "The test sees only training on this file in this order. It misses questions that were seen "
    "reordered, reworded, translated or in their original booklets, and a file seen only once or "
    "twice; nor does it say how much a score gained."
)
_GAIN = "A gain is how much likelier a shard's published order is than its shuffles, in nats."
_BROKEN_SEAL = (
    "The file was sealed, but its rows have since been changed or moved, so it is taken as "
    "unsealed: use the file as published, or pass --sealed if the order is still the same."
)


def read(task: Task, data: Data, options: Options) -> Dataset[Shard]:
    dataset = _read_all_rows(task, data, options)
    table = None if task.layouts else dataset.table
    warnings, sealed = list(dataset.warnings), options.sealed

    if table and table.find(seals.COLUMN) and seals.is_intact(table):
        entries = [Entry(row, line) for row, line in enumerate(seals.published_lines(table), 1)]
        warnings, sealed = [], True  # rows that no score could use are shuffled with the rest
    else:
        entries = list(map(shards.entry_of, dataset.items))
    if sealed:
        options.refuse(["by", "group"], "on a sealed file, where every row moves alone")
    elif table and table.find(seals.COLUMN):
        warnings.append(_BROKEN_SEAL)

    stretches = [[[entry] for entry in entries]] if sealed else shards.exchangeable(entries)
    all_shards = shards.cut(stretches, options.shards, options.shard_size, sealed)
    if len(all_shards) < _FEWEST_SHARDS:
        reason = "" if sealed else " once those that share a passage or a numbering stay together"
        raise InputError(
            f"Too little of {dataset.source.name} is exchangeable for a p-value: its "
            f"{len(entries):,} rows make {len(all_shards)} of the {_FEWEST_SHARDS} shards needed"
            f"{reason}. Use more data; a sealed file needs about {3 * _FEWEST_SHARDS} rows."
        )
    chosen = sample(all_shards, options.shards, options.seed)
    return Dataset(dataset.source, chosen, len(all_shards), warnings, columns=dataset.columns)


def plan(task: Task, dataset: Dataset[Shard], options: Options, model: Capabilities) -> Plan:
    no_prompt = Prompt("", separator="")
    requests = {
        str(shard.row): ScoreRequest(no_prompt, shard.texts(options.permutations, options.seed))
        for shard in dataset.items
    }
    stage = Stage(_STAGE, "score", lambda _: requests)
    return Plan(task, _audit_options(task, options), dataset, [stage])


def result(evaluation: Evaluation) -> Result:
    options, tested = evaluation.options, evaluation.items(Shard)
    outputs = evaluation.outputs(_STAGE, Scored)
    items = [_score_shard(shard, outputs[str(shard.row)].logprobs, options) for shard in tested]
    model, p = t_test([item.details["gain"] for item in items])
    control, control_p = t_test([item.details["zlib_gain"] for item in items])
    verdict, warnings = _verdict(
        p, control_p, proven_random=tested[0].sealed and not options.sealed
    )
    extent = (
        f"The test took {len(tested):,} of {evaluation.manifest.data.size:,} shards, "
        f"{sum(len(shard.units) for shard in tested):,} units in all, and compared each shard "
        f"with up to {options.permutations:,} shuffles of it."
    )
    scores = [
        Score(Metric("contamination_p"), Estimate(p, len(tested))),
        Score(Metric("zlib_control_p"), Estimate(control_p, len(tested))),
        Score(Metric("contamination_gain", -inf, inf), model),
        Score(Metric("zlib_control_gain", -inf, inf), control),
    ]
    notes = [verdict, _LIMITS, _GAIN, extent]
    return Result(evaluation, scores, items, warnings=warnings, notes=notes)


def _score_shard(shard: Shard, logprobs: Sequence[float], options: Options) -> ScoredItem:
    """Compare the published order, whose log-probability comes first, with the shuffles."""
    key = digest(shard.units)[:16]
    control = list(map(zlib_logprob, shard.texts(options.permutations, options.seed)))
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
        details={"units": len(shard.units), "gain": gain(logprobs), "zlib_gain": gain(control)},
    )


def gain(logprobs: Sequence[float]) -> float:
    # Rounded, so that the last digits of a sum never pass for a preference.
    return round(logprobs[0] - fmean(logprobs[1:]), 6)


def zlib_logprob(text: str) -> float:
    """Score a text with a compressor, which is a language model that was trained on nothing."""
    return -log(256) * len(zlib.compress(text.encode(), 9))


def t_test(gains: Sequence[float]) -> tuple[Estimate, float]:
    """Return the mean gain, and the one-sided p-value for its being above 0."""
    n, mean = len(gains), fmean(gains)
    stderr = stdev(gains) / sqrt(n)
    t = mean / stderr if stderr else inf if mean > 0 else -inf
    margin = float(stdtrit(n - 1, 0.975)) * stderr
    return Estimate(mean, n, stderr, mean - margin, mean + margin), float(stdtr(n - 1, -t))


def _verdict(p: float, control_p: float, proven_random: bool) -> tuple[str, list[str]]:
    """Put the p-values into words, with a warning where they alone would mislead."""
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


def seal(task: Task, data: Data, options: Options, out: Path) -> None:
    if task.layouts:
        raise InputError(f"{task.name} has a layout of its own, and so cannot be sealed.")
    dataset = _read_all_rows(task, data, options)
    if out.exists() and any(map(out.samefile, dataset.source.files)):
        raise InputError(f"{out} is the file to be sealed: choose another name for the copy.")
    assert dataset.table is not None
    seals.write_sealed(dataset.table, out, options.seed)


def _read_all_rows(task: Task, data: Data, options: Options) -> Dataset[Item]:
    """Read an exam's open questions too, which only the written method does."""
    options = _audit_options(task, options).changed(method="written")
    return read_task(task, replace(data, is_shown=False), options)


def _audit_options(task: Task, options: Options) -> Options:
    """Leave out the shots and limits that the task's file may set."""
    others = [name for name in Options.declarations if not Options.applies(name, "contamination")]
    return options.without(others).changed(**KIND_DEFAULTS[task.kind])
