"""The campaigns' own figures, from published.json."""

import json
from pathlib import Path

from pagella.core.scores import Reference
from pagella.core.task import Finished
from pagella.evalita.decisions import Classified
from pagella.evalita.scoring import subtasks
from pagella.evalita.texts import is_test_set


def published(evaluation: Finished, run: Classified) -> list[Reference]:
    figures = json.loads(Path(__file__).with_suffix(".json").read_bytes())
    note = ""
    if not is_test_set(run.task, evaluation.size, run.texts):
        note = "measured on the official test set, which this data is not"
    elif len(run.texts) < evaluation.size:
        note = "measured on the whole test set, not on this --limit sample"
    scored = [slice for slice, _ in subtasks(run)]
    return [
        Reference(kind="published", metric=run.task.metric, note=note, **figure)
        for figure in figures.get(evaluation.task, ())
        if figure.get("slice", {}) in scored
    ]
