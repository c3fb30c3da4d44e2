"""Reading a task's items and planning its requests. The constraints task has its own way."""

from functools import partial
from typing import Any

from pagella.benchmarks.constraints import plan as constraint_plan
from pagella.benchmarks.constraints import read as constraint_read
from pagella.core.plan import Dataset, Plan
from pagella.core.requests import Capabilities
from pagella.core.task import Task
from pagella.scorers import scorer_for
from pagella.task import plan, read
from pagella.task.settings import SETTINGS

ALL_SETTINGS: dict[Any, Any] = SETTINGS | {"constraints": constraint_read.ConstraintSettings}


def read_dataset(task: Task, data: read.Data, settings: Any) -> Dataset[Any]:
    if task.kind == "constraints":
        return constraint_read.read(task, data, settings)
    return read.read(task, data, settings)


def plan_task(task: Task, dataset: Dataset[Any], settings: Any, model: Capabilities) -> Plan:
    """Plan the requests for the items, and then those that the scorer makes about the replies."""
    if task.kind == "constraints":
        return constraint_plan.plan(task, dataset, settings, model)
    planned: Any = plan.plan(task, dataset, settings, model)
    replies = partial(plan.replies, task, dataset, planned.settings)
    backend = Capabilities(model.verbs) if settings.reader_model else model
    follow_ups = scorer_for(task, settings).stages(replies, backend)
    return Plan(task, planned.settings, dataset, [*planned.stages, *follow_ups])
