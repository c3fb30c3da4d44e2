"""Evaluating, auditing or tuning a model, and scoring outputs that were made elsewhere."""

from dataclasses import replace
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from pagella import benchmarks
from pagella.api import jobs, predictions
from pagella.api.dry_run import dry_run
from pagella.api.jobs import Job, Names
from pagella.api.judging import Judges
from pagella.api.options import AUDIT, RUN, SCORE, documenting
from pagella.api.results import Folder, Results
from pagella.api.studying import run_study
from pagella.audits import contamination
from pagella.benchmarks import Name
from pagella.benchmarks.loading import load_task, with_follow_ups
from pagella.benchmarks.studyfile import Entry, Study
from pagella.core.declared import flag, no_effect
from pagella.core.errors import InputError
from pagella.core.options import Options
from pagella.core.requests import Backend
from pagella.core.task import PROMPTED
from pagella.data.sources import data_location
from pagella.data.text import check_file
from pagella.models.local import tuning
from pagella.models.opening import open_model
from pagella.models.replay import Replay
from pagella.report.terminal import warn
from pagella.scorers.user import load_function
from pagella.store.runs import RUNS, name_run


@documenting(RUN)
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
        task_entry = Entry(tasks if isinstance(tasks, str | PathLike) else list(tasks), {})
        study = Study([Entry(name, {}) for name in model], [task_entry], {}, Path(out or RUNS), [])
        return run_study(study, options | {"data": data}, is_dry)
    job = jobs.job_for_tasks(tasks, model, data, options)
    return dry_run(job, out) if is_dry else job.run(out)


@documenting(AUDIT)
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
    job = jobs.job_for_audit(kind, task, model, data, options)
    return dry_run(job, out) if is_dry else job.run(out)


@documenting(SCORE)
def score(
    task: Name, predictions: Any, *, data: Any = None, out: Folder | None = None, **options: Any
) -> Results:
    """Score a file of written replies, or of the classes that a system predicted.

    `model=` is what to call that system; by default it has the run's name. With `reader_model=`,
    that model reads the replies that the rules cannot read for sure, and the options of a model
    are its own.
    """
    name = options.pop("model", None)
    if name is not None and not (isinstance(name, str) and name.strip() and name.isprintable()):
        raise InputError("--model takes the name of the system that made these predictions.")
    job = _job_for_predictions(task, Path(str(data_location(predictions))), data, options)
    if name:
        out = name_run(job.backends["model"].identity, None if out is None else Path(out), name)
    return job.run(out)


def fetch(tasks: Names, model: Any = None, *, data: Any = None, **options: Any) -> list[str]:
    """Download all that the same `run` would, so that it can run offline. Returns warnings."""
    if model is None:
        task_options, model_options = jobs.split_options(options)
        if model_options:
            raise InputError("A model's options have no effect without a model: name one with -m.")
        loaded, warnings = jobs.load_tasks(tasks, data, task_options)
        return [*warnings, *jobs.left_out_warnings(loaded)]
    job = jobs.job_for_tasks(tasks, model, data, options)
    for backend in job.all_backends:
        backend.download()
    return list(job.warnings)


def seal(task: Name, out: Folder, *, data: Any = None, seed: int = 0, **options: Any) -> Path:
    """Write a benchmark's rows in a random order, to be published in place of the original."""
    file = benchmarks.find_one(task)
    if file.kind not in PROMPTED:
        raise InputError(f"{file.name} has no test set to seal.")
    resolved = benchmarks.resolve(file, data_location(data), options | {"seed": seed}, "seal")
    path = Path(out).expanduser()
    contamination.seal(resolved.task, resolved.data, resolved.options, path)
    return path


def tune(model: Folder, data: Folder, out: Folder, **options: Any) -> Path:
    """Train a LoRA adapter on rows of instruction, input and output. The same call resumes.

    `model` is a Hub id or a folder. `options` are the command line's, with underscores. Returns
    the adapter's folder, which `run` takes as a model; its tuning.json has the held-out loss.
    """
    if not isinstance(model, str | PathLike):
        raise InputError("A model in memory cannot be tuned: save it, and pass its folder.")
    folder = Path(out).expanduser()
    tuning.tune(fspath(model), fspath(data), folder, options, warn)
    return folder


def _job_for_predictions(name: Name, path: Path, data: Any, options: dict[str, Any]) -> Job:
    """Make a job in which a file of predictions stands in for the model."""
    file, *others = benchmarks.find([name])
    if others or file.kind not in PROMPTED:
        raise InputError(
            f"pagella score takes one task that has prompts, and {name} is a group or has none: "
            "name one that pagella tasks lists as choice, label or text."
        )
    check_file(path)
    task_options, reader_options = jobs.split_options(options)
    refused = [] if "reader_model" in task_options else [*reader_options]
    if not any("scorer" in preset for preset in file.keys.get("presets", {}).values()):
        refused.append("preset")  # unless it decides how a reply is read
    if file.kind != "label" or task_options.get("method") == "written":
        task_options["method"] = "written"
    else:
        refused += ["method", "label"] if file.keys.get("layouts") else ["method"]
    for option in (option for option in refused if options.get(option) is not None):
        raise InputError(no_effect("on outputs made elsewhere").format(flag=flag(option)))
    columns = Options.of(file.name, {"column": task_options.get("column", ())})
    if mark := predictions.columns_of_predictions(columns).get("mark"):
        if "scorer" in task_options:
            raise InputError("--scorer and --column mark=NAME both give the marks: keep one.")
        task_options["scorer"] = f"column {mark}"
    elif "scorer" in task_options:
        task_options["scorer"] = load_function(task_options["scorer"])
    # How the task's file would have had a model asked says nothing of these outputs.
    prompting = [option for option in Options.declarations if not Options.applies(option, "score")]
    file = file.without({"method", *prompting})
    resolved = benchmarks.resolve(file, data_location(data), task_options, "score")
    loaded = load_task(replace(resolved, data=replace(resolved.data, is_shown=False)))
    backends: dict[str, Backend] = {}
    if loaded.options.reader_model:
        backends["reader"] = open_model(loaded.options.reader_model, reader_options)
    plan, outputs = predictions.imported(loaded.task, loaded.dataset, loaded.options, path)
    if plan.options.is_written:
        judges = Judges(reader_options).backends_for(replace(loaded, options=plan.options))
        readers = {role: backend.capabilities for role, backend in backends.items()}
        plan = with_follow_ups(plan, partial(predictions.with_prompts, plan), judges, readers)
    if loaded.function:
        plan = replace(plan, mark=partial(loaded.function.mark, loaded.dataset))
    return Job([plan], {"model": Replay(path, outputs), **backends})
