"""Format numbers, slices and names, for the terminal, the page and the exports."""

import math
import re
from collections.abc import Mapping, Sequence

from pagella.stats.metric import Metric
from pagella.stats.paired import SIGNIFICANCE
from pagella.stats.scores import Estimate, Score, Slice

# Escapes and overrides of direction, which could rewrite what a terminal shows.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    return _CONTROLS.sub("\ufffd", str(text))


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def shortened(text: str, length: int) -> str:
    """Put a text on one line, and cut it after a word if it is longer than this."""
    if len(line := one_line(text)) <= length:
        return line
    return f"{line[:length].rpartition(' ')[0] or line[: length - 1]}…"


def number(value: float | None, digits: int = 3) -> str:
    if value is None:
        return "-"
    return f"{value:z.{digits}f}" if abs(value) < 100 else f"{value:,.0f}"


def signed(value: float, digits: int) -> str:
    """Format a difference. One that rounds to zero has no sign."""
    return f"{value:+.{digits}f}" if round(value, digits) else f"{0:.{digits}f}"


def p_value(p: float | None) -> str:
    return "<0.001" if p is not None and p < 0.001 else number(p)


def as_published(value: float) -> str:
    """Format a figure with the digits that its source gave, and at least two."""
    return f"{value:.2f}" if round(value, 2) == value else f"{round(value, 4):g}"


def interval(estimate: Estimate, digits: int = 2) -> str:
    if estimate.low is None or estimate.high is None:
        return ""
    return f"[{number(estimate.low, digits)}, {number(estimate.high, digits)}]"


def score_text(score: Score, interval_digits: int = 2) -> tuple[str, str]:
    """Format a score's value and its interval."""
    estimate, extra = score.estimate, extra_digits(score.metric, score.estimate.value)
    return number(estimate.value, 3 + extra), interval(estimate, interval_digits + extra)


def is_insignificant(score: Score) -> bool:
    return score.estimate.p is not None and score.estimate.p >= SIGNIFICANCE


def extra_digits(metric: Metric, *values: float | None) -> int:
    """Count the further decimals that keep a user's tiny values from being printed as zero."""
    largest = max((abs(value) for value in values if value), default=1)
    return min(9, max(0, -math.floor(math.log10(largest)) - 2)) if metric.is_users else 0


def direction(metric: Metric) -> str:
    """Say where lower is better. Pagella's own shares, like cut_off, say so by name."""
    is_unclear = metric.is_users or not metric.is_bounded
    return "lower is better" if metric.lower_is_better and is_unclear else ""


def qualified(name: str, detail: str) -> str:
    return f"{name} ({detail})" if detail else name


def slice_name(slice_: Slice) -> str:
    return ", ".join(f"{name} {value}" for name, value in slice_.items())


def metric_label(metric: Metric, slice_: Slice) -> str:
    """Name a score by its slice's values and its metric, as in "polarity macro_f1"."""
    return qualified(" ".join([*map(str, slice_.values()), metric.name]), direction(metric))


def columns_line(columns: Mapping[str, str], unused: Sequence[str]) -> str:
    roles = (role if role == name else f"{role}: {name}" for role, name in columns.items())
    return f"Columns: {'; '.join(roles)}." + (f" Unused: {', '.join(unused)}." if unused else "")
