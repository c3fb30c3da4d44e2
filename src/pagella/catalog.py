"""From a task's name to its suite, and from a stored evaluation to its scores."""

from collections.abc import Iterable
from typing import Any

from pagella import audits, constraints, evalita, exams
from pagella.core.errors import InputError, unknown
from pagella.core.evaluation import Evaluation
from pagella.core.results import Result
from pagella.core.runs import Run
from pagella.core.task import Suite

SUITES: tuple[Suite[Any, Any], ...] = (exams.SUITE, evalita.SUITE, constraints.SUITE)
TASKS = {name: suite for suite in SUITES for name in suite.tasks}
GROUPS = {name: tasks for suite in SUITES for name, tasks in suite.groups.items()}
_BY_NAME = {suite.name: suite for suite in (*SUITES, *audits.SUITES)}


def expand(names: Iterable[str]) -> list[str]:
    """The tasks that these tasks and groups stand for, once each."""
    tasks: list[str] = []
    for name in names:
        if name.lower() not in TASKS and name.lower() not in GROUPS:
            raise unknown("task", name, [*TASKS, *GROUPS])
        tasks += GROUPS.get(name.lower(), [name.lower()])
    if not tasks:
        raise InputError("Name at least one task: pagella tasks lists them.")
    return list(dict.fromkeys(tasks))


def assess(run: Run, evaluation: Evaluation) -> Result:
    suite = _BY_NAME.get(evaluation.manifest.suite)
    if suite is None or evaluation.task not in suite.tasks:
        raise InputError(f"{evaluation.folder} holds a task that this Pagella lacks: upgrade it.")
    return Result(run, evaluation, suite.assess(evaluation), suite.tasks[evaluation.task])
