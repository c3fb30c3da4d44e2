"""`pagella check`."""

from collections.abc import Iterator
from typing import Annotated, Any

import typer

import pagella
from pagella.api.options import MODEL
from pagella.cli.options import Json, with_options
from pagella.cli.printing import print_json


@with_options(MODEL)
def check(
    model: Annotated[str, typer.Option("--model", "-m", help="A Hub id, a folder or an adapter.")],
    as_json: Json = False,
    **options: Any,
) -> None:
    """Prove Pagella on a model and this machine, beside plain transformers.

    pagella check -m HuggingFaceTB/SmolLM2-360M-Instruct
    """
    from pagella.report.formatting import printable

    found = pagella.check(model, **options)
    if as_json:
        print_json(found)
    else:
        print(printable("\n".join(["```", *_block(found), "```"])))
        if found["passed"]:
            print("Pagella agrees with transformers on this model and machine.")
        else:
            print(
                "Pagella DISAGREES with transformers here, so do not publish its scores for this "
                "model. Please paste the block above in a bug report."
            )
    if not found["passed"]:
        raise typer.Exit(1)


def _block(found: dict[str, Any]) -> Iterator[str]:
    model = {name: value for name, value in found["model"].items() if value is not None}
    yield f"model      {model.pop('name')} ({found['architecture']}, {found['kind']})"
    yield "settings   " + ", ".join(f"{n} {value}" for n, value in model.items() if n != "label")
    yield f"machine    {found['device']}; {found['system']}"
    yield "libraries  " + ", ".join(f"{n} {version}" for n, version in found["libraries"].items())
    for form, tokens in found["tokens"].items():
        first, last = tokens["first"], tokens["last"]
        unseen = tokens["count"] - len(first)
        shown = [*first, "…", *last] if unseen > len(last) else first + last[len(last) - unseen :]
        yield f"{form:<10} " + " ".join(token.replace("\n", r"\n") for token in shown)
    if found["reasoning"]:
        yield f"reasoning  {found['reasoning']}"
    yield ""
    for each in found["comparisons"]:
        yield (
            f"{'ok' if each['passed'] else 'FAILED':<7}{each['what']}: {each['path']} path, "
            f"off by {each['largest_difference']:.1e} at most ({each['tolerance']:g} allowed)"
        )
