"""Write Every Eval Ever 0.3.0: each evaluation's scores as JSON, and its items as JSON Lines."""

import json
import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from hashlib import sha256
from math import inf
from pathlib import PurePath
from typing import Any
from uuid import UUID

from pagella.core.digests import digest
from pagella.report.exports.files import File, file_safe
from pagella.report.table import ScoreTable
from pagella.results.result import Result
from pagella.stats.scores import Score

SCHEMA_VERSION = "0.3.0"
_UNKNOWN = "unknown"
_INFINITIES = {inf: "Infinity", -inf: "-Infinity"}  # JSON has no such numbers
Json = dict[str, Any]


def eee_files(scores: ScoreTable, restricted: bool = False) -> list[File]:
    """Make the files, at the schema's paths. Gated items are left out, unless `restricted`."""
    files = []
    for result in scores.results:
        created, model_id = result.evaluation.manifest.created, _model_info(result)["id"]
        # Not random, so that exporting again replaces these files and adds no second copy.
        uuid = UUID(digest(result.evaluation.name, created)[:32], version=4)
        stem = f"data/{file_safe(result.task)}/{model_id}/{uuid}"
        timestamp = str(datetime.fromisoformat(created).timestamp())
        evaluation_id = f"{result.evaluation.name}/{model_id}/{timestamp}"
        header = {"schema_version": SCHEMA_VERSION, "evaluation_id": evaluation_id}
        lines = (json.dumps({**header, "model_id": model_id, **s}) + "\n" for s in _samples(result))
        samples = File(f"{stem}_samples.jsonl", "".join(lines).encode())
        aggregate = header | _aggregate(result, timestamp, samples)
        if is_withheld := result.is_restricted and not restricted:
            del aggregate["detailed_evaluation_results"]
        text = json.dumps(aggregate, indent=2, allow_nan=False) + "\n"
        files += [File(f"{stem}.json", text.encode()), *([] if is_withheld else [samples])]
    return files


def _aggregate(result: Result, timestamp: str, samples: File) -> Json:
    manifest = result.evaluation.manifest
    scores = [score for score in result.scores if score.estimate.value is not None]
    return {
        "evaluation_timestamp": manifest.created,
        "retrieved_timestamp": timestamp,
        "source_metadata": {
            "source_name": "Pagella",
            "source_type": "evaluation_run",
            "source_organization_name": _UNKNOWN,  # a run does not know who made it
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
            "checksum": sha256(samples.content).hexdigest(),
            "total_rows": len(result.items),
        },
    }


def _model_info(result: Result) -> Json:
    identity = result.evaluation.manifest.backends["model"]
    name = model_id = str(identity["name"])
    # A folder's name or a file's says nothing of who developed the model.
    if "origin" in identity or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        model_id = f"{_UNKNOWN}/{file_safe(str(identity.get('label', name)))}"
    details = {key: identity.get(key) for key in ("revision", "dtype", "quantize", "max_length")}
    details["deployment_type"] = "self_deployed" if details["dtype"] else _UNKNOWN
    names = {"name": name, "id": model_id, "developer": model_id.partition("/")[0]}
    return names | {"additional_details": _strings(details | {"model_availability": _UNKNOWN})}


def _evaluation_result(result: Result, score: Score) -> Json:
    manifest, metric, estimate = result.evaluation.manifest, score.metric, score.estimate
    data = {"files": manifest.data.checksums, "digest": manifest.data.digest}
    uncertainty: Json = {"num_samples": estimate.n}
    if estimate.stderr is not None:
        uncertainty["standard_error"] = {"value": estimate.stderr}
    if estimate.low is not None:
        ends = {"lower": estimate.low, "upper": estimate.high}
        uncertainty["confidence_interval"] = ends | {"confidence_level": 0.95}
    return {
        "evaluation_result_id": f"{_evaluation_name(result, score)}/{score.name}",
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
            "lower_is_better": metric.lower_is_better,
            "score_type": "continuous",
            "min_score": _INFINITIES.get(metric.low, metric.low),
            "max_score": _INFINITIES.get(metric.high, metric.high),
        },
        "score_details": {
            "score": estimate.value,
            "details": _strings({**score.slice, "signature": result.signature}),
            "uncertainty": uncertainty,
        },
        "generation_config": {"additional_details": _strings(manifest.settings)},
    }


def _evaluation_name(result: Result, score: Score) -> str:
    """Name a slice apart, so that no reader takes its score for the task's."""
    return "/".join([result.task, *(f"{name}={value}" for name, value in score.slice.items())])


def _samples(result: Result) -> Iterator[Json]:
    """Yield each item, under its label's first score where there is one, or else the headline."""
    by_label = {s.slice["label"]: s for s in reversed(result.scores) if list(s.slice) == ["label"]}
    for item in result.items:
        score = by_label.get(item.slice.get("label", ""), result.headline)
        gold, is_written = item.gold or "", item.response is not None
        attribution = {
            "turn_idx": 0,
            "source": "output.raw",
            "extracted_value": item.prediction,
            "extraction_method": "custom" if is_written or item.logprobs else "exact_match",
            "is_terminal": True,
        }
        # Such a metric says how good a reply is, and not whether it is right.
        mark = item.marks.get(score.name) if not score.metric.is_binary else None
        mark = mark if isinstance(mark, float) else float(bool(item.correct))
        choices = list(item.logprobs) if item.logprobs else None
        details = {"key": item.key, "logprobs": item.logprobs, "flags": item.flags or None}
        yield {
            "evaluation_name": _evaluation_name(result, score),
            "evaluation_result_id": f"{_evaluation_name(result, score)}/{score.name}",
            "sample_id": str(item.row),
            "sample_hash": sha256((item.prompt + gold).encode()).hexdigest(),
            "interaction_type": "single_turn",
            "input": {"raw": item.prompt, "reference": [gold], "choices": choices},
            "output": {"raw": [item.response if is_written else item.prediction]},
            "answer_attribution": [] if item.prediction is None else [attribution],
            "evaluation": {"score": mark, "is_correct": bool(item.correct)},
            "metadata": _strings({**item.slice, **item.extra_fields(), **details}),
        }


def _strings(values: Mapping[str, object]) -> dict[str, str]:
    """Write values as JSON where they are not text, which is all that the free fields hold."""
    return {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in values.items()
        if value is not None
    }
