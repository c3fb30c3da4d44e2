"""lm-eval's logs as runs.

Where Pagella has the task, the logged rows are read by its file, so that they pair with Pagella's
own runs. Any other task gives the result that `pagella run lm-eval:NAME` would.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from pagella import benchmarks
from pagella.api.jobs import Job
from pagella.api.results import Folder, Results
from pagella.benchmarks import Name
from pagella.benchmarks.lm_eval import library
from pagella.benchmarks.lm_eval.imported import doc_of, logged_marks, outputs_of, suites_of
from pagella.benchmarks.lm_eval.logs import Log, LoggedTask, Sample, read_logs
from pagella.benchmarks.lm_eval.marking import metric_names
from pagella.benchmarks.lm_eval.sources import Rows, hub_repositories
from pagella.benchmarks.lm_eval.suite import Suite, leading_space, settings_of
from pagella.benchmarks.taskfile import TaskFile
from pagella.core.cache import cache_folder, write_whole
from pagella.core.digests import digest, file_digest
from pagella.core.errors import InputError, listing
from pagella.core.options import Options
from pagella.core.requests import Generated, Output, Prompt, Scored, ScoreRequest
from pagella.core.stages import Stage
from pagella.core.task import Task
from pagella.data.dataset import Dataset
from pagella.data.hub import note_gating
from pagella.models.replay import LoggedReplay
from pagella.results.result import Result
from pagella.scorers.lm_eval import STAGES
from pagella.scorers.lm_eval.aggregations import agrees
from pagella.store.marks import LmEvalMarks
from pagella.store.runs import RUNS
from pagella.task.items import Item, render_question
from pagella.task.plan import Plan, first_stage, request_name
from pagella.task.read import read

_PROMPT_IN_NAME = re.compile(r"_(?:prompt-|p)(\d)$")
_SETUP_KEYS = {"dataset_path", "output_type", "num_fewshot", "generation_kwargs"}
Columns = str | Sequence[str]


@dataclass(frozen=True)
class Imported:
    task: Task
    settings: Mapping[str, Any]
    items: Sequence[Item]
    size: int
    outputs: Mapping[str, Mapping[str, Output]]  # by stage
    parts: Sequence[LoggedTask]
    warnings: Sequence[str] = ()
    marks: LmEvalMarks | None = None  # unless Pagella has the task, and scores it


def import_lm_eval(
    path: Folder, *, out: Folder | None = None, task: Name | None = None, column: Columns = ()
) -> Results:
    """Make a run of each model whose logs lm-eval wrote with --log_samples.

    With several models, `out` is the folder of their runs.
    `task` is a task or task file that reads the logged rows, so that they pair with its runs.
    `column` tells it what a field of those rows holds, as it does in `run`.
    """
    spec = library.spec_of(str(task or ""))
    if column and (not task or spec is not None):
        raise InputError("--column has no effect without a task file in --task: leave it out.")
    file = benchmarks.find_one(task) if task and spec is None else None
    logs = read_logs(Path(path).expanduser())
    jobs, warnings = [], list[str]()
    if not task:
        logs = _with_subsets_joined(logs, warnings)
    for log in logs:
        warnings += log.warnings
        try:
            if file:
                tasks = list(_as_users_task(log, file, column))
            else:
                tasks = list(_import_tasks(log, spec, warnings))
            jobs += [(_job(log, imported), imported) for imported in tasks]
        except (ValueError, IndexError, KeyError, TypeError, AttributeError):
            raise InputError(f"The samples beside {log.path} are not in lm-eval's form.") from None
    if not jobs:
        what = f"{task} is not in {path}." if spec else f"Nothing in {path} can be imported."
        raise InputError(" ".join([what, *warnings]))
    note_gating(_repositories(part for _, imported in jobs for part in imported.parts))
    has_several = len({log.model for log in logs if log.tasks}) > 1
    results = []
    for job, imported in jobs:
        results += (job.run(None, Path(out or RUNS)) if has_several else job.run(out)).results
        warnings += () if imported.marks else _disagreements(results[-1], imported.parts)
    return Results(results, warnings)


def _with_subsets_joined(logs: Sequence[Log], warnings: list[str]) -> list[Log]:
    """Move a bundled task's subsets into the latest log that lacks them, and asked alike."""
    tasks = {log.path: dict(log.tasks) for log in logs}
    later: defaultdict[tuple[object, ...], list[tuple[Path, object]]] = defaultdict(list)
    for log in reversed(logs):
        for name, parts in _by_bundled_task(log).items():
            asked = {digest(part.config.model_dump(include=_SETUP_KEYS)) for part in parts}
            setup, names = (log.setup, asked), {part.name for part in parts}
            others = later[log.model, name, frozenset(map(_prompt_of, parts))] if name else []
            lacking = [(path, its) for path, its in others if names.isdisjoint(tasks[path])]
            if home := next((path for path, its in lacking if its == setup), None):
                tasks[home] |= {part.name: tasks[log.path].pop(part.name) for part in parts}
                continue
            others.append((log.path, setup))
            if lacking:
                both = f"{log.path.name} and {lacking[0][0].name}"
                warnings.append(f"{name}: {both} are not joined, since their settings differ.")
    return [replace(log, tasks=tasks[log.path]) for log in logs]


