"""The figures that a task's file cites, and how far they compare with a result."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pagella.core.options import Options
from pagella.core.task import Published, Task
from pagella.results.result import Result
from pagella.stats.scores import Reference, Score
from pagella.store.evaluation import Evaluation
from pagella.task.items import Item
from pagella.task.read import is_test_set


def with_published(result: Result, options: Options) -> Result:
    evaluation, task = result.evaluation, result.definition
    figures = published_figures(task, options.method, result.scores, options.shots)
    items = evaluation.items(Item)
    caveats = list(_caveats(evaluation, options, bool(figures)))
    if any(figure.kind == "students" for figure in figures) and not any(i.pictures for i in items):
        caveats.append("The students also had questions with pictures: compare only qualitatively.")
    return replace(
        result,
        references=[*result.references, *figures],
        caveats=caveats,
        is_test_set=not task.size or is_test_set(task, evaluation.manifest.data.size, items),
    )


def published_figures(
    task: Task, method: str | None, scores: Sequence[Score], shots: int = 0
) -> list[Reference]:
    """List the figures for the whole task, and for the slices that the data has."""
    scored = {part for score in scores for part in score.slice.items()}
    return [
        Reference(
            name,
            table.kind,
            table.metric,
            value,
            slice_,
            table.source,
            "" if slice_ else table.notes.get(name, ""),
        )
        for table in (_comparable_tables(task, method, shots) if scores else ())
        for name, values in table.rows.items()
        for slice_, value in zip(table.columns, values, strict=True)
        if value != "-" and scored.issuperset(slice_.items())
    ]


def _comparable_tables(task: Task, method: str | None, shots: int) -> list[Published]:
    return [
        table
        for table in task.published
        if table.method in (method, None) and table.shots in (shots, None)
    ]


def _caveats(evaluation: Evaluation, options: Options, has_figures: bool) -> Iterator[str]:
    task, data, items = evaluation.task, evaluation.manifest.data, evaluation.items(Item)
    if task.size and not is_test_set(task, data.size, items):
        unofficial = f"These {data.size:,} items are not the official test set of {task.size:,}"
        if has_figures:
            yield f"{unofficial}, so the published figures are context, not a comparison."
        elif not task.positives:  # or else a warning has said so
            yield f"{unofficial}."
    elif not task.size and str(task.data).startswith("hf:") and data.source != task.data:
        yield f"These {data.size:,} items came from --data, and may not be the official test set."
    if not has_figures:
        shots = {table.shots for table in task.published if table.method == options.method}
        if shots and not shots & {None, options.shots}:
            counts = " or ".join(sorted(map(str, shots)))
            yield f"The published figures are for --shots {counts}, and so are left out."
        return
    if len(items) < data.size:
        yield "This is a --limit sample; the published figures are for the whole test set."
    if options.prompt:
        yield "The published figures are for all the task's prompts, and these are only some."
    tables = _comparable_tables(task, options.method, options.shots)
    is_reworded = options.template or getattr(options, "choices", "") == "text"
    adds_shots = options.shots and any(table.shots is None for table in tables)
    adds_chat = options.chat and (task.rules or not options.is_written)
    if (is_reworded or adds_shots or adds_chat) and any(table.method for table in tables):
        yield "The published figures come from the paper's prompt, which is not this one."
