"""`pagella check`."""

from collections.abc import Iterator
from typing import Annotated, Any

import typer

import pagella
from pagella.api.options import CHECK
from pagella.cli.options import Json, with_options
from pagella.cli.printing import print_json


@with_options(CHECK)
def check(
    model: Annotated[str, typer.Option("--model", "-m", help="A Hub id, a folder or an adapter.")],
    as_json: Json = False,
    **options: Any,
) -> None:
    """Prove Pagella on a model and this machine, beside plain transformers.

    pagella check -m HuggingFaceTB/SmolLM2-360M-Instruct
    """
    from pagella.report.formatting import printable

    report = pagella.check(model, **options)
    if as_json:
        print_json(report)
    else:
        print(printable("\n".join(["```", *_report_lines(report), "```"])))
        if report["passed"]:
            print("Pagella agrees with transformers on this model and machine.")
        else:
            print(
                "Pagella DISAGREES with transformers here, so do not publish its scores for this "
                "model. Please paste the block above in a bug report."
            )
    if not report["passed"]:
        raise typer.Exit(1)


def _report_lines(report: dict[str, Any]) -> Iterator[str]:
    model = {name: value for name, value in report["model"].items() if value is not None}
    yield f"model      {model.pop('name')} ({report['architecture']}, {report['kind']})"
    yield "settings   " + ", ".join(f"{n} {value}" for n, value in model.items() if n != "label")
    yield f"machine    {report['device']}; {report['system']}"
    yield "libraries  " + ", ".join(f"{n} {version}" for n, version in report["libraries"].items())
    for form, tokens in report["tokens"].items():
        first, last = tokens["first"], tokens["last"]
        rest = tokens["count"] - len(first)
        shown = [*first, "…", *last] if rest > len(last) else first + last[len(last) - rest :]
        yield f"{form:<10} " + " ".join(token.replace("\n", r"\n") for token in shown)
    if report["reasoning"]:
        yield f"reasoning  {report['reasoning']}"
    yield ""
    for row in report["comparisons"]:
        yield (
            f"{'ok' if row['passed'] else 'FAILED':<7}{row['what']}: {row['path']} path, "
            f"off by {row['largest_difference']:.1e} at most ({row['tolerance']:g} allowed)"
        )
