"""`pagella study`, `rank` and `import`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import pagella
from pagella.api.options import RUN, SELECTION
from pagella.cli.options import DryRun, Json, Metric, Out, Runs, with_options
from pagella.cli.printing import (
    print_dry_runs,
    print_finished,
    print_json,
    print_notes,
    print_results,
)
from pagella.cli.results import ReportItems

if TYPE_CHECKING:
    from pagella.api.studying import Outcome


@with_options(RUN)
def study(
    file: Annotated[
        str,
        typer.Argument(help="A study file, or invalsi-paper, evalita-paper or constraints-paper."),
    ],
    models: Annotated[
        list[str] | None,
        typer.Option(
            "--model", "-m", metavar="MODEL", help="In place of the file's models. Repeatable."
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For the runs, tables and report.")
    ] = None,
    items: ReportItems = None,
    dry_run: DryRun = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Run several models on several tasks, then write the tables and the report.

    pagella study study.toml
    pagella study evalita-paper -m HuggingFaceTB/SmolLM2-360M-Instruct --limit 100
    """
    from pagella.api.studying import carried_out, dry_run_of, study_of

    planned = study_of(file, models, out)
    if dry_run:
        print_dry_runs(dry_run_of(planned, options), as_json)
    else:
        print_outcome(carried_out(planned, options, items), as_json)


def print_outcome(outcome: "Outcome", as_json: bool) -> None:
    from pagella.report.formatting import printable

    print_finished(outcome.as_results(), as_json)
    if outcome.report and not as_json:
        print(printable(f"The report is {outcome.report}, with the tables and figures beside it."))
    print_notes(outcome.notes)
    if outcome.failures:
        raise typer.Exit(1)


@with_options(SELECTION)
def rank(
    runs: Runs,
    raw: Annotated[bool, typer.Option("--raw", help="Do not rescale so that chance is 0.")] = False,
    metric: Metric = None,
    as_json: Json = False,
    **selection: Any,
) -> None:
    """Print a leaderboard, with the range of ranks that the data allow each model.

    pagella rank runs/*
    """
    from pagella.api.ranking import board_of
    from pagella.report.terminal import show_ranking, warn

    ranking = pagella.rank(*runs, raw=raw, metric=metric, **selection)
    if as_json:
        print_json(ranking.to_dict())
        warn(ranking.warnings)
    else:
        show_ranking(board_of(ranking), ranking.warnings)


def import_logs(
    path: Annotated[Path, typer.Argument(help="lm-eval's --output_path, or one results file.")],
    out: Out = None,
    task: Annotated[
        str | None,
        typer.Option(
            metavar="TASK", help="Your task file, or exam, whose runs these should pair with."
        ),
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="ROLE=NAME", help="With --task: as you gave it to run. Repeatable."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Make a run of what lm-eval wrote with --log_samples.

    pagella import lm-eval-output --out runs/from-lm-eval
    """
    print_results(pagella.import_lm_eval(path, out=out, task=task, column=column or ()), as_json)
