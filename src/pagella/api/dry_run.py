"""A dry run: what a job would do, with nothing loaded and nothing written."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pagella.api.jobs import Job
from pagella.api.results import Folder
from pagella.core.requests import Backend, FillRequest, GenerateRequest, Request, ScoreRequest
from pagella.core.workload import estimate_tokens
from pagella.models.first_token import refuse_first_token
from pagella.models.local.model import LocalModel
from pagella.models.served import Endpoint
from pagella.models.served.llama import GgufModel
from pagella.store.runs import RUNS
from pagella.task.plan import Plan
from pagella.task.run import unanswered


class _NothingYet:
    def outputs(self, stage: str, kind: type) -> dict[str, Any]:
        raise LookupError(stage)


def dry_run(job: Job, out: Folder | None, among: Path = RUNS) -> dict[str, Any]:
    model = job.backends["model"]
    folder = job.run_folder(out, among)
    warnings = [f"{plan.task.name}: {text}" for plan in job.plans for text in plan.dataset.warnings]
    try:
        model.recognise(folder, keep=False)
        tasks = [_work(job, plan, folder, warnings) for plan in job.plans]
    finally:
        for backend in job.backends.values():
            backend.close()
    return {
        "model": model.identity["name"],
        "dtype": model.identity.get("dtype"),
        "download_bytes": model.missing_bytes()
        if isinstance(model, LocalModel | GgufModel)
        else None,
        "run": str(folder),
        "tasks": tasks,
        "warnings": [*job.warnings, *dict.fromkeys(warnings)],
    }


def _work(job: Job, plan: Plan, folder: Path, warnings: list[str]) -> dict[str, Any]:
    """Later stages depend on replies, so only the first one's work is known."""
    stage = plan.stages[0]
    model, requests = job.backends[stage.role], stage.requests(_NothingYet())
    first = next(iter(requests.values()))
    waiting = unanswered(plan, stage, requests, model, folder)
    if waiting:
        warnings += _try(model, list(requests.values()))
    return {
        "task": plan.task.name,
        "data": plan.dataset.source.name,
        "columns": dict(plan.dataset.columns),
        "unused": list(plan.dataset.unused),
        "items": len(plan.dataset.items),
        "stages": [stage.name for stage in plan.stages],
        "requests": len(requests),
        "waiting": waiting,
        "characters": sum(len(_plain(request)) for request in requests.values()),
        "estimated_tokens": _tokens(model, list(requests.values()), waiting),
        "prompt": model.render(first)
        if isinstance(model, LocalModel) and isinstance(first, ScoreRequest | GenerateRequest)
        else _plain(first),
        "choices": list(_choices(first)),
    }


def _try(model: Backend, requests: Sequence[Request]) -> list[str]:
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


def _tokens(model: Backend, requests: Sequence[Request], waiting: int) -> dict[str, int]:
    """Of the requests that are still to do, which are taken to be as long as the others."""
    calls = model.readings if isinstance(model, Endpoint) else lambda _: 0
    read, written = zip(*(estimate_tokens(r, calls(r)) for r in requests), strict=True)
    share = waiting / len(requests)
    return {"prompt": round(share * sum(read)), "written_at_most": round(share * sum(written))}


def _plain(request: Request) -> str:
    if isinstance(request, ScoreRequest | GenerateRequest):
        return request.prompt.plain()
    if isinstance(request, FillRequest):
        pieces = [*request.pieces[: request.mask], "[MASK]", *request.pieces[request.mask :]]
        return " ".join(piece.strip() for piece in pieces if piece.strip())
    return request.text


def _choices(request: Request) -> Iterator[str]:
    if isinstance(request, ScoreRequest):
        yield from request.continuations
    elif isinstance(request, FillRequest):
        yield from request.words
