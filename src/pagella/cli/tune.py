"""`pagella tune`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import pagella
from pagella.api.options import MODEL, Group, Option
from pagella.cli.options import Json, with_options
from pagella.cli.printing import print_json

RECIPE: Group = (
    "Recipe",
    {
        "epochs": Option(int, "N", "Default: 3."),
        "batch_size": Option(int, "N", "Rows for each update. Default: 128."),
        "learning_rate": Option(float, "X", "Default: 3e-4."),
        "max_length": Option(int, "N", "Tokens of a prompt and its response. Default: 256."),
        "rank": Option(int, "N", "LoRA's rank; its alpha is twice that. Default: 8."),
        "limit": Option(int, "N", "A seeded sample of N rows."),
        "seed": Option(int, "N", "For the sample, the held-out rows and training. Default: 0."),
        "held_out": Option(float, "SHARE", "Kept apart, to measure the loss. Default: 0.05."),
        "micro_batch_size": Option(int, "N", "The most rows in memory at once. Default: 8."),
        "checkpoint_steps": Option(int, "N", "Updates between checkpoints. Default: 20."),
        "keep_checkpoints": Option(bool, None, "Keep each as an adapter, in DIR/checkpoint-N."),
    },
)
LOADING: Group = (
    MODEL[0],
    {name: option for name, option in MODEL[1].items() if name not in {*RECIPE[1], "bos"}},
)


@with_options(RECIPE, LOADING)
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