def _by_bundled_task(log: Log) -> dict[str | None, list[LoggedTask]]:
    by_task = defaultdict(list)
    for logged in log.tasks.values():
        by_task[benchmarks.named_by_lm_eval(logged.name)].append(logged)
    return by_task


def _prompt_of(logged: LoggedTask) -> int:
    number = _PROMPT_IN_NAME.search(logged.name)
    return int(number[1]) if number else 0


def _import_tasks(log: Log, spec: str | None, warnings: list[str]) -> Iterator[Imported]:
    """Import a log's tasks. The one that `spec` names stays lm-eval's, though Pagella has it."""
    by_task = {} if spec else _by_bundled_task(log)
    others = [*log.tasks.values()] if spec else by_task.pop(None, [])
    for name, parts in by_task.items():
        try:
            yield _as_bundled(log, benchmarks.bundled()[str(name)], parts)
        except InputError as error:
            warnings.append(f"{parts[0].name} is not taken as {name}, since {error}")
            others += parts
    for suite in suites_of(log, [logged.name for logged in others]):
        try:
            if not spec or spec in (suite.name, *suite.parents):
                yield _as_suite(log, suite)
        except InputError as error:
            warnings.append(f"{suite.name} was left out, since {error}")


def _as_suite(log: Log, suite: Suite) -> Imported:
    outputs = outputs_of(log, suite)
    by_stage = {
        stage: of_kind
        for stage, kind in STAGES.values()
        if (of_kind := {name: o for name, o in outputs.items() if isinstance(o, kind)})
    }
    parts = [log.tasks[subtask.name] for subtask in suite.subtasks]
    settings, marks = suite.settings(bool(log.summary.chat_template)), logged_marks(log, suite)
    return Imported(suite.task, settings, suite.items, suite.size, by_stage, parts, marks=marks)


