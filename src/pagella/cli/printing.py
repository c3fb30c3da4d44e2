"""Results on standard output, and warnings on standard error."""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:
    from pagella.api.results import Results


def print_json(value: object) -> None:
    """Accents stay readable; characters that a terminal or a line splitter acts on are escaped."""
    text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    print(re.sub("[\x7f-\x9f\u2028-\u202e]", lambda found: f"\\u{ord(found[0]):04x}", text))


def print_results(results: "Results", as_json: bool) -> None:
    from pagella.api.results import table_of, unwrap
    from pagella.report import terminal

    if as_json:
        print_json(results.to_dict())
        terminal.warn(results.warnings)
    else:
        terminal.show(table_of(results), unwrap(results)[1])


def print_finished(results: "Results", as_json: bool) -> None:
    """After a run. One task has its whole card, and several have a line or two each."""
    from pagella.api.results import table_of, unwrap
    from pagella.report import summary

    found, warnings = unwrap(results)
    if as_json or len(found) == 1 or len(results.runs) > 1:
        print_results(results, as_json)
    else:
        summary.summarise(table_of(results), warnings)
    if not as_json and len(found) > 1:
        print(summary.next_steps(results.runs))


def print_dry_run(planned: dict[str, Any], as_json: bool) -> None:
    from pagella.report.formatting import printable
    from pagella.report.terminal import warn

    warn(planned["warnings"])
    if as_json:
        print_json(planned)
    else:
        print(printable("\n".join([*_work(planned), "", _first_prompt(planned)])))


def print_dry_runs(planned: dict[str, Any], as_json: bool) -> None:
    """Of several models. Only the first one's prompt is shown."""
    from pagella.report.formatting import printable
    from pagella.report.terminal import warn

    theirs = (warning for model in planned["models"] for warning in model["warnings"])
    warn(dict.fromkeys([*planned["warnings"], *theirs]))
    if as_json:
        print_json(planned)
    else:
        tables = [f"Tables: {', '.join(planned['tables'])}"] if planned["tables"] else []
        parts = [*("\n".join(_work(model)) for model in planned["models"]), *tables]
        print(printable("\n\n".join([*parts, _first_prompt(planned["models"][0])])))
    if planned["failures"]:
        raise typer.Exit(1)


def _work(planned: dict[str, Any]) -> Iterator[str]:
    from pagella.report.formatting import columns_line

    missing = planned["download_bytes"]
    cache = f"{missing / 1e6:,.1f} MB to download" if missing else "on disk" * (missing == 0)
    yield f"Model: {', '.join(filter(None, [planned['model'], planned['dtype'], cache]))}"
    yield f"Run: {planned['run']}"
    for task in planned["tasks"]:
        later = f", then {', '.join(task['stages'][1:])}" if task["stages"][1:] else ""
        yield (
            f"{task['task']}: {task['items']:,} items from {task['data']}; {task['waiting']:,} of "
            f"{task['requests']:,} requests to do ({task['characters']:,} characters in all){later}"
        )
        if task["waiting"]:
            read, written = task["estimated_tokens"].values()
            yield (
                f"  An estimate from the characters: about {read:,} prompt tokens"
                + f", and at most {written:,} written" * bool(written)
                + ", before the later stages" * bool(later)
            )
        if task["columns"]:
            yield f"  {columns_line(task['columns'], task['unused'])}"


def _first_prompt(planned: dict[str, Any]) -> str:
    first = planned["tasks"][0]
    parts = [f"The first prompt of {first['task']}:", first["prompt"]]
    if first["choices"]:
        parts.append(f"Choices: {' | '.join(each[:60] for each in first['choices'])}")
    return "\n\n".join(parts)


def print_notes(notes: Iterable[str]) -> None:
    """On standard error, since standard output may be read by a program."""
    from pagella.report.formatting import printable

    for note in notes:
        print(printable(note), file=sys.stderr)
