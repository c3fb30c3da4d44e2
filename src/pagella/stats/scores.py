"""What is derived from an evaluation's records. None of it is stored."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from pagella.core.errors import rows_warning

Floats = NDArray[np.float64]
Slice = Mapping[str, str | int]
CALIBRATED, CORRECTED, REVIEWED = "_calibrated", "_corrected", "accuracy_reviewed"
ACCURACIES = frozenset({"accuracy", "accuracy_norm"})
_LOWER_IS_BETTER = ("unreadable", "cut_off", "copied_share", "perplexity", "_range", "_sd")


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval. What is undefined is None."""

    value: float | None
    n: int
    stderr: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None


@dataclass(frozen=True)
class Score:
    metric: str
    estimate: Estimate
    slice: Slice = field(default_factory=dict)
    detail: bool = False  # kept out of the terminal's card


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


@dataclass(frozen=True)
class Outcome:
    """One item (and label), as `show --items` prints it."""

    row: int
    key: str  # a digest of the item's content, which pairs it across runs and files
    group: str  # items that are not independent share one
    prompt: str
    gold: str | None
    prediction: str | None
    correct: bool | None
    slice: Slice = field(default_factory=dict)
    logprobs: Mapping[str, float] | None = None
    response: str | None = None
    flags: tuple[str, ...] = ()  # such as "unreadable", "cut off", "truncated"
    details: Mapping[str, Any] = field(default_factory=dict)  # a kind's own fields, as JSON

    def is_right_by(self, metric: str) -> bool | None:
        if metric == REVIEWED and (grade := self.details.get("correct_reviewed")) is not None:
            return bool(grade)
        if metric in ACCURACIES and metric in self.details:  # marked by lm-eval, or by a scorer
            return bool(self.details[metric] == 1)
        if metric == "accuracy_norm" and "correct_norm" in self.details:
            return bool(self.details["correct_norm"])
        return self.correct


def is_lower_better(metric: str) -> bool:
    return metric.endswith(_LOWER_IS_BETTER)


def flag_warnings(outcomes: Iterable[Outcome], meanings: Mapping[str, str]) -> list[str]:
    """Count and name the rows that carry each flag; `meanings` says what happened to them."""
    rows: dict[str, dict[int, None]] = {flag: {} for flag in meanings}
    for outcome in outcomes:
        for flag in rows.keys() & outcome.flags:
            rows[flag][outcome.row] = None
    return [rows_warning(meanings[flag], list(found)) for flag, found in rows.items() if found]
