"""The campaigns' own figures, from published.json."""

import json
from pathlib import Path

from pagella.core.scores import Reference
from pagella.core.task import Finished
from pagella.evalita.decisions import Classified
from pagella.evalita.scoring import subtasks
from pagella.evalita.texts import is_test_set


def published(evaluation: Finished, run: Classified) -> tuple[list[Reference], list[str]]:
    """The figures for the subtasks that were scored, and notes on how far they compare."""
    stored = json.loads(Path(__file__).with_suffix(".json").read_bytes())
    scored = [slice for slice, _ in subtasks(run)]
    figures = [
        Reference(kind="published", metric=run.task.metric, **figure)
        for figure in stored.get(evaluation.task, ())
        if figure.get("slice", {}) in scored
    ]
    notes = []
    if not is_test_set(run.task, evaluation.size, run.texts):
        notes.append("The published figures are for the official test set, which this data is not.")
    elif len(run.texts) < evaluation.size:
        notes.append("This is a --limit sample; the published figures are for the whole test set.")
    return figures, notes if figures else []
