"""The shapes of task. Each is three plain functions: `read`, `plan` and `assess`.

The kinds choice, label and text share theirs, and part only where an output is marked.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pagella.core.plan import Dataset, Plan
from pagella.core.requests import Capabilities
from pagella.core.settings import TaskSettings
from pagella.core.task import KindName, Task
from pagella.kinds import assess
from pagella.kinds.constraints import assess as assess_constraints
from pagella.kinds.constraints import plan as plan_constraints
from pagella.kinds.constraints import read as read_constraints
from pagella.kinds.result import Result
from pagella.store.evaluation import Evaluation
from pagella.task import plan, read
from pagella.task.settings import SETTINGS


@dataclass(frozen=True)
class Kind:
    settings: type[TaskSettings]
    read: Callable[[Task, read.Data, Any], Dataset[Any]]  # runs before any model is looked at
    plan: Callable[[Task, Dataset[Any], Any, Capabilities], Plan]
    assess: Callable[[Evaluation], Result]


KINDS: dict[KindName, Kind] = {
    **{name: Kind(own, read.read, plan.plan, assess.assess) for name, own in SETTINGS.items()},
    "constraints": Kind(
        read_constraints.ConstraintSettings,
        read_constraints.read,
        plan_constraints.plan,
        assess_constraints.assess,
    ),
}
