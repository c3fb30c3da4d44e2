"""The contamination audit: is the published order likelier than shuffles of it?

This is the sharded test of Oren et al. (2023), Proving Test Set Contamination in Black Box
Language Models.
"""

from dataclasses import replace
from pathlib import Path

from pydantic import Field

from pagella.audits import seals, shards
from pagella.audits.audit import Audit, AuditSettings
from pagella.audits.shards import Entry, Shard
from pagella.audits.verdict import judge
from pagella.core.digests import sample
from pagella.core.errors import InputError
from pagella.core.plan import Dataset, Plan, Stage
from pagella.core.requests import Capabilities, Prompt, Scored, ScoreRequest
from pagella.core.task import Task
from pagella.results.result import Result
from pagella.store.evaluation import Evaluation
from pagella.task.items import Item
from pagella.task.read import Data
from pagella.task.read import read as read_task
from pagella.task.settings import PromptSettings

_STAGE = "orders"
_FEWEST_SHARDS = 10  # for the t-test to hold
READING = {"seed", "column", "gold_as", "name"}  # the only options that bear on a file's rows
_TAKEN = READING | {"by", "group"}
_BROKEN_SEAL = (
    "The file was sealed, but its rows have since been changed or moved, so it is taken as "
    "unsealed: use the file as published, or pass --sealed if the order is still the same."
)


class ContaminationSettings(AuditSettings):
    shards: int = Field(50, ge=_FEWEST_SHARDS)
    shard_size: int = Field(6, ge=2, le=1000)  # six units fit a window of 1,024 tokens
    permutations: int = Field(10, ge=1, le=1000)
    sealed: bool = False


def read(
    task: Task, data: Data, reading: PromptSettings, settings: ContaminationSettings
) -> Dataset[Shard]:
    dataset = _every_row(task, data, reading)
    table = None if task.layouts else dataset.table
    warnings, sealed = list(dataset.warnings), settings.sealed

    if table and table.find(seals.COLUMN) and seals.is_intact(table):
        entries = [Entry(row, line) for row, line in enumerate(seals.published_lines(table), 1)]
        warnings, sealed = [], True  # rows that no score could use are shuffled with the rest
    else:
        entries = list(map(shards.entry_of, dataset.items))
    if sealed:
        reading.refuse(["by", "group"], "on a sealed file, where every row moves alone")
    elif table and table.find(seals.COLUMN):
        warnings.append(_BROKEN_SEAL)

    stretches = [[[entry] for entry in entries]] if sealed else shards.exchangeable(entries)
    found = shards.cut(stretches, settings.shards, settings.shard_size, sealed)
    if len(found) < _FEWEST_SHARDS:
        reason = "" if sealed else " once those that share a passage or a numbering stay together"
        raise InputError(
            f"Too little of {dataset.source.name} is exchangeable for a p-value: its "
            f"{len(entries):,} rows make {len(found)} of the {_FEWEST_SHARDS} shards needed"
            f"{reason}. Use more data; a sealed file needs about {3 * _FEWEST_SHARDS} rows."
        )
    chosen = sample(found, settings.shards, settings.seed)
    return Dataset(dataset.source, chosen, len(found), warnings, columns=dataset.columns)


def plan(
    task: Task,
    dataset: Dataset[Shard],
    reading: PromptSettings,
    settings: ContaminationSettings,
    _: Capabilities,
) -> Plan:
    nothing = Prompt("", separator="")
    requests = {
        str(shard.row): ScoreRequest(nothing, shard.texts(settings.permutations, settings.seed))
        for shard in dataset.items
    }
    stored = settings.stored("contamination", _of_reading(reading))
    return Plan(
        task, stored, dataset, [Stage(_STAGE, "score", lambda _: requests)], "contamination"
    )


def assess(evaluation: Evaluation) -> Result:
    settings, found = evaluation.settings(ContaminationSettings), evaluation.items(Shard)
    scored = evaluation.outputs(_STAGE, Scored)
    result = judge(
        evaluation,
        found,
        texts=[shard.texts(settings.permutations, settings.seed) for shard in found],
        logprobs=[scored[str(shard.row)].logprobs for shard in found],
        declared=settings.sealed,
    )
    extent = (
        f"The test took {len(found):,} of {evaluation.manifest.data.size:,} shards, "
        f"{sum(len(shard.units) for shard in found):,} units in all, and compared each shard "
        f"with up to {settings.permutations:,} shuffles of it."
    )
    return replace(result, notes=[*result.notes, extent])


def seal(task: Task, data: Data, settings: PromptSettings, out: Path) -> None:
    if task.layouts:
        raise InputError(f"{task.name} has a layout of its own, and so cannot be sealed.")
    dataset = _every_row(task, data, settings)
    if out.exists() and any(map(out.samefile, dataset.source.files)):
        raise InputError(f"{out} is the file to be sealed: choose another name for the copy.")
    assert dataset.table is not None
    seals.write_sealed(dataset.table, out, settings.seed)


def _every_row(task: Task, data: Data, settings: PromptSettings) -> Dataset[Item]:
    """An exam's open questions were published too, and only the written method reads them."""
    reading = _of_reading(settings).model_copy(update={"method": "written"})
    return read_task(task, replace(data, is_shown=False), reading)


def _of_reading(settings: PromptSettings) -> PromptSettings:
    """Without the shots and limits that the task's file may set."""
    return type(settings)(**settings.model_dump(include=_TAKEN, exclude_defaults=True))


AUDIT = Audit(ContaminationSettings, _TAKEN.__contains__, read, plan, assess)
