"""The contamination audit: is the published order likelier than shuffles of it?

This is the sharded test of Oren et al. (2023), Proving Test Set Contamination in Black Box
Language Models.
"""

from dataclasses import replace
from pathlib import Path

from pagella.audits import seals, shards
from pagella.audits.shards import Entry, Shard
from pagella.audits.verdict import judge
from pagella.core.digests import sample
from pagella.core.errors import InputError
from pagella.core.options import KIND_DEFAULTS, Options
from pagella.core.requests import Capabilities, Prompt, Scored, ScoreRequest
from pagella.core.stages import Stage
from pagella.core.task import Task
from pagella.data.dataset import Dataset
from pagella.results.result import Result
from pagella.store.evaluation import Evaluation
from pagella.task.items import Item
from pagella.task.plan import Plan
from pagella.task.read import Data
from pagella.task.read import read as read_task

_STAGE = "orders"
_FEWEST_SHARDS = 10  # for the t-test to hold
_BROKEN_SEAL = (
    "The file was sealed, but its rows have since been changed or moved, so it is taken as "
    "unsealed: use the file as published, or pass --sealed if the order is still the same."
)


def read(task: Task, data: Data, options: Options) -> Dataset[Shard]:
    dataset = _every_row(task, data, options)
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
    found = shards.cut(stretches, options.shards, options.shard_size, sealed)
    if len(found) < _FEWEST_SHARDS:
        reason = "" if sealed else " once those that share a passage or a numbering stay together"
        raise InputError(
            f"Too little of {dataset.source.name} is exchangeable for a p-value: its "
            f"{len(entries):,} rows make {len(found)} of the {_FEWEST_SHARDS} shards needed"
            f"{reason}. Use more data; a sealed file needs about {3 * _FEWEST_SHARDS} rows."
        )
    chosen = sample(found, options.shards, options.seed)
    return Dataset(dataset.source, chosen, len(found), warnings, columns=dataset.columns)


def plan(task: Task, dataset: Dataset[Shard], options: Options, model: Capabilities) -> Plan:
    nothing = Prompt("", separator="")
    requests = {
        str(shard.row): ScoreRequest(nothing, shard.texts(options.permutations, options.seed))
        for shard in dataset.items
    }
    stage = Stage(_STAGE, "score", lambda _: requests)
    return Plan(task, _only_its_own(task, options), dataset, [stage])


def result(evaluation: Evaluation) -> Result:
    options, found = evaluation.options, evaluation.items(Shard)
    scored = evaluation.outputs(_STAGE, Scored)
    verdict = judge(
        evaluation,
        found,
        texts=[shard.texts(options.permutations, options.seed) for shard in found],
        logprobs=[scored[str(shard.row)].logprobs for shard in found],
        declared=options.sealed,
    )
    extent = (
        f"The test took {len(found):,} of {evaluation.manifest.data.size:,} shards, "
        f"{sum(len(shard.units) for shard in found):,} units in all, and compared each shard "
        f"with up to {options.permutations:,} shuffles of it."
    )
    return replace(verdict, notes=[*verdict.notes, extent])


def seal(task: Task, data: Data, options: Options, out: Path) -> None:
    if task.layouts:
        raise InputError(f"{task.name} has a layout of its own, and so cannot be sealed.")
    dataset = _every_row(task, data, options)
    if out.exists() and any(map(out.samefile, dataset.source.files)):
        raise InputError(f"{out} is the file to be sealed: choose another name for the copy.")
    assert dataset.table is not None
    seals.write_sealed(dataset.table, out, options.seed)


def _every_row(task: Task, data: Data, options: Options) -> Dataset[Item]:
    """An exam's open questions were published too, and only the written method reads them."""
    options = _only_its_own(task, options).changed(method="written")
    return read_task(task, replace(data, is_shown=False), options)


def _only_its_own(task: Task, options: Options) -> Options:
    """Leave out the shots and limits that the task's file may set."""
    others = [name for name in Options.declarations if not Options.applies(name, "contamination")]
    return options.without(others).changed(**KIND_DEFAULTS[task.kind])
