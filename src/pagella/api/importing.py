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
from pagella.benchmarks.logs import Log, Logged, Sample, logprobs_of, read_logs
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
_CLOSE = 1e-6
Columns = str | Sequence[str]


@dataclass(frozen=True)
class Imported:
    task: Task
    items: Sequence[Item]
    outputs: Mapping[str, Output]
    parts: Sequence[Logged]
    warnings: Sequence[str] = ()


class _Misfit(Exception):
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
    results, warnings = [], list[str]()
    for log in read_logs(Path(path).expanduser()):
        warnings += log.warnings
        try:
            found = list(_tasks(log, benchmarks.find_one(task) if task else None, column, warnings))
            jobs = [_job(log, each) for each in found]
        except (ValidationError, IndexError, KeyError, TypeError):
            raise InputError(f"The samples beside {log.path} are not in lm-eval's form.") from None
        for each, job in zip(found, jobs, strict=True):
            [result] = job.run(out).results
            results.append(result)
            warnings += _disagreements(result, each.parts)
    if not results:
        raise InputError(" ".join([f"Nothing in {path} can be imported.", *warnings]))
    return Results(results, warnings)


def _tasks(
    log: Log, given: TaskFile | None, column: Columns, warnings: list[str]
) -> Iterator[Imported]:
    if given:
        if len(log.tasks) > 1:
            raise InputError(f"--task is for the logs of one task, and {log.path} has several.")
        yield _paired(given, log.tasks[0], column)
        return
    by_task = defaultdict(list)
    for logged in log.tasks:
        by_task[benchmarks.named_by_lm_eval(logged.name)].append(logged)
    for name, parts in by_task.items():
        if name:
            try:
                yield _as_bundled(benchmarks.bundled()[name], parts)
                continue
            except (_Misfit, InputError) as error:
                warnings.append(f"{parts[0].name} is not taken as {name}, since {error}")
        for logged in parts:
            try:
                yield _as_logged(logged)
            except _Misfit as error:
                warnings.append(f"{logged.name} was left out, since {error}")


def _as_bundled(file: TaskFile, parts: Sequence[Logged]) -> Imported:
    """lm-eval has a task for each prompt and subset, and Pagella one for them all."""
    by_prompt: defaultdict[int, list[tuple[Logged, Sample]]] = defaultdict(list)
    for logged in sorted(parts, key=lambda each: each.name):
        number = _PROMPT_IN_NAME.search(logged.name)
        by_prompt[int(number[1]) if number else 0] += [(logged, each) for each in logged.samples]
    rows = next(iter(by_prompt.values()))
    if any([s.doc for _, s in own] != [s.doc for _, s in rows] for own in by_prompt.values()):
        raise _Misfit("its prompts were asked on different rows.")
    task, dataset = _read(file, rows, sorted(by_prompt.keys() - {0}))
    outputs = {}
    for prompt in task.prompts:
        for item in dataset.items:
            logged, sample = by_prompt[prompt.number][item.row - 1]
            if logged.is_written != (task.kind == "text"):
                raise _Misfit("it is answered in another way.")
            output = _output(logged, sample, render_question(task, prompt, item).choices)
            outputs[request_name(prompt, item.row)] = output
    return Imported(task, dataset.items, outputs, parts, dataset.warnings)


def _read(
    file: TaskFile,
    rows: Sequence[tuple[Logged, Sample]],
    prompts: Sequence[int],
    column: Columns = (),
) -> tuple[Task, Dataset[Item]]:
    subsets = file.keys.get("subsets", {})
    lines = [
        ({subsets["by"]: logged.config.dataset_name} if subsets else {})
        | sample.doc
        | {"logged_as": sample.doc_id}  # or a row of empty cells would lose its place
        for logged, sample in rows
    ]
    path = cache_folder("frames", digest(json.dumps(lines))[:16], "samples.jsonl")
    write_whole(path, (json.dumps(line).encode() + b"\n" for line in lines))
    options = {"shots": 0, "prompt": prompts or None, "column": column or None}
    found = benchmarks.resolve(file, str(path), options)
    try:
        dataset = read(found.task, found.data, found.options)
    except InputError as error:  # the user never saw this file
        said = str(error).replace(str(path), f"the data of {rows[0][0].name}")
        raise InputError(said.replace(", logged_as", "")) from None
    if not dataset.table or len(dataset.table.rows) != len(rows):
        raise InputError(f"{found.task.where} does not read one item from each logged row.")
    return found.task, dataset


def _paired(file: TaskFile, logged: Logged, column: Columns) -> Imported:
    """With lm-eval's own marks, under the name and the items' keys of a user's task."""
    try:
        found = _as_logged(logged)
    except _Misfit as error:
        raise InputError(f"{logged.name} cannot be imported, since {error}") from None
    task, dataset = _read(file, [(logged, each) for each in logged.samples], (), column)
    theirs = {item.row: item for item in dataset.items}
    items = [
        replace(item, key=own.key, group=own.group, slice=own.slice)
        if (own := theirs.get(item.row))
        else item
        for item in found.items
    ]
    return replace(found, task=found.task.changed(name=task.name, title=task.title), items=items)


