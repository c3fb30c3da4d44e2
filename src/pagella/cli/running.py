"""The commands that make runs: run, study, score, audit, import, fetch and demo."""

from pathlib import Path
from typing import Any

from typer import Argument, Option

import pagella
from pagella.api.options import AUDIT, RUN, SCORE
from pagella.cli.options import DryRun, Json, Out, ReportItems, Tasks, with_options
from pagella.cli.printing import echo, print_results, print_run, warn
from pagella.core.errors import InputError

_ANY_MODEL = "A Hub id, a folder, a GGUF file, a PEFT adapter or a served name. Repeatable."


@with_options(RUN)
def run(
    tasks: Tasks,
    models: list[str] = Option(..., "--model", "-m", metavar="MODEL", help=_ANY_MODEL),
    out: Out = None,
    dry_run: DryRun = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Evaluate a model, or several. The same command again resumes.

    pagella run invalsi ironita -m HuggingFaceTB/SmolLM2-360M-Instruct --limit 100
    pagella run exam -m MODEL --data verifica.xlsx --method written
    pagella run lm-eval:hellaswag lm-eval:gsm8k -m MODEL --shots 5
    pagella run entailment.toml -m model.gguf --dry-run
    """
    model = models if len(models) > 1 else models[0]
    print_run(pagella.run(tasks, model, out=out, dry_run=dry_run, **options), as_json)


@with_options(RUN)
def study(
    file: str = Argument(
        help="A study file, or invalsi-paper, evalita-paper or constraints-paper."
    ),
    models: list[str] | None = Option(
        None, "--model", "-m", metavar="MODEL", help="In place of the file's models. Repeatable."
    ),
    out: Path | None = Option(None, metavar="DIR", help="For the runs, tables and report."),
    items: ReportItems = None,
    dry_run: DryRun = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Run several models on several tasks, then write the tables and the report.

    pagella study study.toml
    pagella study evalita-paper -m HuggingFaceTB/SmolLM2-360M-Instruct --limit 100
    """
    results = pagella.study(file, models=models, out=out, items=items, dry_run=dry_run, **options)
    print_run(results, as_json)


@with_options(SCORE)
def score(
    task: str = Argument(help="A task or a task file."),
    predictions: Path = Option(
        metavar="FILE", help="Replies in a response column, or a submission."
    ),
    model: str | None = Option(
        None, "--model", "-m", metavar="NAME", help="What to call the system. Default: as the run."
    ),
    out: Out = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Score outputs that were made elsewhere.

    pagella score exam --data verifica.xlsx --predictions replies.csv --model my-system
    """
    print_results(pagella.score(task, predictions, out=out, model=model, **options), as_json)


@with_options(AUDIT)
def audit(
    kind: str = Argument(metavar="KIND", help="order, wording, contamination or pictures."),
    task: str = Argument(metavar="TASK", help="A task or a task file."),
    model: str | None = Option(None, "--model", "-m", help="As for run."),
    out: Out = None,
    seal: Path | None = Option(
        None, metavar="FILE", help="Test nothing: write a shuffle of the data to publish."
    ),
    dry_run: DryRun = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Check a score for option order, wording, contamination, or pictures left unseen.

    pagella audit order invalsi-ita -m MODEL
    pagella audit pictures exam -m MODEL --data verifica.csv
    """
    if seal is not None:
        if kind.lower() != "contamination":
            raise InputError("--seal belongs to pagella audit contamination.")
        others = {"--model": model, "--out": out, "--dry-run": dry_run, "--json": as_json}
        if needless := [flag for flag, value in others.items() if value]:
            raise InputError(f"{needless[0]} has no effect on sealing: leave it out.")
        path = pagella.seal(task, seal, **options)
        echo(f"Wrote {path}. Publish it as it is, and keep the original order private.")
    elif model is None:
        raise InputError("An audit needs a model: name one with -m.")
    else:
        print_run(pagella.audit(kind, task, model, out=out, dry_run=dry_run, **options), as_json)


def import_logs(
    path: Path = Argument(help="lm-eval's --output_path, or one results file."),
    out: Out = None,
    task: str | None = Option(
        None, metavar="TASK", help="A task file, exam or lm-eval:NAME, whose runs these pair with."
    ),
    column: list[str] | None = Option(
        None, metavar="ROLE=NAME", help="With --task: as you gave it to run. Repeatable."
    ),
    as_json: Json = False,
) -> None:
    """Make a run for each model of what lm-eval wrote with --log_samples.

    pagella import lm-eval-output --out runs/from-lm-eval
    """
    print_results(pagella.import_lm_eval(path, out=out, task=task, column=column or ()), as_json)


@with_options(RUN)
def fetch(
    tasks: Tasks,
    model: str | None = Option(None, "--model", "-m", help="Also this model."),
    **options: Any,
) -> None:
    """Download all that the same run would, to run offline.

    pagella fetch invalsi evalita -m HuggingFaceTB/SmolLM2-360M-Instruct
    """
    warn(pagella.fetch(tasks, model, **options))
    print("Ready to run offline.")


def demo(
    model: str = Option(
        "HuggingFaceTB/SmolLM2-135M-Instruct", "--model", "-m", help="A causal model."
    ),
    masked: str = Option(
        "google-bert/bert-base-multilingual-uncased", metavar="MODEL", help="A masked model."
    ),
    vision: str = Option(
        "HuggingFaceTB/SmolVLM-256M-Instruct",
        metavar="MODEL",
        help="A vision-language model, or none.",
    ),
    parser: str | None = Option(None, metavar="DIR", help="A folder of Stanza models, or none."),
    out: Path = Option("runs/demo", metavar="DIR", help="For the runs and the report."),
) -> None:
    """Run small models on bundled samples of each kind of task, and write a report.

    pagella demo
    pagella demo --vision none --out prova
    """
    from pagella.api.demo import demo
    from pagella.report.summary import summarise

    results = demo(model, masked, vision, parser, out)
    summarise(results.score_table, results.general_warnings)
    print("The samples are model-written: these scores are not comparable with any benchmark's.")
    print(f"Report: {pagella.write_report(*results.runs, out=out / 'report.html').resolve()}")
