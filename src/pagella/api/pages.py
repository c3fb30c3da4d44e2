"""The two pages: the HTML report of stored runs, and the grading of written answers."""

from collections.abc import Sequence
from getpass import getuser
from pathlib import Path
from typing import Any

from pagella.api.privacy import without_paths
from pagella.api.results import Folder, Results, load, unwrap
from pagella.core.cache import write_whole
from pagella.core.errors import InputError
from pagella.results.result import Result
from pagella.store.runs import runs_among

_LONGEST_NAME = 100


def write_report(
    *runs: Folder,
    out: Folder = "report.html",
    items: bool | None = None,
    figures: Folder | None = None,
    task: str | None = None,
    evaluation: str | None = None,
) -> Path:
    """Write one HTML file that opens offline, and return its path.

    It holds the items, except those that are gated or given on request; `items` includes all or
    none. `figures` is a folder in which each figure is also saved as PDF. `task` and `evaluation`
    select within each run, as in `load`.
    """
    write_report_with_notes(runs, out, items, figures, task=task, evaluation=evaluation)
    return Path(out)


def write_report_with_notes(
    runs: Sequence[Folder],
    out: Folder,
    items: bool | None,
    figures: Folder | None,
    **selection: Any,
) -> Sequence[str]:
    """Write the report, and return what to know before sharing it."""
    path = Path(out)
    if path.is_dir():
        raise InputError(f"{path} is a folder: name a file, as in --out {path / 'report.html'}.")
    if figures is not None and Path(figures).is_file():
        raise InputError(f"{figures} is a file: name a folder for --figures.")
    results, warnings = unwrap(load(*runs, **selection))
    return write_page(results, warnings, list(runs_among(map(Path, runs))), path, items, figures)


def write_page(
    results: Sequence[Result],
    warnings: Sequence[str],
    runs: Sequence[Path],
    path: Path,
    items: bool | None,
    figures: Folder | None,
) -> Sequence[str]:
    from pagella.report.page import build_page
    from pagella.report.page.pictures import page_pictures

    shown = [each for each in results if (not each.is_restricted if items is None else items)]
    page = build_page(*without_paths(results, warnings, runs), page_pictures(shown), items)
    write_whole(path, [page.html.encode(errors="replace")])
    if figures is not None:
        for name, pdf in page.pdfs().items():
            write_whole(Path(figures, name), [pdf])
    return page.notes


def review(
    run: Folder,
    *,
    grader: str | None = None,
    port: int = 0,
    task: str | None = None,
    evaluation: str | None = None,
) -> Results:
    """Serve a page on which a person grades a run's written answers, until interrupted.

    `grader` is stored with each grade, and is the login name by default. Port 0 is any free
    one. Returns the scores as they stand at the end.
    """
    from pagella.report.review import serve
    from pagella.report.review.sheets import is_reviewable, sheets_of
    from pagella.report.terminal import warn

    name = (getuser() if grader is None else grader).strip()
    if not (0 < len(name) <= _LONGEST_NAME and name.isprintable()):
        raise InputError(f"--grader takes a name of 1 to {_LONGEST_NAME} printable characters.")
    if not 0 <= port <= 65535:
        raise InputError(f"--port cannot be {port}: ports go up to 65535, and 0 is any free one.")
    if len(list(runs_among([Path(run)]))) > 1:
        raise InputError(f"{run} holds several runs: name the one to review.")
    results, warnings = unwrap(load(run, task=task, evaluation=evaluation))
    warn(warnings)
    written = list(filter(is_reviewable, results))
    if not written:
        raise InputError(
            f"There are no written answers to review in {run}: they come from a task that was "
            "run with --method written, or from pagella score."
        )
    serve([sheet for result in written for sheet in sheets_of(result)], name, port)
    reviewed, _ = unwrap(load(run, task=task, evaluation=evaluation))
    return Results(list(filter(is_reviewable, reviewed)))
