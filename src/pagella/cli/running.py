"""`pagella run`, `score`, `fetch` and `demo`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import pagella
from pagella.api.options import DATA, ELSEWHERE, IMPORTED, LABELS, MODEL, RUN
from pagella.cli.options import Json, Out, Tasks, with_options
from pagella.cli.printing import print_finished, print_json, print_results
from pagella.cli.studies import print_outcome

DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Check everything, print one prompt and stop.")
]


@with_options(*RUN)
def run(
    tasks: Tasks,
    models: Annotated[
        list[str],
        typer.Option(
            "--model",
            "-m",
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
        from pagella.api.running import run_several

        print_outcome(run_several(tasks, models, out, options, dry_run), as_json)
        return
    found = pagella.run(tasks, models[0], out=out, dry_run=dry_run, **options)
    (print_dry_run if dry_run else print_finished)(found, as_json)


@with_options(DATA, LABELS, IMPORTED, MODEL, ELSEWHERE)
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


@with_options(*RUN)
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


def print_dry_run(planned: dict[str, Any], as_json: bool) -> None:
    from pagella.report.formatting import columns_line, printable
    from pagella.report.terminal import warn

    warn(planned["warnings"])
    if as_json:
        print_json(planned)
        return
    missing = planned["download_bytes"]
    cache = f"{missing / 1e6:,.1f} MB to download" if missing else "on disk" * (missing == 0)
    about = ", ".join(filter(None, [planned["model"], planned["dtype"], cache]))
    lines = [f"Model: {about}", f"Run: {planned['run']}"]
    for task in planned["tasks"]:
        later = f", then {', '.join(task['stages'][1:])}" if task["stages"][1:] else ""
        lines.append(
            f"{task['task']}: {task['items']:,} items from {task['data']}; {task['waiting']:,} of "
            f"{task['requests']:,} requests to do ({task['characters']:,} characters in all){later}"
        )
        if task["waiting"]:
            read, written = task["estimated_tokens"].values()
            lines.append(
                f"  An estimate from the characters: about {read:,} prompt tokens"
                + f", and at most {written:,} written" * bool(written)
                + ", before the later stages" * bool(later)
            )
        if task["columns"]:
            lines.append(f"  {columns_line(task['columns'], task['unused'])}")
    first = planned["tasks"][0]
    lines += ["", f"The first prompt of {first['task']}:", "", first["prompt"]]
    if first["choices"]:
        lines += ["", f"Choices: {' | '.join(each[:60] for each in first['choices'])}"]
    print(printable("\n".join(lines)))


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
    from pagella.api.results import unwrap
    from pagella.report.summary import summarise

    results = demo(model, masked, vision, parser, out)
    summarise(*unwrap(results))
    print("The samples are model-written: these scores are not comparable with any benchmark's.")
    print(f"Report: {pagella.write_report(*results.runs, out=out / 'report.html').resolve()}")
