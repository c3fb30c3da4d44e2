"""lm-eval's logs as a run.

Where Pagella has the task, the logged rows are read by its file, so that they pair with Pagella's
own runs. Any other task keeps the marks that lm-eval gave.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from string import ascii_uppercase
from typing import Any

from pydantic import ValidationError

from pagella import benchmarks
from pagella.api.jobs import Job
from pagella.api.results import Folder, Results
from pagella.benchmarks import Name
from pagella.benchmarks.logs import Log, LoggedTask, Sample, read_logs
from pagella.benchmarks.taskfile import TaskFile
from pagella.core.cache import cache_folder, write_whole
from pagella.core.digests import digest
from pagella.core.errors import InputError
from pagella.core.options import Options
from pagella.core.requests import Generated, Output, Prompt, Scored, ScoreRequest
from pagella.core.stages import Stage
from pagella.core.task import LOGGED, Task, TaskPrompt
from pagella.data.dataset import Dataset
from pagella.data.sources import Source
from pagella.models.replay import LoggedReplay
from pagella.results.result import Result
from pagella.task.items import Item, render_question
from pagella.task.plan import Plan, first_stage, request_name
from pagella.task.read import read

_NAMES = {"acc": "accuracy", "acc_norm": "accuracy_norm"}
_PROMPT_IN_NAME = re.compile(r"_(?:prompt-|p)(\d)$")
_TOLERANCE = 1e-6
Columns = str | Sequence[str]


@dataclass(frozen=True)
class Imported:
    task: Task
    items: Sequence[Item]
    outputs: Mapping[str, Output]
    parts: Sequence[LoggedTask]
    warnings: Sequence[str] = ()


class _Mismatch(Exception):
    """The logs are not of the task as Pagella has it."""


def import_lm_eval(
    path: Folder, *, out: Folder | None = None, task: Name | None = None, column: Columns = ()
) -> Results:
    """Make a run of what lm-eval wrote with --log_samples.

    `task` is a task or task file that reads the logged rows, so that they pair with its runs.
    `column` tells it what a field of those rows holds, as it does in `run`.
    """
    if column and not task:
        raise InputError("--column has no effect without --task: leave it out.")
    file = benchmarks.find_one(task) if task else None
    results, warnings = [], list[str]()
    for log in read_logs(Path(path).expanduser()):
        warnings += log.warnings
        try:
            tasks = list(_import_tasks(log, file, column, warnings))
            jobs = [_job(log, imported) for imported in tasks]
        except (ValidationError, IndexError, KeyError, TypeError):
            raise InputError(f"The samples beside {log.path} are not in lm-eval's form.") from None
        for imported, job in zip(tasks, jobs, strict=True):
            results += job.run(out).results
            warnings += _disagreements(results[-1], imported.parts)
    if not results:
        raise InputError(" ".join([f"Nothing in {path} can be imported.", *warnings]))
    return Results(results, warnings)


def _import_tasks(
    log: Log, file: TaskFile | None, column: Columns, warnings: list[str]
) -> Iterator[Imported]:
    if file:
        if len(log.tasks) > 1:
            raise InputError(f"--task is for the logs of one task, and {log.path} has several.")
        yield _as_users_task(file, log.tasks[0], column)
        return
    by_task = defaultdict(list)
    for logged in log.tasks:
        by_task[benchmarks.named_by_lm_eval(logged.name)].append(logged)
    for name, parts in by_task.items():
        if name:
            try:
                yield _as_bundled(benchmarks.bundled()[name], parts)
                continue
            except (_Mismatch, InputError) as error:
                warnings.append(f"{parts[0].name} is not taken as {name}, since {error}")
        for logged in parts:
            try:
                yield _as_logged(logged)
            except _Mismatch as error:
                warnings.append(f"{logged.name} was left out, since {error}")


def _as_bundled(file: TaskFile, parts: Sequence[LoggedTask]) -> Imported:
    """Join lm-eval's tasks, one for each prompt and subset, into the one that Pagella has."""
    by_prompt: defaultdict[int, list[tuple[LoggedTask, Sample]]] = defaultdict(list)
    for logged in sorted(parts, key=lambda part: part.name):
        number = _PROMPT_IN_NAME.search(logged.name)
        by_prompt[int(number[1]) if number else 0] += [(logged, s) for s in logged.samples]
    rows = next(iter(by_prompt.values()))
    if any([s.doc for _, s in other] != [s.doc for _, s in rows] for other in by_prompt.values()):
        raise _Mismatch("its prompts were asked on different rows.")
    task, dataset = _read_rows(file, rows, prompt=sorted(by_prompt.keys() - {0}) or None)
    outputs = {}
    for prompt in task.prompts:
        for item in dataset.items:
            logged, sample = by_prompt[prompt.number][item.row - 1]
            if logged.is_written != (task.kind == "text"):
                raise _Mismatch("it is answered in another way.")
            output = _output(logged, sample, render_question(task, prompt, item).choices)
            outputs[request_name(prompt, item.row)] = output
    return Imported(task, dataset.items, outputs, parts, dataset.warnings)


