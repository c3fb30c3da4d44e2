"""The marks of a user's scorer. They are stored, so that the run opens without its code."""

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
