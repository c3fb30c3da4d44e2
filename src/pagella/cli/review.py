"""`pagella review`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import pagella
from pagella.cli.options import SELECTION, with_options
from pagella.cli.printing import print_results


@with_options(SELECTION)
def review(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A folder that run or score wrote.")],
    grader: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default, your login name.")
    ] = None,
    port: Annotated[
        int, typer.Option(metavar="N", help="By default, any free one.", show_default=False)
    ] = 0,
    **selection: Any,
) -> None:
    """Grade written answers in the browser. Ctrl-C ends it, and prints the scores."""
    print_results(pagella.review(run, grader=grader, port=port, **selection), as_json=False)
