"""Format 1, read as if it were format 2. Its files are never changed.

It kept each stage's records in one file, named by a checksum of all the stage's requests.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pagella.core.digests import digest, digest_each
from pagella.core.requests import Identity, Request
from pagella.data.tables import column_name
from pagella.store.journal import Journal
from pagella.store.manifest import Manifest
from pagella.store.records import Record, non_default_fields

# It spelt out all of these, at their default or not.
_FIELDS = {
    *("text", "examples", "system", "reply_start", "chat", "thinking", "separator", "passage"),
    *("max_tokens", "min_tokens", "temperature", "top_p", "beams", "repetition_penalty", "stop"),
    *("seed", "whole_word"),
}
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


def file_name(stage: str, requests: Mapping[str, Request], identity: Identity) -> str:
    """Of the file that held the records of just these requests, under their old names."""
    verb = next(iter(requests.values())).verb if requests else ""
    each = digest_each(
        (name, non_default_fields(request, _FIELDS)) for name, request in requests.items()
    )
    return f"{stage}-{digest(identity, verb, each)[:16]}.jsonl"


def stored_outputs(
    folder: Path,
    stage: str,
    requests: Mapping[str, Request],
    identity: Identity,
    items: Sequence[Any],
) -> Iterator[tuple[str, dict[str, Any]]]:
    """The outputs of each file whose name proves that it asked these requests, or some of them."""
    files = sorted(folder.glob(f"{stage}-{'[0-9a-f]' * 16}.jsonl"))
    if not files:
        return
    keys = {str(item.row): item.key for item in items} if stage == "texts" else {}
    names = {renamed(name, keys): name for name in requests}
    asked = {old: requests[new] for old, new in names.items()}
    whole = file_name(stage, asked, identity)
    for path in files:
        held = {each.key: each.output for each in Journal(path).read(Record[dict[str, Any]])}
        some = {old: request for old, request in asked.items() if old in held}
        if path.name in (whole, file_name(stage, some, identity)):
            yield from ((names[old], held[old]) for old in some)
