"""The order audit: each multiple-choice question under every rotation of its options."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import fsum
from statistics import fmean

from pagella.audits.audit import Audit, AuditSettings
from pagella.audits.rotations import moved, obstacle, rotated
from pagella.core.errors import InputError, rows_warning
from pagella.core.plan import Dataset, Plan, Stage
from pagella.core.requests import Capabilities
from pagella.core.task import Task
from pagella.kinds import questions as scoring
from pagella.kinds.assess import settings_of, warnings_of
from pagella.kinds.marking import likeliest
from pagella.kinds.result import Result
from pagella.stats.intervals import proportion
from pagella.stats.scores import Outcome, Reference, Score, Slice
from pagella.stats.tally import Tally
from pagella.store.evaluation import Evaluation
from pagella.task.items import Item, Question, render_question
from pagella.task.plan import first_stage, for_model, posed_examples, request_for
from pagella.task.read import Data
from pagella.task.read import read as read_task
from pagella.task.settings import PromptSettings

_NOTES = (
    "order_debiased_accuracy takes the option that does best over all rotations, in which each "
    "option has each letter once. order_mean_accuracy is the mean over the rotations, and "
    "order_always_right the share of questions answered rightly in every one.",
    "Rotation 0 is the published order, and rotation k moves each option k letters on. A model "
    "with no taste in letters would choose each as often as the column 'no preference' says.",
)


def read(task: Task, data: Data, settings: PromptSettings, _: AuditSettings) -> Dataset[Item]:
    if task.kind != "choice":
        raise InputError(f"There is no order audit of {task.name}, which has no options to move.")
    if len(task.prompts) > 1:
        raise InputError(f"{task.name} has several prompts: pick the one to audit with --prompt N.")
    dataset = read_task(task, data, settings)
    movable, fixed = [], defaultdict(list)
    for question in _posed(task, dataset.items, settings):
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


def plan(
    task: Task,
    dataset: Dataset[Item],
    settings: PromptSettings,
    own: AuditSettings,
    model: Capabilities,
) -> Plan:
    """One stage holds every rotation, so the model reads once what they have in common."""
    settings = for_model(task, dataset, settings, model)
    shots = posed_examples(task, task.prompts[0], dataset, settings)
    requests = {
        name: request_for(task, question, shots(question.item), settings)
        for rotation in _rotations(_posed(task, dataset.items, settings))
        for name, question in rotation.items()
    }
    stage = Stage(first_stage(task), next(iter(requests.values())).verb, lambda _: requests)
    return Plan(task, own.stored("order", settings), dataset, [stage], "order")


def _posed(task: Task, items: Sequence[Item], settings: PromptSettings) -> list[Question]:
    return [render_question(task, task.prompts[0], item, settings.is_written) for item in items]


def _rotations(questions: Sequence[Question]) -> Iterator[dict[str, Question]]:
    """By the names of their requests. A question has as many rotations as options."""
    for steps in range(max(len(question.options) for question in questions)):
        turning = (question for question in questions if steps < len(question.options))
        yield {f"{steps}/{question.item.row}": rotated(question, steps) for question in turning}


@dataclass(frozen=True)
class Asked:
    """A question, and how it was answered in each rotation."""

    question: Question
    outcomes: Sequence[Outcome]

    def mean_accuracy(self) -> float:
        return fmean(bool(outcome.correct) for outcome in self.outcomes)

    def always_right(self) -> bool:
        return all(outcome.correct for outcome in self.outcomes)

    def share_of(self, letter: str) -> float:
        return fmean(outcome.prediction == letter for outcome in self.outcomes)

    def debiased(self, seed: int) -> str | None:
        """The option with the highest sum of log-probabilities, or with most written answers."""
        if not any(outcome.prediction for outcome in self.outcomes):
            return None
        support = {option: fsum(self._support(option)) for option in self.question.options}
        return likeliest(support, "drawn", seed, self.question.key)

    def _support(self, option: str) -> Iterator[float]:
        for steps, outcome in enumerate(self.outcomes):
            letter = moved(option, steps, self.question)
            yield outcome.logprobs[letter] if outcome.logprobs else outcome.prediction == letter


def assess(evaluation: Evaluation) -> Result:
    settings = settings_of(evaluation)
    questions = _posed(evaluation.task, evaluation.items(Item), settings)
    rotations = [
        scoring.summarise(evaluation, settings, [scoring.mark(evaluation, settings, rotation)])
        for rotation in _rotations(questions)
    ]
    by_row = defaultdict(list)
    for rotation in rotations:
        for outcome in rotation.outcomes:
            by_row[outcome.row].append(outcome)
    asked = [Asked(question, by_row[question.item.row]) for question in questions]
    published = rotations[0].outcomes

    def share(measure: Callable[[Asked], float], metric: str, place: Slice) -> Score:
        groups = [outcome.group for outcome in published]
        return Score(metric, proportion(list(map(measure, asked)), groups), place)

    measures: dict[str, Callable[[Asked], float]] = {
        "order_debiased_accuracy": lambda each: each.debiased(settings.seed) == each.question.gold,
        "order_mean_accuracy": Asked.mean_accuracy,
        "order_always_right": Asked.always_right,
    }
    letters = sorted({letter for question in questions for letter in question.choices})
    scores = [share(measure, metric, {}) for metric, measure in measures.items()]
    scores += [
        Score(
            "order_accuracy",
            scoring.share(lambda each: bool(each.correct), [[o] for o in rotation.outcomes]),
            {"rotation": steps},
        )
        for steps, rotation in enumerate(rotations)
    ]
    scores += [
        share(partial(Asked.share_of, letter=letter), "letter_preference", {"letter": letter})
        for letter in letters
    ]
    return Result(
        evaluation,
        scores,
        outcomes=[
            replace(
                outcome, key=f"{outcome.key}/{steps}", slice={**outcome.slice, "rotation": steps}
            )
            for each in asked
            for steps, outcome in enumerate(each.outcomes)
        ],
        references=list(_baselines(questions, letters)),
        warnings=warnings_of("rotation", dict(enumerate(rotations))),
        notes=_NOTES,
        scorers=rotations[0].scorers,
        tallies=[
            Tally.of_mean(metric, published, list(map(measure, asked)))
            for metric, measure in measures.items()
        ],
    )


def _baselines(questions: Sequence[Question], letters: Sequence[str]) -> Iterator[Reference]:
    counts = [len(question.options) for question in questions]
    for metric in ("order_debiased_accuracy", "order_mean_accuracy"):
        yield Reference("chance", "baseline", metric, fmean(1 / count for count in counts))
    for position, letter in enumerate(letters):
        even = fmean((position < count) / count for count in counts)
        yield Reference("no preference", "baseline", "letter_preference", even, {"letter": letter})


_NO_EFFECT = ("by", "choices", "ask_again", "reader_model")
AUDIT = Audit(AuditSettings, lambda option: option not in _NO_EFFECT, read, plan, assess)