def _as_logged(logged: Logged) -> Imported:
    marks = [_marks(logged, position) for position in range(len(logged.samples))]
    metrics = tuple(name for name in marks[0] if all(name in own for own in marks))
    if not metrics:
        raise _Misfit("none of its metrics is a mean of marks from 0 to 1.")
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
    for row, (sample, own) in enumerate(zip(logged.samples, marks, strict=True), 1):
        choices = () if logged.is_written else _choices(sample)
        output = outputs[str(row)] = _output(logged, sample, choices)
        kept = {name: repr(own[name]) for name in metrics}
        kept |= {"answer": str(sample.filtered_resps[0])} if logged.is_written else {}
        gold = _gold(sample, choices) if choices else str(sample.target)
        key = digest(json.dumps(sample.doc, sort_keys=True))[:16]
        items.append(
            Item(row, key, {"prompt": output.prompt}, (gold,), columns=kept, choices=choices)
        )
    return Imported(task.changed(checksum=task.fingerprint[:8]), items, outputs, [logged])


def _marks(logged: Logged, position: int) -> dict[str, float]:
    """In the order of the task's configuration, whose first metric becomes the headline."""
    listed = [each.get("metric") for each in logged.config.metric_list or ()]

    def place(mark: tuple[str, float]) -> int:
        return listed.index(mark[0]) if mark[0] in listed else len(listed)

    return {
        _metric(logged, name, own): mark
        for own, samples in logged.by_filter.items()
        for name, mark in sorted(samples[position].marks().items(), key=place)
        if f"{name},{own}" in logged.scores
    }


def _metric(logged: Logged, name: str, filter: str) -> str:
    """Those of later filters have the filter's name too."""
    ending = "" if filter == next(iter(logged.by_filter)) else f"_{filter}"
    return re.sub(r"\W+", "_", _NAMES.get(name, name) + ending)


def _choices(sample: Sample) -> tuple[str, ...]:
    if len({str(each[0]) for each in sample.arguments}) > 1:
        raise _Misfit("its choices differ in what comes before them, not after.")
    if len(sample.arguments) > len(ascii_uppercase):
        raise _Misfit("it has more choices than there are letters.")
    gap = _gap(sample)
    return tuple(str(each[1]).removeprefix(gap) or " " for each in sample.arguments)


def _gap(sample: Sample) -> str:
    """The white space that every choice starts with, which Pagella counts with the prompt."""
    spaces = (re.match(r"\s*", str(each[1])) for each in sample.arguments)
    return min((found[0] for found in spaces if found), key=len)


def _gold(sample: Sample, choices: Sequence[str]) -> str:
    target = str(sample.target)
    if re.fullmatch(r"\d\d?", target) and int(target) < len(choices):
        return ascii_uppercase[int(target)]
    if target not in choices:
        raise _Misfit(f"the target of its sample {sample.doc_id} is not one of the choices.")
    return ascii_uppercase[choices.index(target)]


def _output(logged: Logged, sample: Sample, choices: Sequence[str]) -> Scored | Generated:
    prompt = str(sample.arguments[0][0])
    if logged.is_written:
        return Generated(prompt, str(sample.resps[0][0]))
    logprobs = dict(zip(_choices(sample), logprobs_of(sample), strict=False))
    if list(logprobs) != list(dict.fromkeys(choices)):
        raise _Misfit(f"its sample {sample.doc_id} has other choices.")
    return Scored(prompt + _gap(sample), tuple(logprobs.values()))


def _job(log: Log, found: Imported) -> Job:
    task, config, summary = found.task, found.parts[0].config, log.summary
    given: dict[str, Any] = {
        "method": "written" if task.kind == "text" else "likelihood",
        "shots": config.num_fewshot or 0,
        "system": summary.system_instruction or "",
    }
    if summary.chat_template or task.kind == "text":
        given["chat"] = bool(summary.chat_template)
    if task.kind == "text":
        writing = config.generation_kwargs or {}
        given |= {"max_tokens": writing.get("max_gen_toks", 256), "stop": writing.get("until")}
        given["temperature"] = writing.get("temperature") or None
    options = Options.of(task.name, given)
    size = sum(each.size for each in found.parts) // len(task.prompts)
    source = Source(f"lm-eval's {log.path.name}", tuple(each.path for each in found.parts))
    dataset = Dataset(source, found.items, max(size, len(found.items)), found.warnings)
    # The files' checksum is the answerer, so the task and the item are the whole request.
    requests = dict.fromkeys(found.outputs, ScoreRequest(Prompt(task.name), ()))
    plan = Plan(task, options, dataset, [Stage(first_stage(task), "score", lambda _: requests)])
    return Job([plan], {"model": LoggedReplay(log.model, source.files, found.outputs)})


def _disagreements(result: Result, parts: Sequence[Logged]) -> Iterator[str]:
    """Each of lm-eval's figures is held against the one that the run gives."""
    ours = {score.name: score.estimate.value for score in result.scores if not score.slice}
    sizes = [len(part.samples) for part in parts]
    for key in (key for key in parts[0].scores if "," in key and "_stderr" not in key):
        name, _, filter = key.partition(",")
        metric = _metric(parts[0], name, filter)
        value = ours.get("f1_positive" if metric == "f1" and "f1" not in ours else metric)
        theirs = [part.scores.get(key) for part in parts]
        if value is None or not all(isinstance(each, int | float) for each in theirs):
            yield f"{result.task}: lm-eval's {name} was not imported."
        elif abs(value - (logged := fmean(theirs, sizes))) > _CLOSE:  # type: ignore[arg-type]
            theirs_in_words = f"{logged:.4f} in lm-eval's results"
            yield f"{result.task}: {metric} is {value:.4f} here, and {theirs_in_words}."