def _as_bundled(log: Log, file: TaskFile, parts: Sequence[LoggedTask]) -> Imported:
    """Join lm-eval's tasks, one for each prompt and subset, into the one that Pagella has."""
    by_prompt: defaultdict[int, list[tuple[LoggedTask, Sample]]] = defaultdict(list)
    for logged in sorted(parts, key=lambda part: part.name):
        by_prompt[_prompt_of(logged)] += [(logged, s) for s in logged.samples]
    rows = next(iter(by_prompt.values()))
    if any([s.doc for _, s in other] != [s.doc for _, s in rows] for other in by_prompt.values()):
        raise InputError("its prompts were asked on different rows.")
    task, dataset = _read_rows(file, rows, prompt=sorted(by_prompt.keys() - {0}) or None)
    outputs, is_written = {}, task.kind == "text"
    for prompt in task.prompts:
        for item in dataset.items:
            logged, sample = by_prompt[prompt.number][item.row - 1]
            if logged.is_written != is_written:
                raise InputError("it is answered in another way.")
            output = _output(sample, render_question(task, prompt, item).choices)
            outputs[request_name(prompt, item.row)] = output
    config, chat = parts[0].config, bool(log.summary.chat_template)
    writing = config.generation_kwargs or {} if is_written else None
    settings = settings_of(is_written, config.num_fewshot or 0, chat, writing)
    size = max(sum(part.size for part in parts) // len(task.prompts), len(dataset.items))
    by_stage = {first_stage(task): outputs}
    return Imported(task, settings, dataset.items, size, by_stage, parts, dataset.warnings)


def _output(sample: Sample, choices: Sequence[str]) -> Scored | Generated:
    doc = doc_of(sample)
    context = doc.calls[0].prompt.text
    if not doc.choices:
        return Generated(context, str(sample.resps[0][0]))
    logprobs = {choice: sample.logprob(position) for position, choice in enumerate(doc.choices)}
    if list(logprobs) != list(dict.fromkeys(choices)):
        raise InputError(f"its sample {sample.doc_id} has other choices.")
    gap = leading_space([call.continuation for call in doc.calls])
    return Scored(context + gap, tuple(logprobs.values()))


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


def _as_users_task(log: Log, file: TaskFile, column: Columns) -> Iterator[Imported]:
    """Keep lm-eval's marks, under the name and the items' keys of a user's task."""
    if len(log.tasks) > 1:
        raise InputError(f"--task is for the logs of one task, and {log.path} has several.")
    for suite in suites_of(log, log.tasks):
        imported, [logged] = _as_suite(log, replace(suite, groups=())), log.tasks.values()
        rows = [(logged, sample) for sample in logged.samples]
        task, dataset = _read_rows(file, rows, column=column or None)
        twins, items = {item.row: item for item in dataset.items}, []
        for row, item in enumerate(imported.items, 1):
            twin = twins.get(row, item)
            items.append(replace(item, key=twin.key, group=twin.group, slice=twin.slice))
        task = imported.task.changed(name=task.name, title=task.title, ask_at=task.ask_at)
        yield replace(imported, task=task, items=items)


def _repositories(parts: Iterable[LoggedTask]) -> list[str]:
    return hub_repositories(part.config.model_dump() for part in parts)


def _job(log: Log, imported: Imported) -> Job:
    task, marks, system = imported.task, imported.marks, log.summary.system_instruction or ""
    options = Options.of(task.name, {**imported.settings, "system": system})
    # Not by the files' names, which up to lm-eval 0.4.2 spell out --model_args.
    digests = {part.name: file_digest(part.path) for part in imported.parts}
    name = f"lm-eval's {listing(sorted({part.log.name for part in imported.parts}), 3)}"
    source = Rows(name, (), digests=digests, repositories=_repositories(imported.parts))
    dataset = Dataset(source, imported.items, imported.size, imported.warnings)

    def stage(name: str) -> Stage:
        # The files' checksum is the model's identity, so the task and the item are all the request.
        requests = dict.fromkeys(imported.outputs[name], ScoreRequest(Prompt(task.name), ()))
        return Stage(name, "score", lambda _: requests)

    mark = (lambda _: marks) if marks else None
    plan = Plan(task, options, dataset, list(map(stage, imported.outputs)), mark=mark)
    outputs = {name: o for by_name in imported.outputs.values() for name, o in by_name.items()}
    model = LoggedReplay(log.model, list(digests.values()), outputs)
    model.identity |= log.summary.conditions
    return Job([plan], {"model": model})


def _disagreements(result: Result, parts: Sequence[LoggedTask]) -> Iterator[str]:
    """Check each of lm-eval's figures against the one that a bundled task's scorer gives."""
    ours = {score.name: score.estimate.value for score in result.scores if not score.slice}
    sizes = [len(part.samples) for part in parts]
    keys = [
        key.partition(",")[::2] for key in parts[0].scores if "," in key and "_stderr" not in key
    ]
    for key, metric in metric_names(keys).items():
        value = ours.get("f1_positive" if metric == "f1" and "f1" not in ours else metric)
        theirs: list[Any] = [part.scores.get(",".join(key)) for part in parts]
        if value is None or not all(isinstance(figure, int | float) for figure in theirs):
            yield f"{result.task}: lm-eval's {key[0]} was not imported."
        elif not agrees(value, logged := fmean(theirs, sizes)):
            theirs_in_words = f"{logged:.4f} in lm-eval's results"
            yield f"{result.task}: {metric} is {value:.4f} here, and {theirs_in_words}."