def _read_rows(
    file: TaskFile, rows: Sequence[tuple[LoggedTask, Sample]], **options: Any
) -> tuple[Task, Dataset[Item]]:
    """Read the logged rows with a task's file, as if they were its data."""
    subsets = file.keys.get("subsets", {})
    lines = [
        ({subsets["by"]: logged.config.dataset_name} if subsets else {})
        | sample.doc
        | {"logged_as": sample.doc_id}  # or a row of empty cells would lose its place
        for logged, sample in rows
    ]
    path = cache_folder("frames", digest(json.dumps(lines))[:16], "samples.jsonl")
    write_whole(path, (json.dumps(line).encode() + b"\n" for line in lines))
    resolved = benchmarks.resolve(file, str(path), {"shots": 0, **options})
    try:
        dataset = read(resolved.task, resolved.data, resolved.options)
    except InputError as error:  # the user never saw this file
        message = str(error).replace(str(path), f"the data of {rows[0][0].name}")
        raise InputError(message.replace(", logged_as", "")) from None
    if not dataset.table or len(dataset.table.rows) != len(rows):
        raise InputError(f"{resolved.task.where} does not read one item from each logged row.")
    return resolved.task, dataset


def _as_users_task(file: TaskFile, logged: LoggedTask, column: Columns) -> Imported:
    """Keep lm-eval's marks, under the name and the items' keys of a user's task."""
    try:
        imported = _as_logged(logged)
    except _Mismatch as error:
        raise InputError(f"{logged.name} cannot be imported, since {error}") from None
    task, dataset = _read_rows(file, [(logged, s) for s in logged.samples], column=column or None)
    by_row = {item.row: item for item in dataset.items}
    items = []
    for item in imported.items:
        twin = by_row.get(item.row, item)
        items.append(replace(item, key=twin.key, group=twin.group, slice=twin.slice))
    task = imported.task.changed(name=task.name, title=task.title)
    return replace(imported, task=task, items=items)


def _as_logged(logged: LoggedTask) -> Imported:
    marks = [_marks(logged, position) for position in range(len(logged.samples))]
    metrics = tuple(name for name in marks[0] if all(name in values for values in marks))
    if not metrics:
        raise _Mismatch("none of its metrics is a mean of marks from 0 to 1.")
    prompt = TaskPrompt(text="{prompt}", choices=() if logged.is_written else "choices")
    task = Task(
        kind="text" if logged.is_written else "choice",
        name=re.sub(r"[^\w.-]+", "-", logged.name)[:60].strip(".") or "task",
        title=f"lm-eval's {logged.name}, with its own marks",
        prompts=(prompt,),
        scorer=LOGGED,
        metrics=metrics,
        ties="first",
        version=1,
    )
    items, outputs = [], {}
    for row, (sample, values) in enumerate(zip(logged.samples, marks, strict=True), 1):
        choices = () if logged.is_written else _choices(sample)
        output = outputs[str(row)] = _output(logged, sample, choices)
        columns = {name: repr(values[name]) for name in metrics}
        columns |= {"answer": str(sample.filtered_resps[0])} if logged.is_written else {}
        gold = _gold(sample, choices) if choices else str(sample.target)
        key = digest(json.dumps(sample.doc, sort_keys=True))[:16]
        cells = {"prompt": output.prompt}
        items.append(Item(row, key, cells, (gold,), columns=columns, choices=choices))
    return Imported(task.changed(checksum=task.fingerprint[:8]), items, outputs, [logged])


def _marks(logged: LoggedTask, position: int) -> dict[str, float]:
    """Return a sample's marks in the configured order, since the first becomes the headline."""
    listed = [entry.get("metric") for entry in logged.config.metric_list or ()]

    def order(mark: tuple[str, float]) -> int:
        return listed.index(mark[0]) if mark[0] in listed else len(listed)

    return {
        _metric_name(logged, name, filter): mark
        for filter, samples in logged.by_filter.items()
        for name, mark in sorted(samples[position].marks().items(), key=order)
        if f"{name},{filter}" in logged.scores
    }


