"""What sets results of one task apart, in a few words."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pagella.core.errors import listing
from pagella.results.result import Result


def differences(results: Sequence[Result]) -> list[str]:
    """Describe, for each result, the settings and precision that set it apart from the others."""
    conditions = [{**result.setup, **result.conditions, "predictions": None} for result in results]
    return list(map(describe, differing_entries(conditions)))


def conditions_note(task: str, named: Sequence[tuple[str, Result]]) -> Iterator[str]:
    holders = defaultdict(list)
    for (name, _), variant in zip(named, differences([r for _, r in named]), strict=True):
        holders[variant or "defaults"].append(name)
    if len(holders) > 1:
        variants = (
            f"{listing(names, 3)}: {variant}" for variant, names in list(holders.items())[:5]
        )
        yield f"The conditions of {task} differ ({'; '.join(variants)})."


def differing_entries(described: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Keep only the entries in which the mappings are not all alike."""
    names = dict.fromkeys(name for entries in described for name in entries)
    varying = [
        n for n in names if any(entries.get(n) != described[0].get(n) for entries in described)
    ]
    return [{name: entries[name] for name in varying if name in entries} for entries in described]


def describe(conditions: Mapping[str, object]) -> str:
    parts = (f"{name} {_shortened(value)}" for name, value in conditions.items())
    return ", ".join(words.removeprefix("predictions ") for words in parts)


def _shortened(value: object) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    text = {"True": "on", "False": "off"}.get(text, " ".join(text.split()))
    return text if len(text) <= 40 else text[:39] + "…"
