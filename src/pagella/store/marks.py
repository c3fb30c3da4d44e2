"""The marks of a user's scorer or of lm-eval, stored so that the run opens without that code."""

from math import inf
from typing import Self

from pydantic import BaseModel, model_validator

from pagella.store.manifest import Versioned


class StoredMetric(BaseModel):
    name: str
    low: float | None  # None for no bound, since JSON has no infinity
    high: float | None
    lower_is_better: bool

    @property
    def range(self) -> tuple[float, float]:
        return -inf if self.low is None else self.low, inf if self.high is None else self.high


class Marks(Versioned):
    checksum: str  # of the code; empty for marks that were made elsewhere
    metrics: list[StoredMetric]
    marks: dict[str, list[float]]  # by the name of the request, one for each metric

    @model_validator(mode="after")
    def _check_complete(self) -> Self:
        if not self.metrics or any(len(row) != len(self.metrics) for row in self.marks.values()):
            raise ValueError("a mark is missing")
        return self


class Figure(BaseModel):
    """One of lm-eval's metrics, under one filter, on one task."""

    value: float | None  # as lm-eval gave it, unless that was NaN or infinite
    aggregation: str  # its name in `AGGREGATIONS`, or empty if it cannot be resampled
    lower_is_better: bool
    marks: list[list[float]] = []  # for each item, what that aggregation adds up
    values: list[str] = []  # a checksum of the value behind each mark, or empty where there is none
    function: str = ""  # a checksum of the aggregation, as the task states it


class SubtaskMarks(BaseModel):
    name: str
    items: int  # how many of the evaluation's, which come subtask by subtask
    figures: dict[str, Figure]
    answers: list[str] = []  # each written reply, as the first filter left it

    @model_validator(mode="after")
    def _check_complete(self) -> Self:
        lengths = {len(self.answers), *(len(figure.marks) for figure in self.figures.values())}
        is_uneven = any(len(f.values) != len(f.marks) for f in self.figures.values())
        if is_uneven or lengths - {0, self.items}:
            raise ValueError("a mark is missing")
        return self


class GroupMarks(BaseModel):
    name: str
    level: str  # the name of its slice; empty for the whole task
    subtasks: list[str]
    figures: dict[str, float]  # as lm-eval gave them
    unweighted: list[str]  # the metrics in which a subtask's size does not count


class LmEvalMarks(Versioned):
    version: str  # of lm-eval, if known
    code: str = ""  # a checksum of the task's Python files, which logs do not hold
    subtasks: list[SubtaskMarks]
    groups: list[GroupMarks]
    notes: list[str]
    warnings: list[str]
