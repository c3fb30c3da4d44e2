"""Every Eval Ever 0.3.0: for each evaluation, its scores as JSON and its items as JSON Lines."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from math import inf
from pathlib import PurePath
from typing import Any
from uuid import UUID

from pagella.core.digests import digest
from pagella.report.exports.files import File, file_safe
from pagella.report.table import ScoreTable
from pagella.results.items import ScoredItem
from pagella.results.result import Result
from pagella.stats.scores import Estimate, Score

SCHEMA_VERSION = "0.3.0"
_UNKNOWN = "unknown"
Json = dict[str, Any]


def eee_files(scores: ScoreTable, restricted: bool = False) -> list[File]:
    """Laid out as in the project's own store, whose paths the schema prescribes.

    Items that are gated or given on request are left out, unless `restricted`.
    """
    files = []
    for result in scores.results:
        # Not random, so that exporting again replaces these files and adds no second copy.
        name = digest(result.evaluation.name, result.evaluation.manifest.created)
        stem = f"data/{file_safe(result.task)}/{_model_id(result)}/{UUID(name[:32], version=4)}"
        lines = "".join(json.dumps(sample) + "\n" for sample in _samples(result))
        samples = File(f"{stem}_samples.jsonl", lines.encode())
        aggregate = _aggregate(result, samples)
        if is_withheld := result.is_restricted and not restricted:
            del aggregate["detailed_evaluation_results"]
        text = json.dumps(aggregate, indent=2, allow_nan=False) + "\n"
        files += [File(f"{stem}.json", text.encode()), *([] if is_withheld else [samples])]
    return files


def _aggregate(result: Result, samples: File) -> Json:
    manifest = result.evaluation.manifest
    scores = [score for score in result.scores if score.estimate.value is not None]
    return {
        "schema_version": SCHEMA_VERSION,
        "evaluation_id": _evaluation_id(result),
        "evaluation_timestamp": manifest.created,
        "retrieved_timestamp": _timestamp(result),
        # A run does not know who made it.
        "source_metadata": {
            "source_name": "Pagella",
            "source_type": "evaluation_run",
            "source_organization_name": _UNKNOWN,
            "evaluator_relationship": "other",
            "additional_details": _strings({"warnings": result.warnings or None}),
        },
        "eval_library": {
            "name": "pagella",
            "version": manifest.libraries.get("pagella", _UNKNOWN),
            "additional_details": manifest.libraries,
        },
        "model_info": _model_info(result),
        "evaluation_results": [_evaluation_result(result, score) for score in scores],
        "detailed_evaluation_results": {
            "format": "jsonl",
            "file_path": samples.name,
            "hash_algorithm": "sha256",
            "checksum": hashlib.sha256(samples.content).hexdigest(),
            "total_rows": len(result.items),
        },
    }


def _timestamp(result: Result) -> str:
    return str(datetime.fromisoformat(result.evaluation.manifest.created).timestamp())


def _evaluation_id(result: Result) -> str:
    return f"{result.evaluation.name}/{_model_id(result)}/{_timestamp(result)}"


def _model_id(result: Result) -> str:
    """A folder's name or a file's says nothing of who developed the model."""
    identity = result.evaluation.manifest.backends["model"]
    name = str(identity["name"])
    if "origin" not in identity and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        return name
    return f"{_UNKNOWN}/{file_safe(str(identity.get('label', name)))}"


def _model_info(result: Result) -> Json:
    identity = result.evaluation.manifest.backends["model"]
    details = {name: identity.get(name) for name in ("revision", "dtype", "quantize", "max_length")}
    deployment = "self_deployed" if details["dtype"] else _UNKNOWN
    details |= {"deployment_type": deployment, "model_availability": _UNKNOWN}
    return {
        "name": identity["name"],
        "id": _model_id(result),
        "developer": _model_id(result).partition("/")[0],
        "additional_details": _strings(details),
    }


def _evaluation_result(result: Result, score: Score) -> Json:
    manifest = result.evaluation.manifest
    data = {"files": manifest.data.checksums, "digest": manifest.data.digest}
    return {
        "evaluation_result_id": _result_id(result, score),
        "evaluation_name": _evaluation_name(result, score),
        "source_data": {
            "dataset_name": result.task,
            "source_type": "other",
            "additional_details": _strings(data | {"source": PurePath(manifest.data.source).name}),
        },
        "metric_config": {
            "evaluation_description": result.definition.title or result.task,
            "metric_id": score.name if score.name == "accuracy" else f"pagella.{score.name}",
            "metric_name": score.name,
            "lower_is_better": score.metric.lower_is_better,
            "score_type": "continuous",
            "min_score": _bound(score.metric.low),
            "max_score": _bound(score.metric.high),
        },
        "score_details": {
            "score": score.estimate.value,
            "details": _strings({**score.slice, "signature": result.signature}),
            "uncertainty": _uncertainty(score.estimate),
        },
        "generation_config": {"additional_details": _strings(manifest.settings)},
    }


def _evaluation_name(result: Result, score: Score) -> str:
    """A slice has a name of its own, so that no reader takes its score for the task's."""
    return "/".join([result.task, *(f"{name}={value}" for name, value in score.slice.items())])


