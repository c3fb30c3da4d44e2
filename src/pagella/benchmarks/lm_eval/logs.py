"""Reading what lm-eval writes with --log_samples."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from glob import escape
from itertools import cycle, groupby
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, FiniteFloat, TypeAdapter, ValidationError, field_validator

from pagella.core import limits
from pagella.core.digests import digest
from pagella.core.errors import InputError, listing
from pagella.data.text import read_raw_text

_NAMES = ("peft", "delta", "pretrained", "model")  # arguments that name a model, the best first
_VERSIONS = ("revision", "subfolder", "gguf_file")  # arguments that pick other weights
_QUANTISERS = {"load_in_4bit": "4bit", "load_in_8bit": "8bit"}
_QUANTISERS |= {"autogptq": "gptq", "gptqmodel": "gptq"}
# Arguments that say where a model ran and how fast, and so may differ between jobs.
_JOB_ARGUMENTS = ("device", "device_map", "batch_size", "base_url", "token", "api_key")
_RESULTS_FILE = re.compile(r"results.*|.*_\d{4}-\d\d-\d\dT[\d.-]+")  # or as --output_path names it


class Sample(BaseModel, extra="allow"):
    doc_id: int = Field(ge=0)
    doc: dict[str, Any]
    target: Any
    arguments: list[tuple[Any, ...]] = Field(min_length=1)
    resps: list[Annotated[list[Any], Field(min_length=1)]] = Field(min_length=1)
    filtered_resps: list[Any] = Field(min_length=1)
    filter: str | None = None  # lm-eval 0.4.4 does not say

    @field_validator("arguments", mode="before")
    @classmethod
    def _as_pairs(cls, arguments: Any) -> Any:
        """Accept both the pairs of lm-eval up to 0.4.2, and the objects since."""
        if not isinstance(arguments, dict):
            return arguments
        return [_in_order(v) if isinstance(v, dict) else v for v in _in_order(arguments)]

    @property
    def accuracy(self) -> Any:
        mark = (self.model_extra or {}).get("acc")
        return mark if isinstance(mark, int | float) else None

    def logprob(self, position: int) -> float:
        """Read a request's log-probability, which may stand beside whether it was greedy."""
        response = self.resps[position][0]
        number = response[0] if isinstance(response, list) else response
        return float(_adapter(FiniteFloat).validate_python(number))


def _in_order(numbered: Mapping[str, Any]) -> list[Any]:
    """List values by their keys' numbers, since sorted keys put arg_10 before arg_2."""
    return [numbered[key] for key in sorted(numbered, key=lambda key: (len(key), key))]


class Config(BaseModel, extra="allow"):
    output_type: str = "generate_until"
    dataset_path: str | None = None
    dataset_name: str | None = None
    num_fewshot: int | None = Field(None, ge=0)
    generation_kwargs: dict[str, Any] | None = None
    metric_list: list[dict[str, Any]] | None = None
    filter_list: list[dict[str, Any]] | None = None


class Summary(BaseModel):
    results: dict[str, dict[str, Any]]
    configs: dict[str, Config]
    sizes: dict[str, dict[str, int]] = Field({}, alias="n-samples")
    group_subtasks: dict[str, list[str]] = {}
    higher_is_better: dict[str, dict[str, Any]] = {}
    config: dict[str, Any] = {}
    date: Any = None  # of its start, in seconds
    lm_eval_version: str | None = None
    model_name: str | None = None
    chat_template: str | None = None
    system_instruction: str | None = None
    fewshot_as_multiturn: bool | None = None

    @property
    def arguments(self) -> dict[str, Any]:
        """Its --model_args. They may hold a token, so only chosen ones are ever shown."""
        given = self.config.get("model_args")
        return given if isinstance(given, dict) else dict(re.findall(r"(\w+)=([^,]*)", str(given)))

    @property
    def conditions(self) -> dict[str, Any]:
        """The model's precision and window where it says them, named as in Pagella's own runs."""
        given = {key: str(value) for key, value in self.arguments.items()}
        given = {k: v for k, v in given.items() if v.lower() not in ("", "auto", "false", "none")}
        dtype = str(self.config.get("model_dtype") or given.get("dtype", ""))
        quantisers = (name for key, name in _QUANTISERS.items() if key in given)
        window = given.get("max_length", given.get("max_model_len", ""))
        conditions = {
            "dtype": dtype.removeprefix("torch."),
            "quantize": next(quantisers, given.get("quantization")),
            "max_length": window.isdecimal() and int(window),
        }
        return {name: value for name, value in conditions.items() if value}


@dataclass(frozen=True)
class LoggedTask:
    """One of lm-eval's tasks, which may be one prompt or one subset of one of Pagella's."""

    name: str
    log: Path  # its results file
    path: Path
    config: Config
    by_filter: Mapping[str, Sequence[Sample]]
    scores: Mapping[str, Any]
    size: int

    @property
    def samples(self) -> Sequence[Sample]:
        return next(iter(self.by_filter.values()))

    @property
    def is_written(self) -> bool:
        return self.config.output_type == "generate_until"


