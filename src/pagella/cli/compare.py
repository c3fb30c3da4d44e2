"""`pagella compare`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import pagella
from pagella.cli.options import SELECTION, Json, with_options
from pagella.cli.printing import print_json


@with_options(SELECTION)
def compare(
    baseline: Annotated[
        Path, typer.Argument(metavar="BASELINE", help="A run, or one evaluation's folder in it.")
    ],
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN...", help="Runs, or evaluations, to test.")
    ],
    items: Annotated[
        bool, typer.Option("--items", help="Print the items on which they disagree as JSON Lines.")
    ] = False,
    as_json: Json = False,
    **selection: Any,
) -> None:
    """Test whether each run is better or worse than the baseline, item by item."""
    from pagella.api.comparing import compared
    from pagella.report import verdicts
    from pagella.report.terminal import warn

    comparison = pagella.compare(baseline, *runs, **selection)
    if not items and not as_json:
        verdicts.show(compared(comparison), comparison.warnings)
        return
    for row in compared(comparison).disagreements() if items else [comparison.to_dict()]:
        print_json(row)
    warn(comparison.warnings)
