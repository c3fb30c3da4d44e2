"""`pagella show` and `tasks`."""

from typing import Annotated, Any

import typer

import pagella
from pagella.cli.options import SELECTION, Json, Runs, with_options
from pagella.cli.printing import print_json, print_results


@with_options(SELECTION)
def show(
    runs: Runs,
    items: Annotated[bool, typer.Option("--items", help="Print every item as JSON Lines.")] = False,
    as_json: Json = False,
    **selection: Any,
) -> None:
    """Print a run's scores again, or several runs in one table."""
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


def tasks(as_json: Json = False) -> None:
    """List the tasks, with their sizes and where their data comes from."""
    from pagella.api.listing import task_rows
    from pagella.report.terminal import console, table

    rows = task_rows()
    if as_json:
        print_json({"tasks": rows})
        return
    lines = [
        [
            row["task"],
            row["protocol"],
            f"{row['size']:,}" if row["size"] else "",
            f"{row['title']}\n{row['data']}",
        ]
        for row in rows
    ]
    console().print(table(["task", "protocol", "n", "what it is, and its data"], lines))
    groups = dict.fromkeys(group for row in rows for group in row["groups"])
    print(f"The groups {', '.join(groups)} each stand for their tasks.")
