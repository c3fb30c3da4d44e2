"""A dry run: what a plan would do, with nothing loaded and nothing written."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pagella.api.planning import Plan
from pagella.api.results import Folder
from pagella.core.journal import Journal
from pagella.core.requests import FillRequest, GenerateRequest, Request, ScoreRequest
from pagella.core.runs import run_folder
from pagella.core.task import Task
from pagella.evaluate import stage_manifest, unanswered
from pagella.models.local import LocalModel


class _NothingYet:
    def records(self, stage: str, kind: type) -> dict[str, Any]:
        raise LookupError(stage)


def rehearse(plan: Plan, out: Folder | None) -> dict[str, Any]:
    model = plan.answerers["model"]
    folder = run_folder(model.identity, None if out is None else Path(out))
    warnings = [f"{task.name}: {text}" for task in plan.tasks for text in task.dataset.warnings]
    return {
        "model": model.identity["name"],
        "dtype": model.identity.get("dtype"),
        "download_bytes": model.missing_bytes() if isinstance(model, LocalModel) else None,
        "run": str(folder),
        "tasks": [_rehearse(plan, task, folder) for task in plan.tasks],
        "warnings": [*plan.warnings, *warnings],
    }


def _rehearse(plan: Plan, task: Task, folder: Path) -> dict[str, Any]:
    """Later stages depend on replies, so only the first one's work is known."""
    stage = task.stages[0]
    model, requests = plan.answerers[stage.answerer], stage.requests(_NothingYet())
    journal = Journal(folder / "records" / stage_manifest(stage, requests, model.identity).file)
    first = next(iter(requests.values()))
    return {
        "task": task.name,
        "data": task.dataset.source.name,
        "items": len(task.dataset.items),
        "stages": [stage.name for stage in task.stages],
        "requests": len(requests),
        "waiting": len(unanswered(requests, journal)),
        "characters": sum(len(_plain(request)) for request in requests.values()),
        "prompt": model.render(first)
        if isinstance(model, LocalModel) and isinstance(first, ScoreRequest | GenerateRequest)
        else _plain(first),
        "choices": list(_choices(first)),
    }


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
