"""What is derived from an evaluation's records. None of it is stored."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from pagella.core.errors import rows_warning

Slice = Mapping[str, str | int]
ACCURACIES = frozenset({"accuracy", "accuracy_norm"})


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
        if metric in ACCURACIES and metric in self.details:  # marked by lm-eval, or by a scorer
            return bool(self.details[metric] == 1)
        if metric == "accuracy_norm" and "correct_norm" in self.details:
            return bool(self.details["correct_norm"])
        return self.correct


@dataclass(frozen=True)
class Tally:
    """A score as a function of counts summed over items, which is what a paired test swaps."""

    metric: str
    keys: Sequence[str]  # as in Outcome
    groups: Sequence[str]
    counts: NDArray[np.float64]  # a row an item
    # From sums of rows, (..., columns), to scores, (...). None: the mean of the only column.
    value: Callable[[NDArray[np.float64]], NDArray[np.float64]] | None = None
    slice: Slice = field(default_factory=dict)

    @classmethod
    def of_mean(
        cls,
        metric: str,
        outcomes: Sequence[Outcome],
        hits: Sequence[float],
        slice: Slice | None = None,
    ) -> "Tally":
        keys, groups = [each.key for each in outcomes], [each.group for each in outcomes]
        return cls(
            metric, keys, groups, np.array(hits, dtype=float).reshape(-1, 1), None, slice or {}
        )


def flag_warnings(outcomes: Iterable[Outcome], meanings: Mapping[str, str]) -> list[str]:
    """Count and name the rows that carry each flag; `meanings` says what happened to them."""
    rows: dict[str, dict[int, None]] = {flag: {} for flag in meanings}
    for outcome in outcomes:
        for flag in rows.keys() & outcome.flags:
            rows[flag][outcome.row] = None
    return [rows_warning(meanings[flag], list(found)) for flag, found in rows.items() if found]
