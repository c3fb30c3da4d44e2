"""`pagella export`."""

from typing import Annotated, Any

import typer

import pagella
from pagella.cli.options import SELECTION, Runs, with_options


@with_options(SELECTION)
def export(
    runs: Runs,
    format: Annotated[
        str, typer.Option("--format", metavar="FORMAT", help="csv, latex, evalita, conllu or eee.")
    ],
    out: Annotated[
        str, typer.Option("--out", metavar="PATH", help="A file, or a folder for several files.")
    ],
    items: Annotated[bool, typer.Option("--items", help="With csv: items, not scores.")] = False,
    calibrated: Annotated[
        bool, typer.Option("--calibrated", help="With evalita: the calibrated predictions.")
    ] = False,
    **selection: Any,
) -> None:
    """Write runs for a spreadsheet, a paper or another tool, and print the files' paths."""
    from pagella.api.exporting import choose_format, write_export
    from pagella.report.terminal import warn
    from pagella.report.wording import printable

    chosen = choose_format(format, {"items": items, "calibrated": calibrated})
    paths, warnings = write_export(pagella.load(*runs, **selection), chosen, out)
    for path in paths:
        print(printable(path))
    warn(warnings)
