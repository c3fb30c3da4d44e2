"""`pagella audit`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import pagella
from pagella.api.options import AUDIT
from pagella.cli.options import DryRun, Json, Out, with_options
from pagella.cli.printing import print_dry_run, print_results
from pagella.core.errors import InputError


@with_options(AUDIT)
def audit(
    kind: Annotated[
        str, typer.Argument(metavar="KIND", help="order, wording, contamination or pictures.")
    ],
    task: Annotated[str, typer.Argument(metavar="TASK", help="A task or a task file.")],
    model: Annotated[str | None, typer.Option("--model", "-m", help="As for run.")] = None,
    out: Out = None,
    seal: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Test nothing: write a shuffle of the data to publish."),
    ] = None,
    dry_run: DryRun = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Check a score for option order, wording, contamination, or pictures left unseen.

    pagella audit order invalsi-ita -m MODEL
    pagella audit pictures exam -m MODEL --data verifica.csv
    """
    if seal is not None:
        if kind.lower() != "contamination":
            raise InputError("--seal belongs to pagella audit contamination.")
        others = {"--model": model, "--out": out, "--dry-run": dry_run, "--json": as_json}
        if given := [name for name, value in others.items() if value]:
            raise InputError(f"{given[0]} has no effect on sealing: leave it out.")
        from pagella.report.formatting import printable

        path = pagella.seal(task, seal, **options)
        print(printable(f"Wrote {path}. Publish it as it is, and keep the original order private."))
    elif model is None:
        raise InputError("An audit needs a model: name one with -m.")
    else:
        found = pagella.audit(kind, task, model, out=out, dry_run=dry_run, **options)
        (print_dry_run if dry_run else print_results)(found, as_json)
