"""`pagella report`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import pagella
from pagella.cli.options import SELECTION, Runs, with_options


@with_options(SELECTION)
def report(
    runs: Runs,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write.")] = Path(
        "report.html"
    ),
    no_items: Annotated[
        bool, typer.Option("--no-items", help="Leave out the benchmarks' text, for sharing.")
    ] = False,
    figures: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write each figure here, as PDF.")
    ] = None,
    **selection: Any,
) -> None:
    """Write the report card: one HTML file that opens offline."""
    print(pagella.write_report(*runs, out=out, items=not no_items, figures=figures, **selection))
