"""`pagella tune`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import pagella
from pagella.api.options import TUNE
from pagella.cli.options import Json, with_options
from pagella.cli.printing import print_json


@with_options(TUNE)
def tune(
    model: Annotated[str, typer.Option("--model", "-m", help="A Hub id or a folder.")],
    data: Annotated[
        str, typer.Option(metavar="PATH", help="Rows of instruction, input and output.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the adapter.")],
    as_json: Json = False,
    **options: Any,
) -> None:
    """Train a LoRA adapter on Italian instructions. The same command again resumes.

    pagella tune -m MODEL --data instructions.jsonl --out adapter
    """
    from pagella.models.local.tuning.folder import RECORD, TuningRecord
    from pagella.report.formatting import printable

    folder = pagella.tune(model, data, out, **options)
    record = TuningRecord.read(folder / RECORD)
    if as_json:
        print_json(record.model_dump())
    elif outcome := record.outcome:
        print(f"Trained on {outcome.training_rows:,} rows, in {outcome.steps:,} steps.")
        if outcome.held_out_rows:
            losses = outcome.held_out_loss_before, outcome.held_out_loss_after
            change = "{:.3f} before, {:.3f} after".format(*losses)
            print(f"Loss on {outcome.held_out_rows:,} held-out rows: {change}.")
        print(printable(f"The adapter is in {folder}: pass it to pagella run with -m."))
