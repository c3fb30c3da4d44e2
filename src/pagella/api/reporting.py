"""Stored runs for other people: the HTML report, the exports and the page for grading."""

import os
from collections.abc import Sequence
from getpass import getuser
from pathlib import Path
from warnings import warn

from pagella.api.privacy import without_paths
from pagella.api.results import Folder, Results, load
from pagella.core.cache import write_whole
from pagella.core.errors import InputError, listing, unknown
from pagella.report import terminal
from pagella.report.exports.files import write_files
from pagella.report.exports.formats import FORMATS, Format, table_format
from pagella.report.exports.grid import Layout
from pagella.report.table import ScoreTable
from pagella.store.runs import find_runs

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
    write_page(load(*runs, task=task, evaluation=evaluation), runs, Path(out), items, figures)
    return Path(out)


def write_page(
    loaded: Results, runs: Sequence[Folder], path: Path, items: bool | None, figures: Folder | None
) -> Sequence[str]:
    """Write the report of results from these runs. Returns what to know before sharing it."""
    from pagella.report.page import build_page
    from pagella.report.page.pictures import page_pictures

    if path.is_dir():
        raise InputError(f"{path} is a folder: name a file, as in --out {path / 'report.html'}.")
    if figures is not None and Path(figures).is_file():
        raise InputError(f"{figures} is a file: name a folder for --figures.")
    with_items = [r for r in loaded.results if (not r.is_restricted if items is None else items)]
    results, warnings = without_paths(loaded.results, loaded.general_warnings, find_runs(runs))
    page = build_page(results, warnings, page_pictures(with_items), items)
    write_whole(path, [page.html.encode(errors="replace")])
    if figures is not None:
        for name, pdf in page.pdfs().items():
            write_whole(Path(figures, name), [pdf])
    return page.notes


def export(
    *runs: Folder,
    format: str,
    out: Folder,
    items: bool = False,
    calibrated: bool = False,
    task: str | None = None,
    evaluation: str | None = None,
    metric: str | None = None,
    mean: bool = False,
    by: str | None = None,
    published: bool = False,
) -> list[Path]:
    """Write runs as csv, latex, markdown, model-card, evalita, conllu or eee. Returns the files.

    `out` is a file, or a folder where there are several. `items` goes with csv, and `calibrated`
    with evalita. `metric`, `mean`, `by` and `published` lay out a markdown or latex table.
    Evaluations that are left out are named in a Python warning.
    """
    layout = Layout(metric, mean, by, published)
    writer = _choose_format(format, layout, items=items, calibrated=calibrated)
    loaded = load(*runs, task=task, evaluation=evaluation)
    warnings = list(loaded.general_warnings)
    results = [result for result in loaded.results if writer.accepts(result)]
    others = listing(r.evaluation.folder for r in loaded.results if not writer.accepts(r))
    if not results:
        raise InputError(f"This format needs {writer.needs}, and so cannot hold {others}.")
    if others:
        warnings.append(f"Left out, since this format needs {writer.needs}: {others}.")
    table = ScoreTable(results)
    if not writer.is_of_outputs:
        # The warnings name the real folders, and the file must not.
        shareable, _ = without_paths(results, (), loaded.runs)
        warnings += table.notes
        results, table = table.results, ScoreTable(shareable)
    for result in (result for result in results if result.sample):
        warnings.append(f"{result.evaluation.folder} is a --limit sample, with {result.sample}.")
    checksums = {c for r in loaded.results for c in r.evaluation.manifest.data.checksums.values()}
    paths = write_files(writer.files(table), os.fspath(out), checksums)
    for warning in warnings:
        warn(warning, stacklevel=2)
    return paths


def _choose_format(name: str, layout: Layout, **flags: bool) -> Format:
    if (name.lower(), "") not in FORMATS:
        raise unknown("format", name, dict.fromkeys(format for format, _ in FORMATS))
    variants = [flag for flag, is_set in flags.items() if is_set]
    for variant in variants:
        if (name.lower(), variant) not in FORMATS:
            raise InputError(f"--{variant} has no effect with --format {name}: leave it out.")
    if layout == Layout():
        return FORMATS[name.lower(), "".join(variants)]
    if name.lower() not in ("markdown", "latex"):
        raise InputError(
            f"--metric, --mean, --by and --published have no effect with --format {name}: "
            "leave them out."
        )
    if layout.mean and layout.by:
        raise InputError("--mean is over tasks, and --by has a column for all slices: keep one.")
    return table_format(name.lower(), layout)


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
    from pagella.report.review.sheets import select_reviewable, sheets_of

    name = (getuser() if grader is None else grader).strip()
    if not (0 < len(name) <= _LONGEST_NAME and name.isprintable()):
        raise InputError(f"--grader takes a name of 1 to {_LONGEST_NAME} printable characters.")
    if not 0 <= port <= 65535:
        raise InputError(f"--port cannot be {port}: ports go up to 65535, and 0 is any free one.")
    if len(find_runs([run])) > 1:
        raise InputError(f"{run} holds several runs: name the one to review.")
    loaded = load(run, task=task, evaluation=evaluation)
    written, left_out = select_reviewable(loaded.results)
    terminal.warn([*loaded.general_warnings, *(left_out if written else ())])
    if not written:
        raise InputError(
            " ".join(left_out)
            or f"There are no written answers to review in {run}: they come from a task that was "
            "run with --method written, or from pagella score."
        )
    serve([sheet for result in written for sheet in sheets_of(result)], name, port)
    reviewed = load(run, task=task, evaluation=evaluation)
    return Results(select_reviewable(reviewed.results)[0])
