"""Each format: which evaluations it can hold, and the files that it makes of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from pagella.kinds.constraints.trials import conllu_export
from pagella.kinds.predictions import submission
from pagella.kinds.result import Result
from pagella.report.exports.by_model import Layout, as_latex, as_markdown, grid
from pagella.report.exports.eee import eee_files
from pagella.report.exports.files import File, file_safe
from pagella.report.exports.latex import latex_table
from pagella.report.exports.model_card import model_cards
from pagella.report.spreadsheet import to_csv


@dataclass(frozen=True)
class Format:
    files: Callable[[Sequence[Result]], list[File]]
    holds: Callable[[Result], bool]
    needs: str  # what `holds` asks for, in words


def _scores_csv(results: Sequence[Result]) -> list[File]:
    return [_csv("scores", to_csv(row for result in results for row in result.score_rows()))]


def _items_csv(results: Sequence[Result]) -> list[File]:
    rows = (row for result in results for row in result.item_rows())
    return [_csv("items", to_csv(map(_with_a_column_for_each_grader, rows)))]


def _with_a_column_for_each_grader(row: dict[str, Any]) -> dict[str, Any]:
    grades = row.pop("grades") if "settled" in row else {}
    return row | {f"grade by {name}": correct for name, correct in grades.items()}


def _csv(stem: str, text: str) -> File:
    """Without a byte-order mark, Excel reads UTF-8 as Windows-1252 and garbles the accents."""
    return File(f"{stem}.csv", text.encode("utf-8-sig"))


def _latex(results: Sequence[Result]) -> list[File]:
    return [File("scores.tex", latex_table(results).encode())]


def by_model_format(name: str, layout: Layout) -> Format:
    def files(results: Sequence[Result]) -> list[File]:
        table = grid(results, layout)
        if name == "latex":
            return [File("scores.tex", as_latex(table, results).encode())]
        return [File("scores.md", as_markdown(table).encode())]

    return Format(files, _is_scored, "scores")


def _submissions(results: Sequence[Result], calibrated: bool = False) -> list[File]:
    files = []
    for result in results:
        name, text = submission(result.evaluation, calibrated)
        files.append(File(_stem(result) + name.removeprefix(result.task), text.encode()))
    return files


def _parses(results: Sequence[Result]) -> list[File]:
    return [
        File(f"{_stem(result)}.conllu", conllu_export(result.evaluation).encode())
        for result in results
    ]


def _stem(result: Result) -> str:
    """An evaluation's name has a checksum of its model, settings and data, so no other has it."""
    model = PurePath(result.evaluation.manifest.answerers["model"]["name"])
    return f"{file_safe(model.name)}.{result.evaluation.name}"


def _is_scored(result: Result) -> bool:
    return bool(result.scores)


def _is_a_tasks_score(result: Result) -> bool:
    return _is_scored(result) and not result.audit


def _is_classification(result: Result) -> bool:
    return result.kind == "label" and not result.audit


# By --format, and the option that goes with it.
FORMATS = {
    ("csv", ""): Format(_scores_csv, _is_scored, "scores"),
    ("csv", "items"): Format(_items_csv, lambda result: True, "items"),
    ("latex", ""): Format(_latex, _is_scored, "scores"),
    ("markdown", ""): by_model_format("markdown", Layout()),
    ("model-card", ""): Format(model_cards, _is_a_tasks_score, "a task's scores, not an audit's"),
    ("evalita", ""): Format(_submissions, _is_classification, "a classification task"),
    ("evalita", "calibrated"): Format(
        lambda results: _submissions(results, calibrated=True),
        _is_classification,
        "a classification task",
    ),
    ("conllu", ""): Format(
        _parses,
        lambda result: "parsing" in result.evaluation.stages,
        "the constraints task, run with a parser",
    ),
    ("eee", ""): Format(eee_files, _is_a_tasks_score, "a task's scores, not an audit's"),
}
