"""The export formats: which evaluations each can hold, and the files that it makes of them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import PurePath
from typing import Any

from pagella.benchmarks.constraints.trials import conllu_export
from pagella.report.exports.eee import eee_files
from pagella.report.exports.files import File, file_safe
from pagella.report.exports.grid import Layout, grid
from pagella.report.exports.latex import as_latex
from pagella.report.exports.markdown import as_markdown
from pagella.report.exports.model_card import model_cards
from pagella.report.exports.submission import submission
from pagella.report.spreadsheet import to_csv
from pagella.report.table import ScoreTable
from pagella.results.result import Result


@dataclass(frozen=True)
class Format:
    files: Callable[[ScoreTable], list[File]]
    accepts: Callable[[Result], bool] = lambda result: bool(result.scores)
    needs: str = "scores"  # what `accepts` asks for, in words
    is_of_outputs: bool = False  # and not of scores, so every evaluation has its file


def table_format(name: str, layout: Layout) -> Format:
    def files(scores: ScoreTable) -> list[File]:
        if name == "latex":
            return [File("scores.tex", as_latex(grid(scores, layout), scores.results).encode())]
        return [File("scores.md", as_markdown(grid(scores, layout)).encode())]

    return Format(files)


def _csv(name: str, rows: Callable[[Result], Iterable[Any]], scores: ScoreTable) -> list[File]:
    text = to_csv(row for result in scores.results for row in rows(result))
    # Without a byte-order mark, Excel reads UTF-8 as Windows-1252 and garbles the accents.
    return [File(name, text.encode("utf-8-sig"))]


def _item_rows(result: Result) -> Iterable[dict[str, Any]]:
    """Yield the items' rows, with a column for each grader."""
    for row in result.item_rows():
        grades = row.pop("grades") if "settled" in row else {}
        yield row | {f"grade by {name}": correct for name, correct in grades.items()}


def _submissions(scores: ScoreTable, calibrated: bool = False) -> list[File]:
    files = []
    for result in [*scores.results, *scores.superseded]:
        name, text = submission(result.evaluation, calibrated)
        files.append(File(_stem(result) + name.removeprefix(result.task), text.encode()))
    return files


def _parses(scores: ScoreTable) -> list[File]:
    results = [*scores.results, *scores.superseded]
    return [File(f"{_stem(r)}.conllu", conllu_export(r.evaluation).encode()) for r in results]


def _stem(result: Result) -> str:
    """Name a file after its model and its evaluation, whose checksum makes it unique."""
    model = PurePath(result.evaluation.manifest.backends["model"]["name"])
    return f"{file_safe(model.name)}.{result.evaluation.name}"


# What some formats hold, and the same in words.
_TASK_SCORES = (lambda r: bool(r.scores) and not r.audit), "a task's scores, not an audit's"
_LABELS = (lambda r: r.kind == "label" and not r.audit), "a classification task"
_PARSES = (lambda r: "parsing" in r.evaluation.stages), "the constraints task, run with a parser"

# By --format, and the option that goes with it.
FORMATS = {
    ("csv", ""): Format(partial(_csv, "scores.csv", Result.score_rows)),
    ("csv", "items"): Format(partial(_csv, "items.csv", _item_rows), lambda _: True, "items"),
    ("latex", ""): table_format("latex", Layout()),
    ("markdown", ""): table_format("markdown", Layout()),
    ("model-card", ""): Format(model_cards, *_TASK_SCORES),
    ("evalita", ""): Format(_submissions, *_LABELS, True),
    ("evalita", "calibrated"): Format(partial(_submissions, calibrated=True), *_LABELS, True),
    ("conllu", ""): Format(_parses, *_PARSES, True),
    ("eee", ""): Format(eee_files, *_TASK_SCORES),
    ("eee", "items"): Format(partial(eee_files, restricted=True), *_TASK_SCORES),
}
