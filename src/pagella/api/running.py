"""Evaluating a model, or outputs that were made elsewhere."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pagella import catalog
from pagella.api.planning import Plan, plan, read_tasks, split_options
from pagella.api.results import Folder, Results
from pagella.core.errors import InputError
from pagella.core.replay import Replay
from pagella.core.text import check_file


def run(
    tasks: str | Iterable[str],
    model: Any,
    *,
    data: Folder | None = None,
    out: Folder | None = None,
    **options: Any,
) -> Results:
    """Evaluate a model on tasks or groups of tasks. The same call again resumes.

    `model` is a Hub id, a folder, a PEFT adapter, or a transformers model that comes with
    `tokenizer=`. `options` are the command line's, with underscores: `max_length=2048`.
    """
    return plan(tasks, model, data, options).carry_out(out)


def score(
    task: str,
    predictions: Folder,
    *,
    data: Folder | None = None,
    out: Folder | None = None,
    **options: Any,
) -> Results:
    """Score a file of written replies to an exam, or an EVALITA submission."""
    names, path = catalog.expand([task]), Path(predictions)
    suite = catalog.TASKS[names[0]]
    if len(names) > 1 or suite.imported is None:
        raise InputError(f"Predictions are for one exam or classification task, and {task} is not.")
    check_file(path)
    [found], _ = read_tasks(names, data, {**options, **suite.imported_options})
    imported, outputs = suite.imported(found.name, found.dataset, found.settings, path)
    return Plan([imported], {"model": Replay(path, outputs)}).carry_out(out)


def fetch(
    tasks: str | Iterable[str], model: Any = None, *, data: Folder | None = None, **options: Any
) -> list[str]:
    """Download all that the same `run` would, so that it can run offline. Returns warnings."""
    if model is None:
        task_options, model_options = split_options(options)
        if any(value is not None for value in model_options.values()):
            raise InputError("A model's options have no effect without a model: name one with -m.")
        return read_tasks(tasks, data, task_options)[1]
    planned = plan(tasks, model, data, options)
    for answerer in planned.answerers.values():
        answerer.download()
    return list(planned.warnings)
