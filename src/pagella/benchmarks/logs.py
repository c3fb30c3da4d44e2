"""Reading what lm-eval writes with --log_samples."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from glob import escape
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, FiniteFloat, TypeAdapter, ValidationError, field_validator

from pagella.core import limits
from pagella.core.errors import InputError, listing
from pagella.data.text import read_raw_text


class Sample(BaseModel, extra="allow"):
    doc_id: int = Field(ge=0)
    doc: dict[str, Any]
    target: Any
    arguments: list[tuple[Any, ...]] = Field(min_length=1)
    resps: list[Any] = Field(min_length=1)
    filtered_resps: list[Any] = Field(min_length=1)
    filter: str = "none"

    @field_validator("arguments", mode="before")
    @classmethod
    def _as_pairs(cls, arguments: Any) -> Any:
        """Accept both the pairs of lm-eval up to 0.4.2, and the objects since."""
        if not isinstance(arguments, dict):
            return arguments
        return [_in_order(v) if isinstance(v, dict) else v for v in _in_order(arguments)]

    def marks(self) -> dict[str, float]:
        """Return its metrics from 0 to 1. The others feed a metric of the whole set."""
        extra = (self.model_extra or {}).items()
        return {name: float(v) for name, v in extra if isinstance(v, int | float) and 0 <= v <= 1}

    def logprobs(self) -> list[float]:
        scores = [response[0] for response in self.filtered_resps]
        return list(_adapter(list[FiniteFloat]).validate_python(scores))


def _in_order(numbered: Mapping[str, Any]) -> list[Any]:
    """List values by their keys' numbers, since sorted keys put arg_10 before arg_2."""
    return [numbered[key] for key in sorted(numbered, key=lambda key: (len(key), key))]


class Config(BaseModel):
    output_type: str = "generate_until"
    dataset_name: str | None = None
    num_fewshot: int | None = Field(None, ge=0)
    generation_kwargs: dict[str, Any] | None = None
    metric_list: list[dict[str, Any]] | None = None


class Summary(BaseModel):
    results: dict[str, dict[str, Any]]
    configs: dict[str, Config]
    sizes: dict[str, dict[str, int]] = Field({}, alias="n-samples")
    config: dict[str, Any] = {}
    model_name: str | None = None
    chat_template: str | None = None
    system_instruction: str | None = None


@dataclass(frozen=True)
class LoggedTask:
    """One of lm-eval's tasks, which may be one prompt or one subset of one of Pagella's."""

    name: str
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
    tasks: Sequence[LoggedTask]
    warnings: Sequence[str]

    @property
    def model(self) -> str:
        arguments = self.summary.config.get("model_args") or self.summary.config.get("model")
        return self.summary.model_name or str(arguments or self.path.parent.name)


def read_logs(root: Path) -> list[Log]:
    """Read a results file, or all those in a folder."""
    if not root.exists():
        raise InputError(f"{root} does not exist: check the path.")
    paths = sorted(root.rglob("*.json")) if root.is_dir() else [root]
    named = [path for path in paths if path.name.startswith("results")]
    logs = [_read_log(path) for path in named or paths]
    if not logs:
        raise InputError(f"{root} has no results file of lm-eval: pass its --output_path.")
    if len(models := dict.fromkeys(log.model for log in logs)) > 1:
        raise InputError(
            f"{root} holds several models ({listing(models)}): import each one's folder."
        )
    return logs


def _read_log(path: Path) -> Log:
    summary = _parse(Summary, read_raw_text(path), path, "a results file")
    tasks, warnings = [], []
    for name, config in summary.configs.items():
        if config.output_type not in ("multiple_choice", "generate_until"):
            warnings.append(f"{name} was left out, since Pagella has no {config.output_type} task.")
        elif file := _samples_file(path, name):
            by_filter: dict[str, list[Sample]] = {}
            for sample in sorted(_samples(file), key=lambda sample: sample.doc_id):
                by_filter.setdefault(sample.filter, []).append(sample)
            counts = summary.sizes.get(name, {})
            lengths = {len(samples) for samples in by_filter.values()}
            if len(lengths) != 1 or lengths != {counts.get("effective", max(lengths))}:
                raise InputError(
                    f"{file} lacks some of the samples that {path.name} counts: copy it again."
                )
            scores = summary.results.get(name, {})
            size = counts.get("original", max(lengths))
            tasks.append(LoggedTask(name, file, config, by_filter, scores, size))
        else:
            warnings.append(f"{name} was left out, since its samples are not beside {path.name}.")
    if not tasks:
        raise InputError(f"{path} has no samples to import: run lm-eval with --log_samples.")
    return Log(path, summary, tasks, warnings)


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
        raise InputError(f"{where} is not valid JSON: copy the file again.") from None


_adapter = cache(TypeAdapter)
