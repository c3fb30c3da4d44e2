"""How numbers, slices and names are put into words, wherever they are shown."""

import re
from collections.abc import Mapping, Sequence

from pagella.results.result import Result
from pagella.stats.ranks import Standing
from pagella.stats.scores import Estimate, Slice

# Escapes and overrides of direction, which could rewrite what a terminal shows.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    return _CONTROLS.sub("\ufffd", str(text))


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def number(value: float | None, digits: int = 3) -> str:
    if value is None:
        return "-"
    return f"{value:z.{digits}f}" if abs(value) < 100 else f"{value:,.0f}"


def p_value(p: float | None) -> str:
    return "<0.001" if p is not None and p < 0.001 else number(p)


def as_published(value: float) -> str:
    """With the digits that its source gave, and at least two."""
    return f"{value:.2f}" if round(value, 2) == value else f"{round(value, 4):g}"


def interval(estimate: Estimate, digits: int = 2) -> str:
    if estimate.low is None or estimate.high is None:
        return ""
    return f"[{number(estimate.low, digits)}, {number(estimate.high, digits)}]"


def ranks(standing: Standing) -> str:
    low, high = standing.rank_low, standing.rank_high
    return f"{low} to {high}" if low < high else str(low)


def qualified(name: str, variant: str) -> str:
    return f"{name} ({variant})" if variant else name


def agreement_note(result: Result) -> list[str]:
    """What a paper says under a table of reviewed scores."""
    names = {"cohen_kappa": "Cohen's", "fleiss_kappa": "Fleiss'"}
    return [
        f"{result.label}, {result.model}: the graders' agreement on {found.n:,} answers is "
        f"{names[score.name]} kappa {number(found.value)} {interval(found)}".strip()
        + "."
        for score in result.scores
        if score.name in names and not score.slice and (found := score.estimate).value is not None
    ]


def slice_name(place: Slice) -> str:
    return ", ".join(f"{name} {value}" for name, value in place.items())


def columns_line(columns: Mapping[str, str], unused: Sequence[str]) -> str:
    played = "; ".join(
        role if role == name else f"{role}: {name}" for role, name in columns.items()
    )
    return f"Columns: {played}." + (f" Unused: {', '.join(unused)}." if unused else "")
