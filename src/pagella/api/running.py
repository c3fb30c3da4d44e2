"""Evaluating, auditing or tuning a model, and scoring outputs that were made elsewhere."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from pagella import benchmarks
from pagella.api.dry_run import dry_run
from pagella.api.jobs import (
    Job,
    Names,
    job_for_audit,
    job_for_tasks,
    place_of,
    read_tasks,
    split_options,
)
from pagella.api.options import (
    AUDITS,
    CLASSIFICATION,
    DATA,
    DECODING,
    ELSEWHERE,
    IMPORTED,
    LABELS,
    MODEL,
    PROMPTING,
    RUN,
    taking,
)
from pagella.api.results import Folder, Results
from pagella.api.studying import dry_run_of, run_study
from pagella.audits import contamination
from pagella.benchmarks import Name
from pagella.benchmarks.studyfile import Entry, Study
from pagella.core.errors import InputError
from pagella.core.requests import Backend
from pagella.core.settings import flag
from pagella.data.text import check_file
from pagella.models.local import tuning
from pagella.models.opening import open_model
from pagella.models.replay import Replay
from pagella.store.runs import name_run
from pagella.task import predictions
from pagella.task.read import read
from pagella.task.settings import PromptSettings


@taking(*RUN)
def run(
    tasks: Names, model: Any, *, data: Any = None, out: Folder | None = None, **options: Any
) -> Any:
    """Evaluate a model on tasks, groups or task files. The same call again resumes.

    `model` is a Hub id, a folder, a PEFT adapter, or a transformers model that comes with
    `tokenizer=`. With a list of models, `out` is the folder of their runs.
    `data` may be a data frame. `options` are those below, which the command line spells with
    hyphens. Returns `Results` or, with `dry_run=True`, what `--dry-run --json` prints.
    """
    is_dry = options.pop("dry_run", False)
    if isinstance(model, list | tuple):
        planned, options = as_a_study(tasks, model, out), options | {"data": data}
        return dry_run_of(planned, options) if is_dry else run_study(planned, options).as_results()
    job = job_for_tasks(tasks, model, data, options)
    return dry_run(job, out) if is_dry else job.carry_out(out)


def as_a_study(tasks: Names, models: Sequence[Any], out: Folder | None) -> Study:
    named = tasks if isinstance(tasks, str | PathLike) else list(tasks)
    return Study([Entry(m, {}) for m in models], [Entry(named, {})], {}, Path(out or "runs"), [])


@taking(AUDITS, DATA, MODEL, ELSEWHERE, PROMPTING, DECODING, CLASSIFICATION)
def audit(
    kind: str,
    task: Name,
    model: Any,
    *,
    data: Any = None,
    out: Folder | None = None,
    **options: Any,
) -> Any:
    """Audit a model on one task, for `order`, `wording`, `contamination` or `pictures`.

    `model`, `options` and what it returns are as for `run`. The audit is stored in the run.
    """
    is_dry = options.pop("dry_run", False)
    job = job_for_audit(kind, task, model, data, options)
    return dry_run(job, out) if is_dry else job.carry_out(out)


@taking(DATA, LABELS, IMPORTED, MODEL, ELSEWHERE)
def score(
    task: Name, predictions: Folder, *, data: Any = None, out: Folder | None = None, **options: Any
) -> Results:
    """Score a file of written replies, or of the classes that a system predicted.

    `model=` is what to call that system; by default it has the run's name. With `reader_model=`,
    that model reads the replies that the rules cannot read for sure, and the options of a model
    are its own.
    """
    name = options.pop("model", None)
    if name is not None and not (isinstance(name, str) and name.strip() and name.isprintable()):
        raise InputError("--model takes the name of the system that made these predictions.")
    job = _job_for_predictions(task, Path(predictions), data, options)
    if name:
        out = name_run(job.backends["model"].identity, None if out is None else Path(out), name)
    return job.carry_out(out)


def fetch(tasks: Names, model: Any = None, *, data: Any = None, **options: Any) -> list[str]:
    """Download all that the same `run` would, so that it can run offline. Returns warnings."""
    if model is None:
        task_options, model_options = split_options(options)
        if model_options:
            raise InputError("A model's options have no effect without a model: name one with -m.")
        return read_tasks(tasks, data, task_options)[1]
    job = job_for_tasks(tasks, model, data, options)
    for backend in job.backends.values():
        backend.download()
    return list(job.warnings)


def seal(task: Name, out: Folder, *, data: Any = None, seed: int = 0, **options: Any) -> Path:
    """Write a benchmark's rows in a random order, to be published in place of the original."""
    given = {name: value for name, value in options.items() if value is not None}
    for option in given.keys() - contamination.READING:
        raise InputError(f"{flag(option)} has no effect on sealing: leave it out.")
    found = benchmarks.resolve(benchmarks.find_one(task), place_of(data), given | {"seed": seed})
    if not isinstance(found.settings, PromptSettings):
        raise InputError(f"{found.task.name} has no test set to seal.")
    contamination.seal(found.task, found.data, found.settings, path := Path(out).expanduser())
    return path


def tune(model: Folder, data: Folder, out: Folder, **options: Any) -> Path:
    """Train a LoRA adapter on rows of instruction, input and output. The same call resumes.

    `model` is a Hub id or a folder. `options` are the command line's, with underscores. Returns
    the adapter's folder, which `run` takes as a model; its tuning.json has the held-out loss.
    """
    from pagella.report.terminal import warn

    if not isinstance(model, str | PathLike):
        raise InputError("An adapter has to name its base: save the model, and pass its folder.")
    folder = Path(out).expanduser()
    tuning.tune(fspath(model), fspath(data), folder, options, warn)
    return folder


def _job_for_predictions(name: Name, path: Path, data: Any, options: dict[str, Any]) -> Job:
    files = benchmarks.find([name])
    if len(files) > 1 or files[0].kind == "constraints":
        raise InputError(f"Predictions are for one exam or classification task, and {name} is not.")
    check_file(path)
    given, reader_options = split_options(options)
    is_written = files[0].kind != "label" or given.get("method") == "written"
    refused = predictions.FOR_MODELS | ({*reader_options} if "reader_model" not in given else set())
    if any("scorer" in each for each in files[0].keys.get("presets", {}).values()):
        refused -= {"preset"}  # it decides how a reply is read
    if not is_written:
        refused |= {"method", "reader_model", *["label"] * bool(files[0].keys.get("layouts"))}
    for option in refused & options.keys():
        if options[option] is not None:
            raise InputError(
                f"{flag(option)} has no effect on outputs made elsewhere: leave it out."
            )
    # How the task's file would have had a model asked says nothing of these outputs.
    own = files[0].without(predictions.FOR_MODELS - {"preset"} | {"method"})
    found = benchmarks.resolve(
        own, place_of(data), given | ({"method": "written"} if is_written else {})
    )
    assert isinstance(found.settings, PromptSettings)
    dataset = read(found.task, replace(found.data, is_shown=False), found.settings)
    backends: dict[str, Backend] = {}
    if found.settings.reader_model:
        backends["reader"] = open_model(found.settings.reader_model, reader_options)
    reader = backends["reader"].capabilities if backends else None
    plan, outputs = predictions.imported(found.task, dataset, found.settings, path, reader)
    return Job([plan], {"model": Replay(path, outputs), **backends})
