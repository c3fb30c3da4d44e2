"""Scores with their intervals, and the figures that they are read against."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from pagella.stats.metric import Metric

Slice = Mapping[str, str | int]


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval. What is undefined is None."""

    value: float | None
    n: int
    stderr: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None

    def scaled(self, factor: float, offset: float = 0.0) -> "Estimate":
        """Return it on the scale `factor * x + offset`."""
        ends = (self.low, self.high) if factor > 0 else (self.high, self.low)
        value, low, high = (None if x is None else factor * x + offset for x in (self.value, *ends))
        return Estimate(value, self.n, self.stderr and self.stderr * abs(factor), low, high, self.p)


@dataclass(frozen=True)
class Score:
    metric: Metric
    estimate: Estimate
    slice: Slice = field(default_factory=dict)
    detail: bool = False  # kept out of the terminal's card
    is_collapsed: bool = False  # it is of a classifier that gave nearly every text one class

    @property
    def name(self) -> str:
        return self.metric.name


@dataclass(frozen=True)
class Reference:
    """A figure to read a score against: computed from the data at hand, or published."""

    name: str
    kind: Literal["baseline", "students", "published"]
    metric: str
    value: float
    slice: Slice = field(default_factory=dict)
    source: str = ""  # empty if computed
    note: str = ""
