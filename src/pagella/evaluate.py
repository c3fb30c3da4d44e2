"""The one loop: ask each stage's unanswered requests, and store the outputs as they arrive."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pagella.core.errors import InputError
from pagella.core.plan import Plan, Stage
from pagella.core.progress import progress
from pagella.core.requests import (
    Answerer,
    GenerateRequest,
    Identity,
    Output,
    Request,
    ScoreRequest,
)
from pagella.core.workload import tokens_of
from pagella.store import format1
from pagella.store.evaluation import Evaluation
from pagella.store.manifest import StageManifest
from pagella.store.records import Index, find_records, keys_of, read_records, record_of
from pagella.store.runs import Run

_NEEDS = {
    "score": "score continuations, which a masked model cannot",
    "fill": "fill masks, which takes a masked model",
    "generate": "write, which a masked model cannot",
    "parse": "parse",
}


def check_verbs(plan: Plan, answerers: Mapping[str, Answerer]) -> None:
    for stage in plan.stages:
        answerer = answerers[stage.answerer]
        if stage.verb not in answerer.verbs:
            raise InputError(
                f"{answerer.identity['name']} is the wrong kind of model for {plan.task.name}: "
                f"it would have to {_NEEDS[stage.verb]}."
            )


def evaluate(plan: Plan, answerers: Mapping[str, Answerer], run: Run) -> Evaluation:
    check_verbs(plan, answerers)
    identities: dict[str, Identity] = {
        stage.answerer: answerers[stage.answerer].identity for stage in plan.stages
    }
    evaluation = run.begin(plan, identities)
    for stage in plan.stages:
        _complete(evaluation, plan, stage, answerers)
    manifest = evaluation.manifest
    if not manifest.finished:
        outputs = evaluation.outputs(plan.stages[0].name, dict[str, Any]).values()
        manifest.paths = sorted({output["path"] for output in outputs if output.get("path")})
        manifest.finished = True
        evaluation.save()
    return evaluation


def unanswered(
    plan: Plan, stage: Stage, requests: Mapping[str, Request], answerer: Answerer, run: Path
) -> int:
    """How many of the requests a run would ask. Nothing is written."""
    keys, folder = keys_of(requests, answerer), run / "records"
    old = _from_format_1(plan, stage, requests, answerer, folder)
    held = {*find_records(folder, keys.values()), *(keys[name] for name in old)}
    return len(set(keys.values()) - held)


def _complete(
    evaluation: Evaluation, plan: Plan, stage: Stage, answerers: Mapping[str, Answerer]
) -> None:
    manifest, requests = evaluation.manifest, stage.requests(evaluation)
    keys = keys_of(requests, answerers[stage.answerer])
    is_known = manifest.stages.get(stage.name) == StageManifest(records=len(keys))
    manifest.stages[stage.name] = StageManifest(records=len(keys))
    journal, stored_index = evaluation.journal(stage.name), evaluation.index(stage.name)
    # Two evaluations that ran at once may both hold a key, and each keeps to its own record.
    found = find_records(journal.path.parent, keys.values(), [journal.path.name, *stored_index])
    index: Index = {}
    waiting: dict[str, str] = {}  # a name for each key, since equal requests are asked once
    for name, key in keys.items():
        index.setdefault(found.get(key, journal.path.name), {})[name] = key
        if key not in found:
            waiting.setdefault(key, name)
    if is_known and index == stored_index and not waiting:
        return

    answerer = answerers[stage.answerer]
    old = _from_format_1(plan, stage, requests, answerer, journal.path.parent) if waiting else {}
    if any(name not in old for name in waiting.values()):
        # Those who answer later go first: a parser that cannot load must not cost a model.
        for later in reversed(plan.stages[plan.stages.index(stage) :]):
            answerers[later.answerer].prepare()
    if stage.answerer == "model" and _may_chat(requests.values()):
        manifest.chat_template = answerer.abilities.template
    with journal.appending() as append:
        manifest.finished = False
        evaluation.save()
        evaluation.save_index(stage.name, index)
        for record in list(read_records(journal.path, waiting, Output)):
            waiting.pop(record.key, None)  # another process got here first
        asked = {name: requests[name] for name in waiting.values() if name not in old}
        for key, name in waiting.items():
            if name in old:
                append(record_of(key, requests[name], old[name]))
        if not asked:
            return
        label = plan.task.name if len(plan.stages) == 1 else f"{plan.task.name}: {stage.name}"
        tokens = tokens_of(asked)
        with progress(label, len(keys), len(keys) - len(asked), sum(tokens.values())) as advance:
            for name, output in answerer.answer(asked):
                append(record_of(keys[name], asked[name], output))
                advance(tokens[name])


def _may_chat(requests: Iterable[Request]) -> bool:
    asked = (each for each in requests if isinstance(each, ScoreRequest | GenerateRequest))
    return any(request.prompt.chat is not False for request in asked)


def _from_format_1(
    plan: Plan, stage: Stage, requests: Mapping[str, Request], answerer: Answerer, folder: Path
) -> dict[str, Any]:
    identity, items = answerer.identity, plan.dataset.items
    return dict(format1.stored_outputs(folder, stage.name, requests, identity, items))
