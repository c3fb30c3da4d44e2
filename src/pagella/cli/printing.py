"""Results on standard output, and warnings on standard error.

The report's modules are slow to import, so each function imports them only when it is called.
"""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:
    from pagella import Comparison, Diagnosis, Ranking, Results


def echo(*lines: object, stderr: bool = False) -> None:
    """Print lines without the control characters that users' and models' text may hold."""
    from pagella.report.formatting import printable

    for line in lines:
        print(printable(line), file=sys.stderr if stderr else sys.stdout)


def warn(warnings: Iterable[str]) -> None:
    from pagella.report import terminal

    terminal.warn(warnings)


def print_json(value: object) -> None:
    """Print one line of JSON, escaping what a terminal or a line splitter would act on."""
    text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    print(re.sub("[\x7f-\x9f\u2028-\u202e]", lambda match: f"\\u{ord(match[0]):04x}", text))


def print_results(results: "Results | Comparison | Ranking | Diagnosis", as_json: bool) -> None:
    if as_json:
        print_json(results.to_dict())
        warn(results.warnings)
    else:
        results.show()


def print_run(results: "Results | dict[str, Any]", as_json: bool) -> None:
    """Print what a run or a study returned. One task gets its whole card, and several a table."""
    from pagella.api.studying import StudyResults
    from pagella.report import summary

    if isinstance(results, dict):
        _print_dry_run(results, as_json)
        return
    if as_json or len(results.results) == 1 or len(results.runs) > 1:
        print_results(results, as_json)
    else:
        summary.summarise(results.score_table, results.general_warnings)
    if not as_json and len(results.results) > 1:
        print(summary.next_steps(results.runs))
    if isinstance(results, StudyResults):
        if results.report and not as_json:
            echo(f"The report is {results.report}, with the tables and figures beside it.")
        echo(*results.notes, stderr=True)
        raise typer.Exit(1 if results.failures else 0)


def _print_dry_run(dry_run: dict[str, Any], as_json: bool) -> None:
    """Print the work of one model or several, and the first one's first prompt."""
    models = dry_run.get("models", [dry_run])
    warn(dict.fromkeys(text for part in [dry_run, *models] for text in part["warnings"]))
    if as_json:
        print_json(dry_run)
    else:
        for model in models:
            echo(*_work_lines(model), "")
        if dry_run.get("tables"):
            echo(f"Tables: {', '.join(dry_run['tables'])}", "")
        first = models[0]["tasks"][0]
        echo(f"The first prompt of {first['task']}:", "", first["prompt"])
        if first["choices"]:
            echo("", f"Choices: {' | '.join(choice[:60] for choice in first['choices'])}")
        if judged := next((task for task in models[0]["tasks"] if "judge" in task), None):
            echo(
                "", f"The judge's first prompt in {judged['task']}:", "", judged["judge"]["prompt"]
            )
    if dry_run.get("failures"):
        raise typer.Exit(1)


def _work_lines(model: dict[str, Any]) -> Iterator[str]:
    from pagella.report.formatting import columns_line

    details = [model["model"], model["dtype"]]
    if (missing := model["download_bytes"]) is not None:
        details.append(f"{missing / 1e6:,.1f} MB to download" if missing else "on disk")
    yield f"Model: {', '.join(filter(None, details))}"
    yield f"Run: {model['run']}"
    for task in model["tasks"]:
        later = f", then {', '.join(task['stages'][1:])}" if task["stages"][1:] else ""
        yield (
            f"{task['task']}: {task['items']:,} items from {task['data']}; {task['waiting']:,} of "
            f"{task['requests']:,} requests to do ({task['characters']:,} characters in all){later}"
        )
        if task["waiting"]:
            read, written = task["estimated_tokens"].values()
            reply = f", and at most {written:,} written" if written else ""
            stages = ", before the later stages" if later else ""
            yield f"  An estimate from the characters: about {read:,} prompt tokens{reply}{stages}"
        for key, title in ("later_turns", "The later turns"), ("judge", "The judge"):
            if (work := task.get(key)) and work["waiting"]:
                read, written = work["estimated_tokens"].values()
                reply = f" and {written:,} written" if written else ""
                yield (
                    f"  {title} ({work['model']}): {work['waiting']:,} of {work['requests']:,} "
                    f"requests to do, with up to {read:,} prompt tokens{reply}"
                )
        if task["columns"]:
            yield f"  {columns_line(task['columns'], task['unused'])}"
