"""Asking each question of a task in several variants, and scoring each variant as a task."""

from collections.abc import Iterable, Mapping

from pagella.core.errors import InputError
from pagella.core.options import Options
from pagella.core.stages import Stage
from pagella.core.task import Task
from pagella.data.dataset import Dataset
from pagella.results.result import Result
from pagella.scorers import scorer_for
from pagella.store.evaluation import Evaluation
from pagella.task.items import Item, Question, render_question
from pagella.task.plan import Plan, first_stage
from pagella.task.prompts import build_request, example_renderer

Variant = Mapping[str, Question]  # by the names of their requests


def require_one_prompt(task: Task) -> None:
    if len(task.prompts) > 1:
        raise InputError(f"{task.name} has several prompts: pick the one to audit with --prompt N.")


def render(task: Task, item: Item, options: Options) -> Question:
    return render_question(task, task.prompts[0], item, options.is_written)


def plan_variants(
    task: Task, dataset: Dataset[Item], options: Options, variants: Iterable[Variant]
) -> Plan:
    """Put all the variants in one stage, so that the model reads once what they have in common."""
    render_examples = example_renderer(task, task.prompts[0], dataset, options)
    requests = {
        name: build_request(task, question, render_examples(question.item), options)
        for variant in variants
        for name, question in variant.items()
    }
    stage = Stage(first_stage(task), next(iter(requests.values())).verb, lambda _: requests)
    return Plan(task, options, dataset, [stage])


def variant_result(evaluation: Evaluation, variant: Variant) -> Result:
    scorer = scorer_for(evaluation.task, evaluation.options)
    return scorer.summarise(evaluation, [scorer.score_questions(evaluation, variant)])
