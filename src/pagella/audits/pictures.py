"""The pictures audit: each question with its own pictures, with none, and with another's."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pagella.audits.audit import Audit, AuditSettings, result_of, stored_scorer
from pagella.core.digests import shuffled
from pagella.core.errors import InputError, rows_warning
from pagella.core.plan import Dataset, Plan, Stage
from pagella.core.requests import Capabilities
from pagella.core.task import Task
from pagella.results.prompts import merged_warnings, side_by_side
from pagella.results.result import Result
from pagella.stats.metric import Metric
from pagella.stats.paired import SIGNIFICANCE, paired
from pagella.stats.scores import Estimate, Score
from pagella.stats.tally import Tally
from pagella.store.evaluation import Evaluation
from pagella.task.items import Item, Question, render_question
from pagella.task.plan import first_stage, for_model, posed_examples, request_for
from pagella.task.read import Data
from pagella.task.read import read as read_task
from pagella.task.settings import PromptSettings

_OWN, _NONE, _OTHER = "own", "none", "another's"
_NOTE = (
    "Each drop is the score with a question's own pictures, less that with none or with another "
    "question's, on the same questions. What is left without the pictures can be answered blind."
)


def read(task: Task, data: Data, settings: PromptSettings, _: AuditSettings) -> Dataset[Item]:
    if len(task.prompts) > 1:
        raise InputError(f"{task.name} has several prompts: pick the one to audit with --prompt N.")
    dataset = read_task(task, data, settings)
    pictured = [item for item in dataset.items if item.pictures]
    if len({item.pictures for item in pictured}) < 2:
        raise InputError(
            f"The pictures audit needs at least two questions with different pictures, and "
            f"{dataset.source.name} gives {'only one' if pictured else 'none'}."
        )
    others = [item.row for item in dataset.items if not item.pictures]
    left_out = [rows_warning("left out: no picture", others)] if others else []
    return replace(dataset, items=pictured, warnings=[*dataset.warnings, *left_out])


def plan(
    task: Task,
    dataset: Dataset[Item],
    settings: PromptSettings,
    own: AuditSettings,
    model: Capabilities,
) -> Plan:
    """One stage holds all three, so that a picture is encoded once for two questions."""
    settings = for_model(task, dataset, settings, model)
    shots = posed_examples(task, task.prompts[0], dataset, settings)
    requests = {
        name: request_for(task, question, shots(question.item), settings)
        for asked in _conditions(task, dataset.items, settings).values()
        for name, question in asked.items()
    }
    stage = Stage(first_stage(task), next(iter(requests.values())).verb, lambda _: requests)
    return Plan(task, own.stored("pictures", settings), dataset, [stage], "pictures")


def assess(evaluation: Evaluation) -> Result:
    settings = stored_scorer(evaluation).settings
    conditions = _conditions(evaluation.task, evaluation.items(Item), settings)
    results = {shown: result_of(evaluation, questions) for shown, questions in conditions.items()}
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
    task: Task, items: Sequence[Item], settings: PromptSettings
) -> dict[str, dict[str, Question]]:
    """The questions under each, by the names of their requests."""
    ring = shuffled(sorted({item.pictures for item in items}), settings.seed, "pictures")
    following = dict(zip(ring, [*ring[1:], ring[0]], strict=True))

    def asked(shown: str) -> Iterator[tuple[str, Question]]:
        for item in items:
            pictures = {_OWN: item.pictures, _NONE: (), _OTHER: following[item.pictures]}[shown]
            changed = replace(item, pictures=pictures)
            yield (
                f"{shown}/{item.row}",
                render_question(task, task.prompts[0], changed, settings.is_written),
            )

    return {shown: dict(asked(shown)) for shown in (_OWN, _NONE, _OTHER)}


def _drop(seeing: Tally, blind: Tally) -> Estimate:
    found = paired(blind, seeing)
    return Estimate(found.b - found.a, len(seeing.keys), None, found.low, found.high, found.p)


def _verdict(drops: Sequence[Estimate]) -> str:
    clear = [(each.value or 0) > 0 and (each.p or 0) < SIGNIFICANCE for each in drops]
    if all(clear):
        return "The model looks: it does clearly worse without the pictures, and with others."
    if any(clear):
        return "Only one of the two drops is clear, so it is not certain that the model looks."
    return (
        "Neither drop is clear, so these questions do not show that the model uses the pictures. "
        "With few pictures, no drop could be clear."
    )


_NO_EFFECT = ("by", "ask_again", "reader_model", "skip_pictures")
AUDIT = Audit(AuditSettings, lambda option: option not in _NO_EFFECT, read, plan, assess)
