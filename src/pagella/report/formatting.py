"""How numbers, slices and settings are put into words, wherever they are shown."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from pagella.kinds.result import Result
from pagella.metrics.scores import Estimate, Slice

# Escapes and overrides of direction, which could rewrite what a terminal shows.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# Where one of these changes what is scored, the items' checksum shows it.
_OF_THE_DATA = ("by", "column", "gold_as", "group", "limit", "skip_pictures", "skip_bad_pictures")


def printable(text: object) -> str:
    return _CONTROLS.sub("\ufffd", str(text))


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def number(value: float | None, digits: int = 3) -> str:
    if value is None:
        return "-"
    return f"{value:.{digits}f}" if abs(value) < 100 else f"{value:,.0f}"


def p_value(p: float | None) -> str:
    return "<0.001" if p is not None and p < 0.001 else number(p)


def as_published(value: float) -> str:
    """With the digits that its source gave, and at least two."""
    return f"{value:.2f}" if round(value, 2) == value else f"{value:g}"


def interval(estimate: Estimate) -> str:
    if estimate.low is None or estimate.high is None:
        return ""
    return f"[{number(estimate.low, 2)}, {number(estimate.high, 2)}]"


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


def differences(results: Sequence[Result], of_models: bool = True) -> list[str]:
    """For each result, what sets it apart from the others. `of_models` counts their precision."""
    return _set_apart([_conditions(result, of_models) for result in results])


def differences_in_asking(results: Sequence[Result]) -> list[str]:
    """Only what makes two scores unlike: other items, or another way of putting them."""
    described = []
    for result in results:
        own = {n: v for n, v in _conditions(result, False).items() if n not in _OF_THE_DATA}
        if result.kind == "label" and own.get("method") in ("mask", "likelihood", "imported"):
            own["method"] = "label words"  # which of them it is follows from the kind of model
        described.append(own)
    return _set_apart(described)


def _set_apart(described: Sequence[Mapping[str, Any]]) -> list[str]:
    names = dict.fromkeys(name for each in described for name in each)
    varying = [n for n in names if any(each.get(n) != described[0].get(n) for each in described)]
    return [
        ", ".join(f"{name} {_shortened(each[name])}" for name in varying if name in each)
        for each in described
    ]


def _conditions(result: Result, of_models: bool) -> Mapping[str, Any]:
    manifest = result.evaluation.manifest
    model = manifest.answerers["model"] if of_models else {}
    names = [name for name in ("method", *manifest.chosen) if name in manifest.settings]
    return {
        **{name: manifest.settings[name] for name in names},
        **{n: model[n] for n in ("dtype", "quantize", "max_length") if model.get(n) is not None},
        **({"definition": result.definition.checksum} if result.definition.checksum else {}),
        **({"version": manifest.version} if manifest.version > 1 else {}),
        "data": result.data_digest,
    }


def _shortened(value: object) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    text = {"True": "on", "False": "off"}.get(text, " ".join(text.split()))
    return text if len(text) <= 40 else text[:39] + "…"


def columns_line(columns: Mapping[str, str], unused: Sequence[str]) -> str:
    played = "; ".join(
        role if role == name else f"{role}: {name}" for role, name in columns.items()
    )
    return f"Columns: {played}." + (f" Unused: {', '.join(unused)}." if unused else "")
