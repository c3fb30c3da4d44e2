"""The figures that a task's file cites, beside the scores that they compare with."""

from collections.abc import Sequence

from pagella.core.task import Published, Task
from pagella.stats.scores import Reference, Score


def fitting(task: Task, method: str | None, shots: int) -> list[Published]:
    return [
        table
        for table in task.published
        if table.method in (method, None) and table.shots in (shots, None)
    ]


def published(
    task: Task, method: str | None, scores: Sequence[Score], shots: int = 0
) -> list[Reference]:
    """Those for the whole task, and for the slices that the data has."""
    scored = {part for score in scores for part in score.slice.items()}
    return [
        Reference(
            name,
            table.kind,
            table.metric,
            value,
            place,
            table.source,
            "" if place else table.notes.get(name, ""),
        )
        for table in (fitting(task, method, shots) if scores else ())
        for name, values in table.rows.items()
        for place, value in zip(table.columns, values, strict=True)
        if value != "-" and scored.issuperset(place.items())
    ]