@dataclass(frozen=True)
class Log:
    path: Path
    summary: Summary
    tasks: Mapping[str, LoggedTask]
    warnings: Sequence[str]
    model: str

    @property
    def time(self) -> float:
        date = self.summary.date
        return date if isinstance(date, int | float) else self.path.stat().st_mtime

    @property
    def setup(self) -> str:
        """A checksum that is equal for jobs that asked one model in one way."""
        summary = self.summary
        arguments = {k: str(v) for k, v in summary.arguments.items() if k not in _JOB_ARGUMENTS}
        model = self.model, summary.conditions, sorted(arguments.items())
        flags = [summary.config.get(key) for key in ("model", "limit", "fewshot_seed")]
        chat = summary.chat_template, summary.system_instruction, summary.fewshot_as_multiturn
        return digest(model, flags, chat, summary.lm_eval_version)


def read_logs(root: Path) -> list[Log]:
    """Read a results file, or all those in a folder, the oldest first."""
    if not root.exists():
        raise InputError(f"{root} does not exist: check the path.")
    if root.suffix.lower() in (".yaml", ".yml"):
        raise InputError(f"{root} is a task, not its logs: use pagella run lm-eval:{root}.")
    paths = sorted(filter(Path.is_file, root.rglob("*.json"))) if root.is_dir() else [root]
    named = [path for path in paths if _RESULTS_FILE.fullmatch(path.stem)]
    logs = sorted(map(_read_log, named or paths), key=lambda log: log.time)
    if not logs:
        raise InputError(f"{root} has no results file of lm-eval: pass its --output_path.")
    if not any(log.tasks for log in logs):
        raise InputError(f"{logs[0].path} has no samples: run lm-eval with --log_samples.")
    return [_with_commit(log, logs) for log in logs]


def _read_log(path: Path) -> Log:
    summary = _parse(Summary, read_raw_text(path), path, "a results file")
    tasks, absent = {}, []
    for name, config in summary.configs.items():
        if not (file := _samples_file(path, name)):
            absent.append(name)
            continue
        by_filter, counts = _by_filter(_samples(file), config), summary.sizes.get(name, {})
        numbers = {tuple(sample.doc_id for sample in samples) for samples in by_filter.values()}
        if len(numbers) != 1 or len({*min(numbers)}) < max(
            len(min(numbers)), counts.get("effective", 0)
        ):
            raise InputError(
                f"{file} lacks some of the samples that {path.name} counts: copy it again."
            )
        scores, size = summary.results.get(name, {}), counts.get("original", 0)
        tasks[name] = LoggedTask(name, path, file, config, by_filter, scores, size)
    warning = f"Left out, since their samples are not beside {path.name}: {listing(absent)}."
    return Log(path, summary, tasks, [warning] if absent else [], _model_of(summary, path))


def _by_filter(samples: Iterable[Sample], config: Config) -> dict[str, list[Sample]]:
    """A row has a sample for each filter, and where they are not named, in the configured order."""
    names = [str(entry.get("name")) for entry in config.filter_list or ()] or ["none"]
    by_filter: dict[str, list[Sample]] = {}
    row_of = attrgetter("doc_id")
    for _, of_row in groupby(sorted(samples, key=row_of), row_of):
        for sample, name in zip(of_row, cycle(names)):
            by_filter.setdefault(sample.filter or name, []).append(sample)
    return by_filter


def _model_of(summary: Summary, path: Path) -> str:
    """Name the model, with whichever of its versions was asked for."""
    arguments = summary.arguments
    if not (name := summary.model_name or next(filter(None, map(arguments.get, _NAMES)), None)):
        name = summary.config.get("model") or path.parent.name
        return f"{name}-{digest(arguments)[:8]}" if arguments else str(name)
    versions = (str(arguments.get(key) or "main") for key in _VERSIONS)
    return "@".join([str(name), *(version for version in versions if version != "main")])


def _with_commit(log: Log, logs: Sequence[Log]) -> Log:
    """Add the commit to the name of a model whose repository changed between two runs."""

    def commit(log: Log) -> str:
        return str(log.summary.config.get("model_sha") or "")[:8]

    commits = {commit(other) for other in logs if other.model == log.model and other.tasks} - {""}
    return (
        replace(log, model=f"{log.model}@{commit(log)}")
        if commit(log) and commits - {commit(log)}
        else log
    )


def _samples_file(results: Path, task: str) -> Path | None:
    """Find a task's samples by the time that ends a run's file names, since lm-eval 0.4.3."""
    time = results.stem.rpartition("_")[2]
    pattern = f"samples_{escape(task)}_{escape(time)}.jsonl"
    if time == "results":
        pattern = f"*_{escape(task)}.jsonl"
    matches = [path for path in results.parent.iterdir() if path.match(pattern)]
    return min(matches, key=lambda path: len(path.name), default=None)


def _samples(path: Path) -> Iterator[Sample]:
    text = read_raw_text(path)
    if text.lstrip().startswith("["):
        yield from _parse(list[Sample], text, path, "a list of samples")
        return
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield _parse(Sample, line, f"Line {number} of {path}", "a sample")


def _parse(model: Any, text: str, where: object, what: str) -> Any:
    try:
        return _adapter(model).validate_python(json.loads(text))
    except RecursionError:
        raise limits.exceeded(str(where), limits.NESTING, "levels of nesting") from None
    except ValidationError as error:
        problem = ".".join(map(str, error.errors()[0]["loc"])) or "its top"
        raise InputError(f"{where} is not {what} of lm-eval: look at {problem}.") from None
    except ValueError:
        raise InputError(
            f"{where} is not valid JSON, so it is cut short or is not lm-eval's log: pass the "
            "--output_path of a finished run."
        ) from None


_adapter = cache(TypeAdapter)
