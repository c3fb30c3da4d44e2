"""Format 1, read as if it were format 2. Its files are never changed.

It kept each stage's records in one file, named by a checksum of all the stage's requests.
"""

from collections.abc import Mapping
from typing import Any

from pagella.core.digests import digest
from pagella.data.tables import column_name
from pagella.store.manifest import Manifest

_TYPES = {"letter": "multipla", "truth": "vero/falso", "choice": "binaria", "number": "numero"}


def upgraded_item(item: dict[str, Any], manifest: Manifest) -> dict[str, Any]:
    if "kind" in item:
        return _question(item)
    return _text(item, manifest.settings) if "columns" in item else item


def _question(old: dict[str, Any]) -> dict[str, Any]:
    asks = _TYPES.get(old["kind"], "aperta")
    if old["slice"].get("type") == "completa frase":
        asks = "completa frase"
    kept = ("row", "choices", "option_spans", "accepted", "slice", "group")
    return {name: old[name] for name in kept} | {
        "key": digest(old["passage"], old["text"], old["gold"])[:16],
        "cells": {"passage": old["passage"], "question": old["text"], "type": asks},
        "gold": [old["gold"]],
        "form": old["kind"],
    }


def _text(old: dict[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    columns, group = old["columns"], column_name(settings.get("group") or "")
    return {name: old[name] for name in ("row", "key", "id", "columns")} | {
        "cells": {"text": old["text"]},
        "gold": list(old["gold"].values()),
        "slice": {name: columns[name] for name in map(column_name, settings.get("by", ()))},
        "group": columns.get(group, "").casefold(),
    }


def renamed(name: str, names: Mapping[str, str]) -> str:
    """Requests for texts to classify went by the texts' keys, and now go by their rows."""
    variant, slash, item = name.rpartition("/")
    return variant + slash + names.get(item, item)
