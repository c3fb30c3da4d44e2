"""The commands that work on a model itself: check and tune."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from typer import Exit, Option

import pagella
from pagella.api.options import CHECK, TUNE
from pagella.cli.options import Json, with_options
from pagella.cli.printing import echo, print_json
from pagella.models.settings import ModelSettings


@with_options(CHECK | {name: ModelSettings.model_fields[name] for name in ("endpoint", "engine")})
def check(
    model: str = Option(
        ..., "--model", "-m", help="A Hub id, a folder, an adapter or a served name."
    ),
    as_json: Json = False,
    **options: Any,
) -> None:
    """Prove Pagella on a model and this machine, beside plain transformers or vLLM's echo.

    pagella check -m HuggingFaceTB/SmolLM2-360M-Instruct
    """
    report = pagella.check(model, **options)
    if as_json:
        print_json(report)
    else:
        echo("```", *_report_lines(report), "```")
        if report["passed"]:
            print(f"Pagella agrees with {report['reference']} on this model and machine.")
        else:
            print(
                f"Pagella DISAGREES with {report['reference']} here, so do not publish its scores "
                "for this model. Please paste the block above in a bug report."
            )
    if not report["passed"]:
        raise Exit(1)


def _report_lines(report: dict[str, Any]) -> Iterator[str]:
    model = {name: value for name, value in report["model"].items() if value is not None}
    yield f"model      {model.pop('name')} ({report['architecture']}, {report['kind']})"
    yield "settings   " + ", ".join(f"{n} {value}" for n, value in model.items() if n != "label")
    yield f"machine    {report['device']}; {report['system']}"
    yield "libraries  " + ", ".join(f"{n} {version}" for n, version in report["libraries"].items())
    for form, tokens in report["tokens"].items():
        first, last = tokens["first"], tokens["last"]
        rest = tokens["count"] - len(first)
        shown = [*first, "…", *last] if rest > len(last) else first + last[len(last) - rest :]
        yield f"{form:<10} " + " ".join(token.replace("\n", r"\n") for token in shown)
    if report["reasoning"]:
        yield f"reasoning  {report['reasoning']}"
    yield ""
    for row in report["comparisons"]:
        yield (
            f"{'ok' if row['passed'] else 'FAILED':<7}{row['what']}: {row['path']} path, "
            f"off by {row['largest_difference']:.1e} at most ({row['tolerance']:g} allowed)"
        )
        yield from (f"       {reason}" for reason in row["refused"])


@with_options(TUNE)
def tune(
    model: str = Option(..., "--model", "-m", help="A Hub id or a folder."),
    data: str = Option(metavar="PATH", help="Rows of instruction, input and output."),
    out: Path = Option(metavar="DIR", help="A new folder for the adapter."),
    as_json: Json = False,
    **options: Any,
) -> None:
    """Train a LoRA adapter on Italian instructions. The same command again resumes.

    pagella tune -m MODEL --data instructions.jsonl --out adapter
    """
    from pagella.models.local.tuning.folder import RECORD, TuningRecord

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
        echo(f"The adapter is in {folder}: pass it to pagella run with -m.")
