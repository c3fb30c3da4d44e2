"""`pagella run`, `score` and `fetch`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import pagella
from pagella.cli.options import DATA, LABELS, RUN, Json, Model, Out, Tasks, with_options
from pagella.cli.printing import print_json, print_results

DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Check everything, print one prompt and stop.")
]


@with_options(*RUN)
def run(
    tasks: Tasks,
    model: Model,
    out: Out = None,
    dry_run: DryRun = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Evaluate a model. The same command again resumes."""
    if not dry_run:
        print_results(pagella.run(tasks, model, out=out, **options), as_json)
        return
    from pagella.api.planning import plan
    from pagella.api.rehearsal import rehearse

    print_rehearsal(rehearse(plan(tasks, model, options.pop("data", None), options), out), as_json)


@with_options(DATA, LABELS)
def score(
    task: Annotated[str, typer.Argument(help="An exam or a classification task.")],
    predictions: Annotated[
        Path, typer.Option(metavar="FILE", help="Replies in a response column, or a submission.")
    ],
    out: Out = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Score outputs that were made elsewhere."""
    print_results(pagella.score(task, predictions, out=out, **options), as_json)


@with_options(*RUN)
def fetch(
    tasks: Tasks,
    model: Annotated[str | None, typer.Option("--model", "-m", help="Also this model.")] = None,
    **options: Any,
) -> None:
    """Download all that the same run would, to run offline."""
    from pagella.report.terminal import warn

    warn(pagella.fetch(tasks, model, **options))
    print("Ready to run offline.")


def print_rehearsal(rehearsal: dict[str, Any], as_json: bool) -> None:
    from pagella.report.terminal import warn
    from pagella.report.wording import printable

    warn(rehearsal["warnings"])
    if as_json:
        print_json(rehearsal)
        return
    missing = rehearsal["download_bytes"]
    cache = f"{missing / 1e6:,.1f} MB to download" if missing else "on disk" * (missing == 0)
    about = ", ".join(filter(None, [rehearsal["model"], rehearsal["dtype"], cache]))
    lines = [f"Model: {about}", f"Run: {rehearsal['run']}"]
    for task in rehearsal["tasks"]:
        later = f", then {', '.join(task['stages'][1:])}" if task["stages"][1:] else ""
        lines.append(
            f"{task['task']}: {task['items']:,} items from {task['data']}; {task['waiting']:,} of "
            f"{task['requests']:,} requests to do ({task['characters']:,} characters in all){later}"
        )
    first = rehearsal["tasks"][0]
    lines += ["", f"The first prompt of {first['task']}:", "", first["prompt"]]
    if first["choices"]:
        lines += ["", f"Choices: {' | '.join(each[:60] for each in first['choices'])}"]
    print(printable("\n".join(lines)))
