"""What an audit is: a kind's three functions, with options of its own beside the task's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from pydantic import ConfigDict

from pagella.core.plan import AuditName, Dataset, Plan
from pagella.core.requests import Capabilities
from pagella.core.settings import TaskSettings
from pagella.core.task import Task
from pagella.results.result import Result
from pagella.scorers import scorer_for
from pagella.scorers.task import TaskScorer
from pagella.store.evaluation import Evaluation
from pagella.task.items import Question
from pagella.task.read import Data
from pagella.task.settings import SETTINGS, PromptSettings


def stored_scorer(evaluation: Evaluation, task: Task | None = None) -> TaskScorer:
    """Return the scorer of an audited task, or of a rewording of it."""
    settings = evaluation.settings(SETTINGS[evaluation.task.kind])
    return scorer_for(task or evaluation.task, settings)


def result_of(evaluation: Evaluation, questions: Mapping[str, Question]) -> Result:
    """Score some of an audit's requests as if they were the whole task."""
    scorer = stored_scorer(evaluation)
    return scorer.summarise(evaluation, [scorer.score_questions(evaluation, questions)])


class AuditSettings(TaskSettings):
    model_config = ConfigDict(extra="allow")

    audit: str = ""  # stored, so that the signature tells an audit from a plain run

    def stored(self, audit: AuditName, audited: TaskSettings, **own: Any) -> Self:
        """With the task's settings as it resolved them, which scoring it will need."""
        mine = self.model_dump(exclude_defaults=True)
        theirs = audited.model_dump(exclude_defaults=True)
        return self.model_validate(dict(sorted(theirs.items())) | mine | own | {"audit": audit})


@dataclass(frozen=True)
class Audit:
    settings: type[AuditSettings]
    takes: Callable[[str], bool]  # whether an option of the task has any effect on it
    read: Callable[[Task, Data, PromptSettings, Any], Dataset[Any]]
    plan: Callable[[Task, Dataset[Any], PromptSettings, Any, Capabilities], Plan]
    assess: Callable[[Evaluation], Result]
