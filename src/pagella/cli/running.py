"""`pagella run`, `score`, `fetch` and `demo`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import pagella
from pagella.api.options import RUN, SCORE
from pagella.cli.options import DryRun, Json, Out, Tasks, with_options
from pagella.cli.printing import print_dry_run, print_dry_runs, print_finished, print_results
from pagella.cli.studies import print_outcome


@with_options(RUN)
def run(
    tasks: Tasks,
    models: Annotated[
        list[str],
        typer.Option(
            "--model",
            "-m",
            metavar="MODEL",
            help="A Hub id, a folder, a GGUF file, a PEFT adapter or a served name. Repeatable.",
        ),
    ],
    out: Out = None,
    dry_run: DryRun = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Evaluate a model, or several. The same command again resumes.

    pagella run invalsi ironita -m HuggingFaceTB/SmolLM2-360M-Instruct --limit 100
    pagella run exam -m MODEL --data verifica.xlsx --method written
    pagella run entailment.toml -m model.gguf --dry-run
    """
    if len(models) > 1:
        from pagella.api.running import as_a_study
        from pagella.api.studying import dry_run_of, run_study

        planned = as_a_study(tasks, models, out)
        if dry_run:
            print_dry_runs(dry_run_of(planned, options), as_json)
        else:
            print_outcome(run_study(planned, options), as_json)
        return
    found = pagella.run(tasks, models[0], out=out, dry_run=dry_run, **options)
    (print_dry_run if dry_run else print_finished)(found, as_json)


@with_options(SCORE)
def score(
    task: Annotated[str, typer.Argument(help="A task or a task file.")],
    predictions: Annotated[
        Path, typer.Option(metavar="FILE", help="Replies in a response column, or a submission.")
    ],
    model: Annotated[
        str | None,
        typer.Option(
            "--model", "-m", metavar="NAME", help="What to call the system. Default: as the run."
        ),
    ] = None,
    out: Out = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Score outputs that were made elsewhere.

    pagella score exam --data verifica.xlsx --predictions replies.csv --model my-system
    """
    print_results(pagella.score(task, predictions, out=out, model=model, **options), as_json)


@with_options(RUN)
def fetch(
    tasks: Tasks,
    model: Annotated[str | None, typer.Option("--model", "-m", help="Also this model.")] = None,
    **options: Any,
) -> None:
    """Download all that the same run would, to run offline.

    pagella fetch invalsi evalita -m HuggingFaceTB/SmolLM2-360M-Instruct
    """
    from pagella.report.terminal import warn

    warn(pagella.fetch(tasks, model, **options))
    print("Ready to run offline.")


def demo(
    model: Annotated[
        str, typer.Option("--model", "-m", help="A causal model.")
    ] = "HuggingFaceTB/SmolLM2-135M-Instruct",
    masked: Annotated[
        str, typer.Option(metavar="MODEL", help="A masked model.")
    ] = "google-bert/bert-base-multilingual-uncased",
    vision: Annotated[
        str, typer.Option(metavar="MODEL", help="A vision-language model, or none.")
    ] = "HuggingFaceTB/SmolVLM-256M-Instruct",
    parser: Annotated[
        str | None, typer.Option(metavar="DIR", help="A folder of Stanza models, or none.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the runs and the report.")] = Path(
        "runs/demo"
    ),
) -> None:
    """Run small models on bundled samples of each kind of task, and write a report.

    pagella demo
    pagella demo --vision none --out prova
    """
    from pagella.api.demo import demo
    from pagella.api.results import table_of, unwrap
    from pagella.report.summary import summarise

    results = demo(model, masked, vision, parser, out)
    summarise(table_of(results), unwrap(results)[1])
    print("The samples are model-written: these scores are not comparable with any benchmark's.")
    print(f"Report: {pagella.write_report(*results.runs, out=out / 'report.html').resolve()}")
