"""`pagella demo`."""

from pathlib import Path
from typing import Annotated

import typer

import pagella
from pagella.cli.printing import print_results


def demo(
    model: Annotated[
        str, typer.Option("--model", "-m", help="A causal model.")
    ] = "HuggingFaceTB/SmolLM2-135M-Instruct",
    masked: Annotated[
        str, typer.Option(help="A masked model.")
    ] = "google-bert/bert-base-multilingual-uncased",
    parser: Annotated[
        str | None, typer.Option(metavar="DIR", help="A folder of Stanza models, or none.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the runs and the report.")] = Path(
        "runs/demo"
    ),
) -> None:
    """Run the three protocols on bundled samples with small models, and write a report."""
    from pagella.api.demo import demo

    runs: list[Path] = []
    for results in demo(model, masked, parser, out):
        print_results(results, as_json=False)
        runs += results.runs
    print("The samples are model-written: these scores are not comparable with any benchmark's.")
    print(f"Report: {pagella.write_report(*runs, out=out / 'report.html').resolve()}")
