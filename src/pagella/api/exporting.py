"""Stored runs as files for a spreadsheet, a paper or another tool."""

import os
from collections.abc import Mapping
from pathlib import Path
from warnings import warn

from pagella.api.privacy import without_paths
from pagella.api.results import Folder, Results, load, unwrap
from pagella.core.errors import InputError, listing, unknown
from pagella.report.exports.files import write_files
from pagella.report.exports.formats import FORMATS, Format, table_format
from pagella.report.exports.grid import Layout
from pagella.report.table import ScoreTable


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
    chosen = choose_format(
        format, {"items": items, "calibrated": calibrated}, Layout(metric, mean, by, published)
    )
    paths, warnings = write_export(load(*runs, task=task, evaluation=evaluation), chosen, out)
    for warning in warnings:
        warn(warning, stacklevel=2)
    return paths


def choose_format(name: str, options: Mapping[str, bool], layout: Layout) -> Format:
    names = dict.fromkeys(known for known, _ in FORMATS)
    if name.lower() not in names:
        raise unknown("format", name, names)
    given = [option for option, asked in options.items() if asked]
    for option in given:
        if (name.lower(), option) not in FORMATS:
            raise InputError(f"--{option} has no effect with --format {name}: leave it out.")
    if layout == Layout():
        return FORMATS[name.lower(), "".join(given)]
    if name.lower() not in ("markdown", "latex"):
        raise InputError(
            f"--metric, --mean, --by and --published have no effect with --format {name}: "
            "leave them out."
        )
    if layout.mean and layout.by:
        raise InputError("--mean is over tasks, and --by has a column for all slices: keep one.")
    return table_format(name.lower(), layout)


def write_export(loaded: Results, format: Format, out: Folder) -> tuple[list[Path], list[str]]:
    """The files, and warnings about what is not in them."""
    results, warnings = unwrap(loaded)
    held = [result for result in results if format.holds(result)]
    others = listing(result.evaluation.folder for result in results if not format.holds(result))
    if not held:
        raise InputError(f"This format needs {format.needs}, and so cannot hold {others}.")
    if others:
        warnings = [*warnings, f"Left out, since this format needs {format.needs}: {others}."]
    scores = ScoreTable(held)
    if not format.is_of_outputs:
        shared, _ = without_paths(held, (), loaded.runs)
        held, warnings = scores.results, [*warnings, *scores.notes]
        scores = ScoreTable(shared)
    for result in held:
        if result.sample:
            folder = result.evaluation.folder
            warnings = [*warnings, f"{folder} is a --limit sample, with {result.sample}."]
    data = {each for r in results for each in r.evaluation.manifest.data.checksums.values()}
    return write_files(format.files(scores), os.fspath(out), data), warnings