def _result_id(result: Result, score: Score) -> str:
    return f"{_evaluation_name(result, score)}/{score.name}"


def _bound(value: float) -> float | str:
    """Spell an infinite end as the schema does, since JSON has no such number."""
    return {inf: "Infinity", -inf: "-Infinity"}.get(value, value)


def _uncertainty(estimate: Estimate) -> Json:
    uncertainty: Json = {"num_samples": estimate.n}
    if estimate.stderr is not None:
        uncertainty["standard_error"] = {"value": estimate.stderr}
    if estimate.low is not None:
        ends = {"lower": estimate.low, "upper": estimate.high}
        uncertainty["confidence_interval"] = ends | {"confidence_level": 0.95}
    return uncertainty


def _samples(result: Result) -> Iterator[Json]:
    """Each belongs to its label's first score where there is one, and else to the headline."""
    scores = reversed(result.scores)
    by_label = {each.slice["label"]: each for each in scores if list(each.slice) == ["label"]}
    context = {
        "schema_version": SCHEMA_VERSION,
        "evaluation_id": _evaluation_id(result),
        "model_id": _model_id(result),
    }
    for outcome in result.items:
        score = by_label.get(outcome.slice.get("label", ""), result.headline)
        yield {
            **context,
            "evaluation_name": _evaluation_name(result, score),
            "evaluation_result_id": _result_id(result, score),
            **_sample(outcome),
        }


def _sample(outcome: ScoredItem) -> Json:
    gold, written = outcome.gold or "", outcome.response is not None
    attribution = {
        "turn_idx": 0,
        "source": "output.raw",
        "extracted_value": outcome.prediction,
        "extraction_method": "custom" if written or outcome.logprobs else "exact_match",
        "is_terminal": True,
    }
    own = {"key": outcome.key, "logprobs": outcome.logprobs, "flags": outcome.flags or None}
    return {
        "sample_id": str(outcome.row),
        "sample_hash": hashlib.sha256((outcome.prompt + gold).encode()).hexdigest(),
        "interaction_type": "single_turn",
        "input": {
            "raw": outcome.prompt,
            "reference": [gold],
            "choices": list(outcome.logprobs) if outcome.logprobs else None,
        },
        "output": {"raw": [outcome.response if written else outcome.prediction]},
        "answer_attribution": [] if outcome.prediction is None else [attribution],
        "evaluation": {"score": float(bool(outcome.correct)), "is_correct": bool(outcome.correct)},
        "metadata": _strings({**outcome.slice, **outcome.extra_fields(), **own}),
    }


def _strings(values: Mapping[str, object]) -> dict[str, str]:
    """The schema's free fields hold only text, so other values go in as JSON."""
    return {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in values.items()
        if value is not None
    }
