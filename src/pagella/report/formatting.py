"""How numbers, slices and settings are put into words, wherever they are shown."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pagella.core.errors import listing
from pagella.kinds.result import Result
from pagella.metrics.ranks import Standing
from pagella.metrics.scores import Estimate, Slice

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
        f"{names[score.metric]} kappa {number(found.value)} {interval(found)}".strip()
        + "."
        for score in result.scores
        if score.metric in names and not score.slice and (found := score.estimate).value is not None
    ]


def slice_name(place: Slice) -> str:
    return ", ".join(f"{name} {value}" for name, value in place.items())


def differences(results: Sequence[Result]) -> list[str]:
    """For each result, the settings and precision that set it apart from the others."""
    conditions = [{**each.asking, **each.details, "predictions": None} for each in results]
    return list(map(told, set_apart(conditions)))


def conditions_note(task: str, named: Sequence[tuple[str, Result]]) -> Iterator[str]:
    holders = defaultdict(list)
    for (name, _), variant in zip(named, differences([r for _, r in named]), strict=True):
        holders[variant or "defaults"].append(name)
    if len(holders) > 1:
        each = (f"{listing(names, 3)}: {variant}" for variant, names in list(holders.items())[:5])
        yield f"The conditions of {task} differ ({'; '.join(each)})."


def set_apart(described: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Each with only the entries in which they are not all alike."""
    names = dict.fromkeys(name for each in described for name in each)
    varying = [n for n in names if any(each.get(n) != described[0].get(n) for each in described)]
    return [{name: each[name] for name in varying if name in each} for each in described]


def told(conditions: Mapping[str, object]) -> str:
    each = (f"{name} {_shortened(value)}" for name, value in conditions.items())
    return ", ".join(words.removeprefix("predictions ") for words in each)


def _shortened(value: object) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    text = {"True": "on", "False": "off"}.get(text, " ".join(text.split()))
    return text if len(text) <= 40 else text[:39] + "…"


def columns_line(columns: Mapping[str, str], unused: Sequence[str]) -> str:
    played = "; ".join(
        role if role == name else f"{role}: {name}" for role, name in columns.items()
    )
    return f"Columns: {played}." + (f" Unused: {', '.join(unused)}." if unused else "")
