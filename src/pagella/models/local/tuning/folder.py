"""The folder that tuning writes: its record, its checkpoints and, in the end, the adapter."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from pagella.core.declared import flag
from pagella.core.errors import InputError, listing
from pagella.core.requests import Identity
from pagella.store.journal import locked
from pagella.store.manifest import Versioned

RECORD, CHECKPOINTS = "tuning.json", "checkpoints"


class TuningOutcome(BaseModel):
    training_rows: int
    held_out_rows: int
    rows_without_response: int  # left out: --max-length ends within the prompt
    rows_shortened: int
    steps: int
    held_out_loss_before: float | None  # in nats for each token of the responses
    held_out_loss_after: float | None


class TuningRecord(Versioned):
    model: Identity
    data: str
    data_digest: str
    recipe: dict[str, Any]
    outcome: TuningOutcome | None = None  # once the adapter is written


@contextmanager
def claim(out: Path, requested: TuningRecord) -> Iterator[TuningRecord]:
    """Lock the folder, and give its record. No work is ever continued under other conditions."""
    if out.exists() and not (out / RECORD).exists() and (out.is_file() or any(out.glob("[!.]*"))):
        raise InputError(f"{out} holds something else: pass a new folder as --out.")
    with locked(out / RECORD):
        stored = TuningRecord.read(out / RECORD) if (out / RECORD).exists() else None
        if stored is None or not (stored.outcome or last_checkpoint(out)):
            requested.write(out / RECORD)
            yield requested
        elif changes := _changes(stored, requested):
            raise InputError(
                f"{out} was tuned with {listing(changes)}: "
                "repeat the command that made it, or choose another --out."
            )
        else:
            yield stored


def last_checkpoint(out: Path) -> Path | None:
    """Find the last complete checkpoint. The Trainer writes its state last, so that shows it."""
    complete = {}
    for state in (out / CHECKPOINTS).glob("*/trainer_state.json"):
        try:
            complete[json.loads(state.read_bytes())["global_step"]] = state.parent
        except ValueError:
            continue
    return complete[max(complete)] if complete else None


def _changes(stored: TuningRecord, requested: TuningRecord) -> list[str]:
    changes = [
        f"no {flag(name)}" if value is None else f"{flag(name)} {value}"
        for name, value in stored.recipe.items()
        if requested.recipe.get(name) != value
    ]
    if stored.data_digest != requested.data_digest and not changes:  # the recipe chooses the rows
        changes.append(f"other data ({stored.data}, as it then was)")
    if stored.model != requested.model:
        changes.append(f"other weights or another precision ({stored.model['name']})")
    return changes
