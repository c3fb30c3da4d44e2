"""The commands that read stored runs: show, compare, report, review and export."""

from pathlib import Path
from typing import Annotated, Any

import typer

import pagella
from pagella.api.options import SELECTION
from pagella.cli.options import Json, Metric, Runs, with_options
from pagella.cli.printing import print_json, print_notes, print_results

ReportItems = Annotated[
    bool | None,
    typer.Option(
        "--items/--no-items",
        help="In the report: all the test items, or none. Default: all but gated ones.",
        show_default=False,
    ),
]


@with_options(SELECTION)
def show(
    runs: Runs,
    items: Annotated[bool, typer.Option("--items", help="Print every item as JSON Lines.")] = False,
    as_json: Json = False,
    **selection: Any,
) -> None:
    """Print a run's scores again, or several runs in one table.

    pagella show runs/my-model
    pagella show runs/my-model --task ironita --items
    """
    from pagella.api.results import unwrap
    from pagella.report.terminal import warn

    results = pagella.load(*runs, **selection)
    if not items:
        print_results(results, as_json)
        return
    warn(results.warnings)
    for result in unwrap(results)[0]:
        for row in result.item_rows():
            print_json(row)


@with_options(SELECTION)
def compare(
    baseline: Annotated[
        Path, typer.Argument(metavar="BASELINE", help="A run, or one evaluation's folder in it.")
    ],
    runs: Annotated[
        list[Path] | None, typer.Argument(metavar="RUN", help="Runs, or evaluations, to test.")
    ] = None,
    items: Annotated[
        bool, typer.Option("--items", help="Print the items on which they disagree as JSON Lines.")
    ] = False,
    metric: Metric = None,
    as_json: Json = False,
    **selection: Any,
) -> None:
    """Test whether each run is better or worse than the baseline, item by item.

    pagella compare runs/base runs/tuned
    """
    from pagella.api.comparing import compared
    from pagella.report import verdicts
    from pagella.report.terminal import warn

    comparison = pagella.compare(baseline, *runs or (), metric=metric, **selection)
    if not items and not as_json:
        verdicts.show(compared(comparison), comparison.warnings)
        return
    for row in compared(comparison).disagreements() if items else [comparison.to_dict()]:
        print_json(row)
    warn(comparison.warnings)


@with_options(SELECTION)
def report(
    runs: Runs,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write.")] = Path(
        "report.html"
    ),
    items: ReportItems = None,
    figures: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write each figure here, as PDF.")
    ] = None,
    **selection: Any,
) -> None:
    """Write the report card: one HTML file that opens offline.

    pagella report runs/* --out report.html
    """
    from pagella.api.pages import write_report_with_notes

    print_notes(write_report_with_notes(runs, out, items, figures, **selection))
    print(out)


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
    """Grade written answers in the browser. Ctrl-C ends it, and prints the scores.

    pagella review runs/my-model --grader prima
    """
    print_results(pagella.review(run, grader=grader, port=port, **selection), as_json=False)


@with_options(SELECTION)
def export(
    runs: Runs,
    format: Annotated[
        str,
        typer.Option(
            "--format",
            metavar="FORMAT",
            help="csv, latex, markdown, model-card, evalita, conllu or eee.",
        ),
    ],
    out: Annotated[
        str, typer.Option("--out", metavar="PATH", help="A file, or a folder for several files.")
    ],
    items: Annotated[bool, typer.Option("--items", help="With csv: items, not scores.")] = False,
    calibrated: Annotated[
        bool, typer.Option("--calibrated", help="With evalita: the calibrated predictions.")
    ] = False,
    metric: Annotated[
        str | None, typer.Option(metavar="NAME", help="In a table: this one, not the headline.")
    ] = None,
    mean: Annotated[
        bool, typer.Option("--mean", help="In a table: add the mean and the rank.")
    ] = False,
    by: Annotated[
        str | None,
        typer.Option(metavar="SLICE", help="In a table: a column for each type, grade..."),
    ] = None,
    published: Annotated[
        bool, typer.Option("--published", help="In a table: add every published row.")
    ] = False,
    **selection: Any,
) -> None:
    """Write runs for a spreadsheet, a paper or another tool, and print the files' paths.

    pagella export runs/* --format markdown --mean --out table.md
    pagella export runs/my-model --format csv --items --out items.csv
    """
    from pagella.api.exporting import choose_format, write_export
    from pagella.report.exports.grid import Layout
    from pagella.report.formatting import printable
    from pagella.report.terminal import warn

    chosen = choose_format(
        format, {"items": items, "calibrated": calibrated}, Layout(metric, mean, by, published)
    )
    paths, warnings = write_export(pagella.load(*runs, **selection), chosen, out)
    for path in paths:
        print(printable(path))
    warn(warnings)
