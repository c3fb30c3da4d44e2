"""The HTML report of stored runs."""

from pathlib import Path

from pagella.api.results import Folder, load, unwrap
from pagella.core.cache import write_whole
from pagella.core.errors import InputError


def write_report(
    *runs: Folder,
    out: Folder = "report.html",
    items: bool = True,
    figures: Folder | None = None,
    task: str | None = None,
    evaluation: str | None = None,
) -> Path:
    """Write one HTML file that opens offline, and return its path.

    Without `items` it holds none of the benchmarks' text. `figures` is a folder in which each
    figure is also saved as PDF. `task` and `evaluation` select within each run, as in `load`.
    """
    from pagella.report.page import build_page

    path = Path(out)
    if path.is_dir():
        raise InputError(f"{path} is a folder: name a file, as in --out {path / 'report.html'}.")
    if figures is not None and Path(figures).is_file():
        raise InputError(f"{figures} is a file: name a folder for --figures.")
    results, warnings = unwrap(load(*runs, task=task, evaluation=evaluation))
    page = build_page(results, warnings, [Path(run) for run in runs], items)
    write_whole(path, [page.html.encode(errors="replace")])
    if figures is not None:
        for name, pdf in page.pdfs().items():
            write_whole(Path(figures, name), [pdf])
    return path
