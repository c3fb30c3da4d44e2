"""What sets results of one task apart, in a few words."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pagella.core.errors import listing
from pagella.results.result import Result


def differences(results: Sequence[Result]) -> list[str]:
    """For each result, the settings and precision that set it apart from the others."""
    conditions = [{**each.setup, **each.conditions, "predictions": None} for each in results]
    return list(map(describe, differing_entries(conditions)))


def conditions_note(task: str, named: Sequence[tuple[str, Result]]) -> Iterator[str]:
    holders = defaultdict(list)
    for (name, _), variant in zip(named, differences([r for _, r in named]), strict=True):
        holders[variant or "defaults"].append(name)
    if len(holders) > 1:
        each = (f"{listing(names, 3)}: {variant}" for variant, names in list(holders.items())[:5])
        yield f"The conditions of {task} differ ({'; '.join(each)})."


def differing_entries(described: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Each with only the entries in which they are not all alike."""
    names = dict.fromkeys(name for each in described for name in each)
    varying = [n for n in names if any(each.get(n) != described[0].get(n) for each in described)]
    return [{name: each[name] for name in varying if name in each} for each in described]


def describe(conditions: Mapping[str, object]) -> str:
    each = (f"{name} {_shortened(value)}" for name, value in conditions.items())
    return ", ".join(words.removeprefix("predictions ") for words in each)


def _shortened(value: object) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    text = {"True": "on", "False": "off"}.get(text, " ".join(text.split()))
    return text if len(text) <= 40 else text[:39] + "…"
