"""A dry run: what a job would do, with nothing loaded and nothing written."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from pagella.api.jobs import Job
from pagella.api.results import Folder
from pagella.core.requests import Backend, FillRequest, GenerateRequest, Request, ScoreRequest
from pagella.core.stages import Records
from pagella.core.workload import estimate_tokens
from pagella.models.first_token import refuse_first_token
from pagella.models.local.model import LocalModel
from pagella.models.served import Endpoint
from pagella.models.served.llama import GgufModel
from pagella.store.records import choices_of
from pagella.store.runs import RUNS
from pagella.task.plan import Plan
from pagella.task.run import unanswered


def dry_run(job: Job, out: Folder | None, parent: Path = RUNS) -> dict[str, Any]:
    """Return the object that `--dry-run --json` prints."""
    model, folder = job.backends["model"], job.run_folder(out, parent)
    warnings = [f"{plan.task.name}: {text}" for plan in job.plans for text in plan.dataset.warnings]
    try:
        model.recognise(folder, keep=False)
        tasks = [_describe_work(plan, model, folder, warnings) for plan in job.plans]
    finally:
        job.close()
    to_download = model.missing_bytes() if isinstance(model, LocalModel | GgufModel) else None
    return {
        "model": model.identity["name"],
        "dtype": model.identity.get("dtype"),
        "download_bytes": to_download,
        "run": str(folder),
        "tasks": tasks,
        "warnings": [*job.warnings, *dict.fromkeys(warnings)],
    }


def _describe_work(plan: Plan, model: Backend, folder: Path, warnings: list[str]) -> dict[str, Any]:
    """Describe the first stage of a plan. The later ones depend on its replies."""
    by_name = plan.stages[0].requests(cast(Records, None))  # it reads no earlier records
    requests = list(by_name.values())
    if waiting := unanswered(plan, plan.stages[0], by_name, model, folder):
        warnings += _check_requests(model, requests)
    first, prompt = requests[0], _plain_text(requests[0])
    if isinstance(model, LocalModel) and isinstance(first, ScoreRequest | GenerateRequest):
        prompt = model.render(first)
    return {
        "task": plan.task.name,
        "data": plan.dataset.source.name,
        "columns": dict(plan.dataset.columns),
        "unused": list(plan.dataset.unused),
        "items": len(plan.dataset.items),
        "stages": [stage.name for stage in plan.stages],
        "requests": len(requests),
        "waiting": waiting,
        "characters": sum(len(_plain_text(request)) for request in requests),
        "estimated_tokens": _estimate_tokens(model, requests, waiting),
        "prompt": prompt,
        "choices": list(choices_of(first)),
    }


def _check_requests(model: Backend, requests: Sequence[Request]) -> list[str]:
    """Refuse what the run would refuse at its start. Returns warnings."""
    if not isinstance(model, Endpoint):
        refuse_first_token(requests)
        return []
    from pagella.models.served.server import ServerUnavailable

    try:
        model.probe(requests)
    except ServerUnavailable:
        return [f"{model.address.url} does not answer, so what it can do was not checked."]
    return []


def _estimate_tokens(model: Backend, requests: Sequence[Request], waiting: int) -> dict[str, int]:
    """Estimate the tokens of the waiting requests, taking them to be as long as the others."""
    calls = model.readings if isinstance(model, Endpoint) else lambda _: 0
    read, written = zip(*(estimate_tokens(r, calls(r)) for r in requests), strict=True)
    share = waiting / len(requests)
    return {"prompt": round(share * sum(read)), "written_at_most": round(share * sum(written))}


def _plain_text(request: Request) -> str:
    if isinstance(request, ScoreRequest | GenerateRequest):
        return request.prompt.plain()
    if isinstance(request, FillRequest):
        pieces = [*request.pieces[: request.mask], "[MASK]", *request.pieces[request.mask :]]
        return " ".join(piece.strip() for piece in pieces if piece.strip())
    return request.text
