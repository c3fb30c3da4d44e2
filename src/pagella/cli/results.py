"""The commands that read stored runs: show, compare, rank, diagnose, report, review and export."""

import warnings
from pathlib import Path
from typing import Any

from typer import Argument, Exit, Option

import pagella
from pagella.api.options import SELECTION
from pagella.cli.options import Json, Metric, ReportItems, Runs, with_options
from pagella.cli.printing import echo, print_json, print_results, warn

_FORMATS = "csv, latex, markdown, model-card, evalita, conllu or eee."


@with_options(SELECTION)
def show(
    runs: Runs,
    items: bool = Option(False, "--items", help="Print every item as JSON Lines."),
    as_json: Json = False,
    **selection: Any,
) -> None:
    """Print a run's scores again, or several runs in one table.

    pagella show runs/my-model
    pagella show runs/my-model --task ironita --items
    """
    loaded = pagella.load(*runs, **selection)
    if items:
        warn(loaded.warnings)
        for row in (row for result in loaded.results for row in result.item_rows()):
            print_json(row)
    else:
        print_results(loaded, as_json)


@with_options(SELECTION)
def compare(
    baseline: Path = Argument(metavar="BASELINE", help="A run, or one evaluation's folder in it."),
    runs: list[Path] | None = Argument(None, metavar="RUN", help="Runs, or evaluations, to test."),
    items: bool = Option(
        False, "--items", help="Print the items on which they disagree as JSON Lines."
    ),
    fail_if_worse: bool = Option(
        False, "--fail-if-worse", help="Exit with 3 if a run is clearly worse, or lacks a task."
    ),
    metric: Metric = None,
    as_json: Json = False,
    **selection: Any,
) -> None:
    """Test whether each run is better or worse than the baseline, item by item.

    pagella compare runs/base runs/tuned
    pagella compare runs/released runs/candidate --fail-if-worse
    """
    comparison = pagella.compare(baseline, *runs or (), metric=metric, **selection)
    if items:
        for row in comparison.compared.disagreements():
            print_json(row)
        warn(comparison.warnings)
    else:
        print_results(comparison, as_json)
    if fail_if_worse and comparison.failures:
        echo(*(f"Failed: {failure}" for failure in comparison.failures), stderr=True)
        raise Exit(3)
    if fail_if_worse:
        passed = "Passed: no task is clearly worse than in the baseline."
        echo(passed, *comparison.unclear_losses, stderr=True)


@with_options(SELECTION)
def rank(
    runs: Runs,
    raw: bool = Option(False, "--raw", help="Do not rescale so that chance is 0."),
    metric: Metric = None,
    as_json: Json = False,
    **selection: Any,
) -> None:
    """Print a leaderboard, with the range of ranks that the data allow each model.

    pagella rank runs/*
    """
    print_results(pagella.rank(*runs, raw=raw, metric=metric, **selection), as_json)


@with_options(SELECTION)
def diagnose(
    runs: Runs,
    out: Path | None = Option(
        None, metavar="FILE", help="Write the items to check to a .xlsx or .csv file."
    ),
    as_json: Json = False,
    **selection: Any,
) -> None:
    """Say what each model is bad at, and which test items may be wrong.

    pagella diagnose runs/* --out to-check.xlsx
    """
    diagnosis = pagella.diagnose(*runs, out=out, **selection)
    print_results(diagnosis, as_json)
    if out:
        count = len(diagnosis.to_dict()["suspects"])
        echo(f"{out} lists {count:,} {'item' if count == 1 else 'items'} to check.", stderr=True)


@with_options(SELECTION)
def report(
    runs: Runs,
    out: Path = Option("report.html", metavar="FILE", help="Where to write."),
    items: ReportItems = None,
    figures: Path | None = Option(None, metavar="DIR", help="Also write each figure here, as PDF."),
    **selection: Any,
) -> None:
    """Write the report card: one HTML file that opens offline.

    pagella report runs/* --out report.html
    """
    from pagella.api.reporting import write_page

    echo(*write_page(pagella.load(*runs, **selection), runs, out, items, figures), stderr=True)
    print(out)


@with_options(SELECTION)
def review(
    run: Path = Argument(metavar="RUN", help="A folder that run or score wrote."),
    grader: str | None = Option(None, metavar="NAME", help="By default, your login name."),
    port: int = Option(0, metavar="N", help="By default, any free one.", show_default=False),
    **selection: Any,
) -> None:
    """Grade written answers in the browser. Ctrl-C ends it, and prints the scores.

    pagella review runs/my-model --grader prima
    """
    pagella.review(run, grader=grader, port=port, **selection).show()


@with_options(SELECTION)
def export(
    runs: Runs,
    format: str = Option(..., "--format", metavar="FORMAT", help=_FORMATS),
    out: str = Option(..., "--out", metavar="PATH", help="A file, or a folder for several files."),
    items: bool = Option(False, "--items", help="With csv: items, not scores."),
    calibrated: bool = Option(
        False, "--calibrated", help="With evalita: the calibrated predictions."
    ),
    metric: str | None = Option(
        None, metavar="NAME", help="In a table: this one, not the headline."
    ),
    mean: bool = Option(False, "--mean", help="In a table: add the mean and the rank."),
    by: str | None = Option(
        None, metavar="SLICE", help="In a table: a column for each type, grade..."
    ),
    published: bool = Option(False, "--published", help="In a table: add every published row."),
    **options: Any,
) -> None:
    """Write runs for a spreadsheet, a paper or another tool, and print the files' paths.

    pagella export runs/* --format markdown --mean --out table.md
    pagella export runs/my-model --format csv --items --out items.csv
    """
    options |= {"metric": metric, "mean": mean, "by": by, "published": published}
    options |= {"items": items, "calibrated": calibrated}
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        echo(*pagella.export(*runs, format=format, out=out, **options))
    warn(str(warning.message) for warning in caught)
