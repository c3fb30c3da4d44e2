"""The pictures audit: each question with its own pictures, with none, and with another's."""

from collections.abc import Sequence
from dataclasses import replace

from pagella.audits import variants
from pagella.core.digests import shuffled
from pagella.core.errors import InputError, rows_warning
from pagella.core.options import Options
from pagella.core.requests import Capabilities
from pagella.core.task import Task
from pagella.data.dataset import Dataset
from pagella.results.prompts import merged_warnings, side_by_side
from pagella.results.result import Result
from pagella.stats.metric import Metric
from pagella.stats.paired import SIGNIFICANCE, paired
from pagella.stats.scores import Estimate, Score
from pagella.stats.tally import Tally
from pagella.store.evaluation import Evaluation
from pagella.task.items import Item, Question
from pagella.task.plan import Plan, options_for_model
from pagella.task.read import Data
from pagella.task.read import read as read_task

_OWN, _NONE, _OTHER = "own", "none", "another's"
_NOTE = (
    "Each drop is the score with a question's own pictures, less that with none or with another "
    "question's, on the same questions. What is left without the pictures can be answered blind."
)


def read(task: Task, data: Data, options: Options) -> Dataset[Item]:
    variants.require_one_prompt(task)
    dataset = read_task(task, data, options)
    pictured = [item for item in dataset.items if item.pictures]
    if len({item.pictures for item in pictured}) < 2:
        raise InputError(
            f"The pictures audit needs at least two questions with different pictures, and "
            f"{dataset.source.name} gives {'only one' if pictured else 'none'}."
        )
    others = [item.row for item in dataset.items if not item.pictures]
    left_out = [rows_warning("left out: no picture", others)] if others else []
    return replace(dataset, items=pictured, warnings=[*dataset.warnings, *left_out])


def plan(task: Task, dataset: Dataset[Item], options: Options, model: Capabilities) -> Plan:
    options = options_for_model(task, dataset, options, model)
    conditions = _conditions(task, dataset.items, options)
    return variants.plan_variants(task, dataset, options, conditions.values())


def result(evaluation: Evaluation) -> Result:
    conditions = _conditions(evaluation.task, evaluation.items(Item), evaluation.options)
    results = {shown: variants.variant_result(evaluation, v) for shown, v in conditions.items()}
    usual = results[_OWN]
    metric = replace(usual.headline.metric, name=f"pictures_{usual.headline.name}")
    drops = {shown: _drop(usual.tallies[0], results[shown].tallies[0]) for shown in (_NONE, _OTHER)}
    drop = Metric("pictures_drop", metric.low - metric.high, metric.high - metric.low)
    scores = [Score(metric, r.headline.estimate, {"pictures": s}) for s, r in results.items()]
    scores += [Score(drop, estimate, {"pictures": shown}) for shown, estimate in drops.items()]
    return Result(
        evaluation,
        scores,
        items=[
            replace(item, key=f"{item.key}/{shown}")
            for shown, item in side_by_side("pictures", results)
        ],
        references=[
            replace(reference, metric=metric.name, slice={"pictures": shown})
            for reference in usual.references
            if (reference.metric, reference.slice) == (usual.headline.name, {})
            for shown in results
        ],
        warnings=merged_warnings("condition", results),
        notes=[_verdict(list(drops.values())), _NOTE],
        signed=usual.signed,
    )


def _conditions(
    task: Task, items: Sequence[Item], options: Options
) -> dict[str, dict[str, Question]]:
    """Render the questions with their own pictures, with none, and with another question's."""
    ring = shuffled(sorted({item.pictures for item in items}), options.seed, "pictures")
    others = dict(zip(ring, [*ring[1:], ring[0]], strict=True))
    conditions: dict[str, dict[str, Question]] = {_OWN: {}, _NONE: {}, _OTHER: {}}
    for item in items:
        for shown, pictures in (_OWN, item.pictures), (_NONE, ()), (_OTHER, others[item.pictures]):
            question = variants.render(task, replace(item, pictures=pictures), options)
            conditions[shown][f"{shown}/{item.row}"] = question
    return conditions


def _drop(with_own: Tally, without: Tally) -> Estimate:
    test = paired(without, with_own)
    return Estimate(test.b - test.a, len(with_own.keys), None, test.low, test.high, test.p)


def _verdict(drops: Sequence[Estimate]) -> str:
    clear = [(drop.value or 0) > 0 and (drop.p or 0) < SIGNIFICANCE for drop in drops]
    if all(clear):
        return "The model looks: it does clearly worse without the pictures, and with others."
    if any(clear):
        return "Only one of the two drops is clear, so it is not certain that the model looks."
    return (
        "Neither drop is clear, so these questions do not show that the model uses the pictures. "
        "With few pictures, no drop could be clear."
    )
