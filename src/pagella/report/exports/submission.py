"""Write a classification's predictions in the official format of its shared task."""

import csv
import io
import re

from pagella.core.errors import InputError
from pagella.scorers import scorer_for
from pagella.store.evaluation import Evaluation
from pagella.task.columns import ID


def submission(evaluation: Evaluation, calibrated: bool = False) -> tuple[str, str]:
    """Return the file's name and its text."""
    task, layout = evaluation.task, evaluation.task.submission_layout
    if len(task.prompts) > 1:
        raise InputError(f"A submission is one prompt's: run {task.name} with --prompt N.")
    classified = scorer_for(task, evaluation.options).score_prompt(evaluation, task.prompts[0])
    if calibrated and not classified.calibrated:
        raise InputError("These predictions have no scores to calibrate: export them plain.")
    predictions = {label: classified.predictions(label, calibrated) for label in classified.labels}
    lines = [list(layout.columns)] if layout.header else []
    for row, item in enumerate(classified.items):
        cells = {**item.columns, **item.cells, **dict.fromkeys(ID, item.id)}
        cells |= {label: classes[row] or "" for label, classes in predictions.items()}
        lines.append([cells.get(column, "") for column in layout.columns])
    stem = task.name + ("-calibrated" if calibrated else "")
    if layout.quoted_csv:
        buffer = io.StringIO()
        csv.writer(buffer, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(lines)
        return f"{stem}.csv", buffer.getvalue()
    tabbed = ("\t".join(re.sub(r"[^\S ]", " ", cell) for cell in line) for line in lines)
    return f"{stem}.tsv", "".join(line + "\n" for line in tabbed)
