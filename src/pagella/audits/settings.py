"""An audit's options: its own, and those that it hands on to the task under audit."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

from pydantic import ConfigDict

from pagella import evalita, exams
from pagella.core.errors import InputError
from pagella.core.settings import TaskSettings, flag
from pagella.core.task import Suite

AUDITED: Mapping[str, Suite[Any, Any]] = {
    name: suite for suite in (exams.SUITE, evalita.SUITE) for name in suite.tasks
}
AUDITED_TASKS = {name: suite.tasks[name] for name, suite in AUDITED.items()}


class AuditSettings(TaskSettings):
    """Options that are no field here are the audited task's, and its suite checks them."""

    model_config = ConfigDict(extra="allow")

    audit: str = ""  # stored, so that the signature tells an audit from a plain run

    @property
    def handed_on(self) -> dict[str, Any]:
        return {"limit": self.limit, "seed": self.seed, **(self.model_extra or {})}

    def audited(self, task: str, **changes: Any) -> Any:
        """The settings of the task under audit."""
        return AUDITED[task].settings.of(task, self.handed_on | changes)

    def leave_out(self, names: Iterable[str], reason: str) -> None:
        """Refuse these options of the audited task, if given."""
        for name in names:
            if self.handed_on.get(name) is not None:
                raise InputError(f"{flag(name)} has no effect {reason}: leave it out.")

    def stored(self, audit: str, audited: TaskSettings, **own: Any) -> Self:
        """With the task's settings as it resolved them, which scoring it will need."""
        mine = self.model_dump(include=set(type(self).model_fields), exclude_defaults=True)
        theirs = audited.model_dump(exclude_defaults=True)
        return self.model_validate(dict(sorted(theirs.items())) | mine | own | {"audit": audit})
