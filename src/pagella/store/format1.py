"""Format 1, read as if it were format 2. Its files are never changed.

    run.json                        the format, and which model this is
    <task>-<id>/manifest.json       settings, data checksums and the model's identity
    <task>-<id>/items.jsonl         the items as read
    records/<stage>-<key>.jsonl     {"key": ..., "output": {"prompt": ..., ...}}
    records/*.grades.jsonl          grades of those records: row, reply, correct, grader and time

A manifest names its task without defining it. Each stage's records are in one file, whose key is a
checksum of all the stage's requests, and a record's own key is only the name of its request. Its
signatures have no `metrics`, and other `data` checksums than format 2 gives the same items.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pagella.core.digests import digest
from pagella.data.tables import column_name
from pagella.store.journal import Journal
from pagella.store.manifest import Manifest
from pagella.store.records import Record

_TYPES = {"letter": "multipla", "truth": "vero/falso", "choice": "binaria", "number": "numero"}


def is_intact(items_checksum: str, manifest: Manifest) -> bool:
    """Check the items against the one checksum that format 1 has for them and their examples."""
    # The examples were not stored, so an evaluation that had some cannot be checked.
    had_examples = bool(manifest.settings.get("shots") or manifest.settings.get("judge"))
    is_same = had_examples or digest(items_checksum, []) == manifest.data.digest
    return not manifest.data.items_checksum and is_same


def read_items(folder: Path, manifest: Manifest) -> Iterator[dict[str, Any]]:
    for item in Journal(folder / "items.jsonl").read(dict[str, Any]):
        if "kind" in item:
            yield _upgrade_question(item)
        else:
            yield _upgrade_text(item, manifest.settings) if "columns" in item else item


def read_records(folder: Path, journal: Journal, output_type: Any) -> dict[str, Record[Any]]:
    """Read records by their requests' names, which for a text to classify had its key, not row."""
    items = Journal(folder / "items.jsonl").read(dict[str, Any])
    rows = {item["key"]: str(item["row"]) for item in items if "key" in item}
    records = {}
    for record in journal.read(Record[output_type]):
        variant, slash, item = record.key.rpartition("/")
        records[variant + slash + rows.get(item, item)] = record
    return records


def _upgrade_question(old: dict[str, Any]) -> dict[str, Any]:
    question_type = _TYPES.get(old["kind"], "aperta")
    if old["slice"].get("type") == "completa frase":
        question_type = "completa frase"
    kept = ("row", "choices", "option_spans", "accepted", "slice", "group")
    return {name: old[name] for name in kept} | {
        "key": digest(old["passage"], old["text"], old["gold"])[:16],
        "cells": {"passage": old["passage"], "question": old["text"], "type": question_type},
        "gold": [old["gold"]],
        "form": old["kind"],
    }


def _upgrade_text(old: dict[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    columns, group = old["columns"], column_name(settings.get("group") or "")
    return {name: old[name] for name in ("row", "key", "id", "columns")} | {
        "cells": {"text": old["text"]},
        "gold": list(old["gold"].values()),
        "slice": {name: columns[name] for name in map(column_name, settings.get("by", ()))},
        "group": columns.get(group, "").casefold(),
    }
