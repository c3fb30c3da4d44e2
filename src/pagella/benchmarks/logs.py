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
    def _as_pairs(cls, given: Any) -> Any:
        """They are pairs up to 0.4.2, and objects since."""
        if not isinstance(given, dict):
            return given
        return [_in_order(each) if isinstance(each, dict) else each for each in _in_order(given)]

    def marks(self) -> dict[str, float]:
        """Its metrics from 0 to 1. The others are inputs to a metric of the whole set."""
        own = (self.model_extra or {}).items()
        return {
            name: float(mark)
            for name, mark in own
            if isinstance(mark, int | float) and 0 <= mark <= 1
        }


def _in_order(numbered: Mapping[str, Any]) -> list[Any]:
    """By the keys' numbers, since a tool that sorts keys puts arg_10 before arg_2."""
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
class Logged:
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
    tasks: Sequence[Logged]
    warnings: Sequence[str]

    @property
    def model(self) -> str:
        arguments = self.summary.config.get("model_args") or self.summary.config.get("model")
        return self.summary.model_name or str(arguments or self.path.parent.name)


def read_logs(place: Path) -> list[Log]:
    """A results file, or all those in a folder."""
    if not place.exists():
        raise InputError(f"{place} does not exist: check the path.")
    paths = sorted(place.rglob("*.json")) if place.is_dir() else [place]
    named = [path for path in paths if path.name.startswith("results")]
    logs = [_read_log(path) for path in named or paths]
    if not logs:
        raise InputError(f"{place} has no results file of lm-eval: pass its --output_path.")
    if len(models := dict.fromkeys(log.model for log in logs)) > 1:
        raise InputError(
            f"{place} holds several models ({listing(models)}): import each one's folder."
        )
    return logs


def logprobs_of(sample: Sample) -> list[float]:
    return TypeAdapter(list[FiniteFloat]).validate_python(
        [each[0] for each in sample.filtered_resps]
    )


def _read_log(path: Path) -> Log:
    summary = _parsed(Summary, read_raw_text(path), path, "a results file")
    tasks, warnings = [], []
    for name, config in summary.configs.items():
        if config.output_type not in ("multiple_choice", "generate_until"):
            warnings.append(f"{name} was left out, since Pagella has no {config.output_type} task.")
        elif file := _samples_file(path, name):
            by_filter: dict[str, list[Sample]] = {}
            for sample in sorted(_samples(file), key=lambda each: each.doc_id):
                by_filter.setdefault(sample.filter, []).append(sample)
            counts = summary.sizes.get(name, {})
            found = {len(own) for own in by_filter.values()}
            if len(found) != 1 or found != {counts.get("effective", max(found))}:
                raise InputError(
                    f"{file} lacks some of the samples that {path.name} counts: copy it again."
                )
            scores = summary.results.get(name, {})
            tasks.append(
                Logged(name, file, config, by_filter, scores, counts.get("original", max(found)))
            )
        else:
            warnings.append(f"{name} was left out, since its samples are not beside {path.name}.")
    if not tasks:
        raise InputError(f"{path} has no samples to import: run lm-eval with --log_samples.")
    return Log(path, summary, tasks, warnings)


def _samples_file(results: Path, task: str) -> Path | None:
    """All of one run's files end in the same time. Up to 0.4.2 they had none."""
    time = results.stem.rpartition("_")[2]
    pattern = (
        f"*_{escape(task)}.jsonl"
        if time == "results"
        else f"samples_{escape(task)}_{escape(time)}.jsonl"
    )
    fitting = [path for path in results.parent.iterdir() if path.match(pattern)]
    return min(fitting, key=lambda path: len(path.name), default=None)


def _samples(path: Path) -> Iterator[Sample]:
    text = read_raw_text(path)
    if text.lstrip().startswith("["):
        yield from _parsed(list[Sample], text, path, "a list of samples")
        return
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield _parsed(Sample, line, f"Line {number} of {path}", "a sample")


def _parsed(kind: Any, text: str, where: object, what: str) -> Any:
    try:
        return _adapter(kind).validate_python(json.loads(text))
    except RecursionError:
        raise limits.exceeded(str(where), limits.NESTING, "levels of nesting") from None
    except ValidationError as error:
        problem = ".".join(map(str, error.errors()[0]["loc"])) or "its top"
        raise InputError(f"{where} is not {what} of lm-eval: look at {problem}.") from None
    except ValueError:
        raise InputError(f"{where} is not valid JSON: copy the file again.") from None


_adapter = cache(TypeAdapter)
