"""A dry run: what a job would do, with nothing loaded and nothing written."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from pagella.api.jobs import Job
from pagella.api.results import Folder
from pagella.core.requests import (
    Backend,
    FillRequest,
    Generated,
    GenerateRequest,
    Request,
    ScoreRequest,
)
from pagella.core.stages import Records
from pagella.core.workload import estimate_tokens
from pagella.models.first_token import refuse_first_token
from pagella.models.local.model import LocalModel
from pagella.models.served import Endpoint
from pagella.models.served.llama import GgufModel
from pagella.models.served.llama.engine import check_corpus_size
from pagella.store.records import choices_of
from pagella.store.runs import RUNS
from pagella.task.plan import Plan
from pagella.task.run import stored_replies, unanswered

_PLACEHOLDER = "(the model's reply)"
_Work = tuple[Sequence[Request], int]  # a stage's requests, and how many are unanswered


def dry_run(job: Job, out: Folder | None, parent: Path = RUNS) -> dict[str, Any]:
    """Return the object that `--dry-run --json` prints."""
    model, folder = job.backends["model"], job.run_folder(out, parent)
    warnings = [f"{plan.task.name}: {text}" for plan in job.plans for text in plan.dataset.warnings]
    try:
        for backend in job.all_backends:
            backend.recognise(folder, keep=False)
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
        **_describe_later_work(plan, model, folder),
    }


class _Rehearsal(dict[str, dict[str, Any]]):
    """Each stage's replies: those that the run has, and a placeholder for the others."""

    def outputs(self, stage: str, kind: type[Any]) -> dict[str, Any]:
        return dict(self[stage])


def _describe_later_work(plan: Plan, model: Backend, folder: Path) -> dict[str, Any]:
    """Describe the later turns of conversations, and the judge's work."""
    if plan.task.kind == "constraints" or not (plan.backends or plan.task.has_turns):
        return {}
    backends, replies = {"model": model, **plan.backends}, _Rehearsal()
    by_role: dict[str, list[_Work]] = {}
    for stage in plan.stages:
        replies[stage.name] = {}
        if stage.role not in backends or stage.name.endswith("again"):
            continue
        backend, requests = backends[stage.role], stage.requests(replies)
        if stage.role == "against":
            replies[stage.name] = dict(backend.answer(requests))
        elif stage.role == "model":
            stored = stored_replies(backend, folder / "records", requests)
            replies[stage.name] = dict.fromkeys(requests, Generated("", _PLACEHOLDER)) | stored
        if requests and stage.role != "against" and stage is not plan.stages[0]:
            waiting = unanswered(plan, stage, requests, backend, folder)
            by_role.setdefault(stage.role, []).append(([*requests.values()], waiting))
    names = {"model": "later_turns", "judge": "judge"}
    return {names[role]: _sum_up(plan, backends[role], work) for role, work in by_role.items()}


def _sum_up(plan: Plan, backend: Backend, stages: Sequence[_Work]) -> dict[str, Any]:
    """Add up a backend's stages. A reply that is not written yet is taken to be at its longest."""
    requests = [request for requests, _ in stages for request in requests]
    waiting = sum(count for _, count in stages)
    tokens = _estimate_tokens(backend, requests, waiting)
    unwritten = sum(_plain_text(request).count(_PLACEHOLDER) for request in requests)
    tokens["prompt"] += unwritten * (plan.options.max_tokens or 0)
    return {
        "model": backend.identity["name"],
        "requests": len(requests),
        "waiting": waiting,
        "estimated_tokens": tokens,
        "prompt": _plain_text(requests[0]),
    }


def _check_requests(model: Backend, requests: Sequence[Request]) -> list[str]:
    """Refuse what the run would refuse at its start. Returns warnings."""
    if isinstance(model, GgufModel):
        check_corpus_size(requests)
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
