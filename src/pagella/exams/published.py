"""The paper's figures for models and students, shown only beside the task they were measured on."""

import json
from collections.abc import Sequence
from pathlib import Path

from pagella.core.scores import Reference, Slice
from pagella.core.task import Finished
from pagella.exams.benchmarks import BENCHMARKS
from pagella.exams.settings import ExamSettings


def published(
    evaluation: Finished, settings: ExamSettings, slices: Sequence[Slice]
) -> tuple[list[Reference], list[str]]:
    """The figures for these slices, and notes on how far they compare."""
    tables = json.loads(Path(__file__).with_name("published.json").read_bytes())
    figures = [
        Reference(
            name,
            table["kind"],
            table["metric"],
            value,
            place,
            table["source"],
            "" if place else table["notes"].get(name, ""),
        )
        for table in tables.get(evaluation.task, [])
        if table["method"] in (settings.method, None)
        for name, values in table["rows"].items()
        for place, value in zip(table["columns"], values, strict=True)
        if all({key: part} in slices for key, part in place.items())
    ]
    return figures, _notes(evaluation, settings, figures) if figures else []


def _notes(evaluation: Finished, settings: ExamSettings, figures: Sequence[Reference]) -> list[str]:
    benchmark, notes = BENCHMARKS[evaluation.task], []
    size = benchmark.written_size if settings.method == "written" else benchmark.size
    if evaluation.size != size:
        notes.append(
            f"These {evaluation.size:,} questions are not the paper's test set of {size:,}, "
            "so the published figures are context, not a comparison."
        )
    if settings.limit and settings.limit < evaluation.size:
        notes.append("This is a --limit sample; the published figures are for the whole test set.")
    if (
        settings.shots
        or settings.template
        or settings.choices == "text"
        or (settings.chat and settings.method == "likelihood")
    ):
        notes.append("The published figures come from the paper's prompt, which is not this one.")
    if any(figure.kind == "students" for figure in figures):
        notes.append("The students also had questions with pictures: compare only qualitatively.")
    return notes
