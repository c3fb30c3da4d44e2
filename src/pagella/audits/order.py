"""The order audit: each multiple-choice question under every rotation of its options."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import fsum
from statistics import fmean

import numpy as np

from pagella.audits.rotations import moved, obstacle, rotated
from pagella.audits.variants import Variant, plan_variants, require_one_prompt, variant_result
from pagella.core.errors import InputError, rows_warning
from pagella.core.options import Options
from pagella.core.requests import Capabilities
from pagella.core.task import Task
from pagella.data.dataset import Dataset
from pagella.results.items import ScoredItem
from pagella.results.prompts import merged_warnings
from pagella.results.result import Result
from pagella.results.tallies import mean_score, tally_of_marks
from pagella.scorers.choice import likeliest
from pagella.stats.metric import Metric
from pagella.stats.scores import Reference, Score
from pagella.stats.tally import Tally
from pagella.store.evaluation import Evaluation
from pagella.task.items import Item, Question, render_question
from pagella.task.plan import Plan, options_for_model
from pagella.task.read import Data
from pagella.task.read import read as read_task

_NOTES = (
    "order_debiased_accuracy takes the option that does best over all rotations, in which each "
    "option has each letter once. order_mean_accuracy is the mean over the rotations, and "
    "order_always_right the share of questions answered rightly in every one.",
    "Rotation 0 is the published order, and rotation k moves each option k letters on. A model "
    "with no taste in letters would choose each as often as the column 'no preference' says.",
)


def read(task: Task, data: Data, options: Options) -> Dataset[Item]:
    if task.kind != "choice":
        raise InputError(f"There is no order audit of {task.name}, which has no options to move.")
    require_one_prompt(task)
    dataset = read_task(task, data, options)
    movable, fixed = [], defaultdict(list)
    for question in _questions(task, dataset.items, options):
        if reason := obstacle(question):
            fixed[reason].append(question.item.row)
        else:
            movable.append(question.item)
    left_out = [rows_warning(f"left out: {reason}", rows) for reason, rows in fixed.items()]
    if not movable:
        raise InputError(
            f"{dataset.source.name} has no question whose options can be moved. "
            + " ".join(left_out)
        )
    return replace(dataset, items=movable, warnings=[*dataset.warnings, *left_out])


def plan(task: Task, dataset: Dataset[Item], options: Options, model: Capabilities) -> Plan:
    options = options_for_model(task, dataset, options, model)
    return plan_variants(
        task, dataset, options, _rotations(_questions(task, dataset.items, options))
    )


def _questions(task: Task, items: Sequence[Item], options: Options) -> list[Question]:
    return [render_question(task, task.prompts[0], item, options.is_written) for item in items]


def _rotations(questions: Sequence[Question]) -> Iterator[Variant]:
    """Yield the questions under each rotation. One has as many rotations as options."""
    for steps in range(max(len(question.options) for question in questions)):
        turning = (question for question in questions if steps < len(question.options))
        yield {f"{steps}/{question.item.row}": rotated(question, steps) for question in turning}


@dataclass(frozen=True)
class Rotated:
    """A question, and how it was answered in each rotation."""

    question: Question
    items: Sequence[ScoredItem]

    def mean_accuracy(self) -> float:
        return fmean(bool(item.correct) for item in self.items)

    def always_right(self) -> bool:
        return all(item.correct for item in self.items)

    def share_of(self, letter: str) -> float:
        return fmean(item.prediction == letter for item in self.items)

    def is_right_debiased(self, seed: int) -> bool:
        """Choose the option with the highest sum of log-probabilities, or most written answers."""
        if not any(item.prediction for item in self.items):
            return False
        support = {option: fsum(self._support(option)) for option in self.question.options}
        return likeliest(support, "drawn", seed, self.question.key) == self.question.gold

    def _support(self, option: str) -> Iterator[float]:
        for steps, item in enumerate(self.items):
            letter = moved(option, steps, self.question)
            yield item.logprobs[letter] if item.logprobs else item.prediction == letter


def result(evaluation: Evaluation) -> Result:
    options = evaluation.options
    questions = _questions(evaluation.task, evaluation.items(Item), options)
    rotations = [variant_result(evaluation, rotation) for rotation in _rotations(questions)]
    by_row = defaultdict(list)
    for item in (item for rotation in rotations for item in rotation.items):
        by_row[item.row].append(item)
    answered = [Rotated(question, by_row[question.item.row]) for question in questions]

    def tally(name: str, mark: Callable[[Rotated], float]) -> Tally:
        marks = np.array(list(map(mark, answered)), float)
        return tally_of_marks(Metric(name), [question.items for question in answered], marks)

    tallies = [
        tally("order_debiased_accuracy", partial(Rotated.is_right_debiased, seed=options.seed)),
        tally("order_mean_accuracy", Rotated.mean_accuracy),
        tally("order_always_right", Rotated.always_right),
    ]
    scores = [Score(each.metric, each.estimate()) for each in tallies]
    for steps, rotation in enumerate(rotations):
        accuracy = mean_score(Metric("order_accuracy"), rotation.by_item, lambda i: bool(i.correct))
        scores.append(replace(accuracy, slice={"rotation": steps}))
    letters = sorted({letter for question in questions for letter in question.choices})
    for letter in letters:
        preference = tally("letter_preference", partial(Rotated.share_of, letter=letter))
        scores.append(Score(preference.metric, preference.estimate(), {"letter": letter}))
    return Result(
        evaluation,
        scores,
        items=[
            replace(item, key=f"{item.key}/{steps}", slice={**item.slice, "rotation": steps})
            for question in answered
            for steps, item in enumerate(question.items)
        ],
        references=list(_baselines(questions, letters)),
        warnings=merged_warnings("rotation", dict(enumerate(rotations))),
        notes=_NOTES,
        signed=rotations[0].signed,
        tallies=tallies,
    )


def _baselines(questions: Sequence[Question], letters: Sequence[str]) -> Iterator[Reference]:
    counts = [len(question.options) for question in questions]
    for metric in ("order_debiased_accuracy", "order_mean_accuracy"):
        yield Reference("chance", "baseline", metric, fmean(1 / count for count in counts))
    for position, letter in enumerate(letters):
        even = fmean((position < count) / count for count in counts)
        yield Reference("no preference", "baseline", "letter_preference", even, {"letter": letter})
