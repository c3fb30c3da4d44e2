"""Each format: which evaluations it can hold, and the files that it makes of them."""

from collections.abc import Callable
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

_A_TASKS = "a task's scores, not an audit's"


@dataclass(frozen=True)
class Format:
    files: Callable[[ScoreTable], list[File]]
    holds: Callable[[Result], bool]
    needs: str  # what `holds` asks for, in words
    is_of_outputs: bool = False  # and not of scores, so every evaluation has its file


def _scores_csv(scores: ScoreTable) -> list[File]:
    return [_csv("scores", to_csv(row for result in scores.results for row in result.score_rows()))]


def _items_csv(scores: ScoreTable) -> list[File]:
    rows = (row for result in scores.results for row in result.item_rows())
    return [_csv("items", to_csv(map(_with_a_column_for_each_grader, rows)))]


def _with_a_column_for_each_grader(row: dict[str, Any]) -> dict[str, Any]:
    grades = row.pop("grades") if "settled" in row else {}
    return row | {f"grade by {name}": correct for name, correct in grades.items()}


def _csv(stem: str, text: str) -> File:
    """Without a byte-order mark, Excel reads UTF-8 as Windows-1252 and garbles the accents."""
    return File(f"{stem}.csv", text.encode("utf-8-sig"))


def table_format(name: str, layout: Layout) -> Format:
    def files(scores: ScoreTable) -> list[File]:
        if name == "latex":
            return [File("scores.tex", as_latex(grid(scores, layout), scores.results).encode())]
        return [File("scores.md", as_markdown(grid(scores, layout)).encode())]

    return Format(files, _is_scored, "scores")


def _submission_format(calibrated: bool) -> Format:
    def file(result: Result) -> File:
        name, text = submission(result.evaluation, calibrated)
        return File(_stem(result) + name.removeprefix(result.task), text.encode())

    def files(scores: ScoreTable) -> list[File]:
        return list(map(file, [*scores.results, *scores.superseded]))

    return Format(files, lambda r: r.kind == "label" and not r.audit, "a classification task", True)


def _parses(scores: ScoreTable) -> list[File]:
    return [
        File(f"{_stem(result)}.conllu", conllu_export(result.evaluation).encode())
        for result in [*scores.results, *scores.superseded]
    ]


def _stem(result: Result) -> str:
    """An evaluation's name has a checksum of its model, settings and data, so no other has it."""
    model = PurePath(result.evaluation.manifest.backends["model"]["name"])
    return f"{file_safe(model.name)}.{result.evaluation.name}"


def _is_scored(result: Result) -> bool:
    return bool(result.scores)


def _is_a_tasks_score(result: Result) -> bool:
    return _is_scored(result) and not result.audit


# By --format, and the option that goes with it.
FORMATS = {
    ("csv", ""): Format(_scores_csv, _is_scored, "scores"),
    ("csv", "items"): Format(_items_csv, lambda result: True, "items"),
    ("latex", ""): table_format("latex", Layout()),
    ("markdown", ""): table_format("markdown", Layout()),
    ("model-card", ""): Format(model_cards, _is_a_tasks_score, _A_TASKS),
    ("evalita", ""): _submission_format(calibrated=False),
    ("evalita", "calibrated"): _submission_format(calibrated=True),
    ("conllu", ""): Format(
        _parses,
        lambda result: "parsing" in result.evaluation.stages,
        "the constraints task, run with a parser",
        is_of_outputs=True,
    ),
    ("eee", ""): Format(eee_files, _is_a_tasks_score, _A_TASKS),
    ("eee", "items"): Format(partial(eee_files, restricted=True), _is_a_tasks_score, _A_TASKS),
}
