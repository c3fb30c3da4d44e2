"""Several variants of a task asked as one, and each of them scored by the task's own suite."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from pagella.core.journal import Journal
from pagella.core.requests import Request
from pagella.core.scores import Assessment, Outcome
from pagella.core.settings import TaskSettings
from pagella.core.task import Finished, Records, Stage, Task

T = TypeVar("T")
S = TypeVar("S", bound=TaskSettings)


def joined_stages(variants: Sequence[Task]) -> list[Stage]:
    """A stage holds every variant's requests, so the model reads once what they have in common."""

    def joined(stages: Sequence[Stage]) -> Stage:
        def requests(earlier: Records) -> Mapping[str, Request]:
            return {
                f"{number}/{key}": request
                for number, stage in enumerate(stages)
                for key, request in stage.requests(earlier).items()
            }

        return replace(stages[0], requests=requests)

    return [joined(alike) for alike in zip(*(task.stages for task in variants), strict=True)]


@dataclass(frozen=True)
class Variant:
    """One variant of a stored audit, which its suite takes for an evaluation of its own."""

    audit: Finished
    number: int
    own_settings: Any
    own_items: Sequence[Any] | None = None  # if not the audit's

    @property
    def task(self) -> str:
        return self.audit.task

    @property
    def size(self) -> int:
        return self.audit.size

    @property
    def source(self) -> str:
        return self.audit.source

    @property
    def stages(self) -> Sequence[str]:
        return self.audit.stages

    @property
    def grades(self) -> Journal:
        return self.audit.grades

    def settings(self, kind: type[S]) -> S:
        return kind.model_validate(self.own_settings)

    def items(self, kind: type[T]) -> list[T]:
        return self.audit.items(kind) if self.own_items is None else list(self.own_items)

    def records(self, stage: str, kind: type[T]) -> dict[str, T]:
        prefix, records = f"{self.number}/", self.audit.records(stage, kind).items()
        return {key.removeprefix(prefix): each for key, each in records if key.startswith(prefix)}


def tagged(outcome: Outcome, kind: str, variant: str | int) -> Outcome:
    """An item is asked once in each variant, and `show --items` says which."""
    place = {**outcome.slice, kind: variant}
    return replace(outcome, key=f"{outcome.key}/{variant}", slice=place)


def variant_warnings(kind: str, assessments: Mapping[Any, Assessment]) -> list[str]:
    """Each warning once, with the variants that gave it unless all did."""
    givers = defaultdict(list)
    for name, assessment in assessments.items():
        for warning in assessment.warnings:
            givers[warning].append(str(name))
    return [
        warning if len(names) == len(assessments) else f"In {kind} {', '.join(names)}: {warning}"
        for warning, names in givers.items()
    ]