def _metric_name(logged: LoggedTask, name: str, filter: str) -> str:
    """Name a metric as Pagella does, adding the name of any filter but the first."""
    ending = "" if filter == next(iter(logged.by_filter)) else f"_{filter}"
    return re.sub(r"\W+", "_", _NAMES.get(name, name) + ending)


def _choices(sample: Sample) -> tuple[str, ...]:
    if len({str(pair[0]) for pair in sample.arguments}) > 1:
        raise _Mismatch("its choices differ in what comes before them, not after.")
    if len(sample.arguments) > len(ascii_uppercase):
        raise _Mismatch("it has more choices than there are letters.")
    gap = _gap(sample)
    return tuple(str(pair[1]).removeprefix(gap) or " " for pair in sample.arguments)


def _gap(sample: Sample) -> str:
    """Find the white space that every choice starts with, which Pagella counts with the prompt."""
    choices = (str(pair[1]) for pair in sample.arguments)
    return min((choice.removesuffix(choice.lstrip()) for choice in choices), key=len)


def _gold(sample: Sample, choices: Sequence[str]) -> str:
    target = str(sample.target)
    if re.fullmatch(r"\d\d?", target) and int(target) < len(choices):
        return ascii_uppercase[int(target)]
    if target not in choices:
        raise _Mismatch(f"the target of its sample {sample.doc_id} is not one of the choices.")
    return ascii_uppercase[choices.index(target)]


def _output(logged: LoggedTask, sample: Sample, choices: Sequence[str]) -> Scored | Generated:
    prompt = str(sample.arguments[0][0])
    if logged.is_written:
        return Generated(prompt, str(sample.resps[0][0]))
    logprobs = dict(zip(_choices(sample), sample.logprobs(), strict=False))
    if list(logprobs) != list(dict.fromkeys(choices)):
        raise _Mismatch(f"its sample {sample.doc_id} has other choices.")
    return Scored(prompt + _gap(sample), tuple(logprobs.values()))


def _job(log: Log, imported: Imported) -> Job:
    task, config, summary = imported.task, imported.parts[0].config, log.summary
    settings: dict[str, Any] = {
        "method": "written" if task.kind == "text" else "likelihood",
        "shots": config.num_fewshot or 0,
        "system": summary.system_instruction or "",
    }
    if summary.chat_template or task.kind == "text":
        settings["chat"] = bool(summary.chat_template)
    if task.kind == "text":
        writing = config.generation_kwargs or {}
        settings |= {"max_tokens": writing.get("max_gen_toks", 256), "stop": writing.get("until")}
        settings["temperature"] = writing.get("temperature") or None
    options = Options.of(task.name, settings)
    size = sum(part.size for part in imported.parts) // len(task.prompts)
    source = Source(f"lm-eval's {log.path.name}", tuple(part.path for part in imported.parts))
    dataset = Dataset(source, imported.items, max(size, len(imported.items)), imported.warnings)
    # The files' checksum is the model's identity, so the task and the item are the whole request.
    requests = dict.fromkeys(imported.outputs, ScoreRequest(Prompt(task.name), ()))
    plan = Plan(task, options, dataset, [Stage(first_stage(task), "score", lambda _: requests)])
    return Job([plan], {"model": LoggedReplay(log.model, source.files, imported.outputs)})


def _disagreements(result: Result, parts: Sequence[LoggedTask]) -> Iterator[str]:
    """Check each of lm-eval's figures against the one that the run gives."""
    ours = {score.name: score.estimate.value for score in result.scores if not score.slice}
    sizes = [len(part.samples) for part in parts]
    for key in (key for key in parts[0].scores if "," in key and "_stderr" not in key):
        name, _, filter = key.partition(",")
        metric = _metric_name(parts[0], name, filter)
        value = ours.get("f1_positive" if metric == "f1" and "f1" not in ours else metric)
        theirs = [part.scores.get(key) for part in parts]
        if value is None or not all(isinstance(figure, int | float) for figure in theirs):
            yield f"{result.task}: lm-eval's {name} was not imported."
        elif abs(value - (logged := fmean(theirs, sizes))) > _TOLERANCE:  # type: ignore[arg-type]
            theirs_in_words = f"{logged:.4f} in lm-eval's results"
            yield f"{result.task}: {metric} is {value:.4f} here, and {theirs_in_words}."
