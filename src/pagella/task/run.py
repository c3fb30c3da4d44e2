"""The one loop: ask each stage's unanswered requests, and store the outputs as they arrive."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, cast

from pagella.core.errors import InputError, PagellaError
from pagella.core.progress import progress
from pagella.core.requests import (
    Backend,
    Generated,
    GenerateRequest,
    Identity,
    Output,
    Request,
    ScoreRequest,
)
from pagella.core.stages import Stage
from pagella.core.thinking import PILOT_SIZE, Requests, with_room_to_think
from pagella.core.workload import tokens_of
from pagella.store.evaluation import Evaluation
from pagella.store.manifest import StageManifest
from pagella.store.records import Index, find_records, keys_of, read_records, record_of
from pagella.store.runs import Run
from pagella.task.plan import Plan

_NEEDS = {
    "score": "score continuations, which a masked model cannot",
    "roll": "score whole documents, which takes a causal model",
    "fill": "fill masks, which takes a masked model",
    "generate": "write, which a masked model cannot",
    "parse": "parse",
}


def check_verbs(plan: Plan, backends: Mapping[str, Backend]) -> None:
    for stage in plan.stages:
        backend = {**backends, **plan.backends}[stage.role]
        if stage.verb not in backend.verbs:
            raise InputError(
                f"{backend.identity['name']} is the wrong kind of model for {plan.task.name}: "
                f"it would have to {_NEEDS[stage.verb]}."
            )


def evaluate(plan: Plan, backends: Mapping[str, Backend], run: Run) -> Evaluation:
    """Ask all that the plan needs and the run lacks, and return the finished evaluation."""
    check_verbs(plan, backends)
    backends = {**backends, **plan.backends}
    identities: dict[str, Identity] = {
        stage.role: backends[stage.role].identity for stage in plan.stages
    }
    evaluation = run.begin(plan.task, plan.options, plan.dataset, identities)
    for stage in plan.stages:
        requests = stage.requests(evaluation)
        while _ask_unanswered(evaluation, plan, stage, requests, backends):
            pass  # new replies may show that some need more room to think
    if plan.mark:
        evaluation.save_marks(plan.mark(evaluation))
    manifest = evaluation.manifest
    if not manifest.finished:
        outputs = evaluation.outputs(plan.stages[0].name, dict[str, Any]).values()
        manifest.paths = sorted({output["path"] for output in outputs if output.get("path")})
        manifest.finished = True
        evaluation.save()
    return evaluation


def unanswered(
    plan: Plan, stage: Stage, requests: Mapping[str, Request], backend: Backend, run: Path
) -> int:
    """Count the requests that a run would ask. Nothing is written."""
    folder = run / "records"
    requests = _with_room_to_think(plan, stage, requests, backend, folder)
    keys = keys_of(requests, backend)
    return len({*keys.values()} - find_records(folder, keys.values()).keys())


def stored_replies(
    backend: Backend, folder: Path, requests: Mapping[str, Request]
) -> dict[str, Generated]:
    """Read the replies that a folder of records has to any of these requests."""
    keys = keys_of(requests, backend)
    files = find_records(folder, keys.values())
    records = (r for f in {*files.values()} for r in read_records(folder / f, files, Generated))
    outputs = {record.key: record.output for record in records}
    return {name: outputs[key] for name, key in keys.items() if key in outputs}


def _with_room_to_think(
    plan: Plan, stage: Stage, requests: Mapping[str, Request], backend: Backend, folder: Path
) -> Mapping[str, Request]:
    if not plan.may_ask_again(stage):
        return requests
    stored = partial(stored_replies, backend, folder)
    return with_room_to_think(cast(Requests, requests), stored, backend.capabilities)


def _ask_unanswered(
    evaluation: Evaluation,
    plan: Plan,
    stage: Stage,
    requests: Mapping[str, Request],
    backends: Mapping[str, Backend],
) -> bool:
    """Ask what is unanswered. Returns whether the new outputs may call for more."""
    manifest, backend = evaluation.manifest, backends[stage.role]
    requests = _with_room_to_think(plan, stage, requests, backend, evaluation.records_folder)
    keys = keys_of(requests, backend)
    is_in_manifest = manifest.stages.get(stage.name) == StageManifest(records=len(keys))
    manifest.stages[stage.name] = StageManifest(records=len(keys))
    journal, stored_index = evaluation.journal(stage.name), evaluation.index(stage.name)
    # Two evaluations that ran at once may both hold a key, and each keeps to its own record.
    files = find_records(journal.path.parent, keys.values(), [journal.path.name, *stored_index])
    index: Index = {}
    waiting: dict[str, str] = {}  # a name for each key, since equal requests are asked once
    for name, key in keys.items():
        index.setdefault(files.get(key, journal.path.name), {})[name] = key
        if key not in files:
            waiting.setdefault(key, name)
    if is_in_manifest and index == stored_index and not waiting:
        return False

    may_grow = plan.may_ask_again(stage)
    if waiting:
        # Load later stages' models first, to fail early.
        for later in reversed(plan.stages[plan.stages.index(stage) :]):
            with _naming_the_judge(later):
                backends[later.role].prepare()
    if stage.role == "model" and _may_chat(requests.values()):
        manifest.chat_template = backend.capabilities.template
    if stage is plan.stages[0]:
        written = (request for request in requests.values() if isinstance(request, GenerateRequest))
        manifest.room_to_think = max((request.decoding.room for request in written), default=0)
    with journal.appending() as append:
        manifest.finished = False
        evaluation.save()
        evaluation.save_index(stage.name, index)
        for record in list(read_records(journal.path, waiting, Output)):
            waiting.pop(record.key, None)  # another process got here first
        batch = {name: requests[name] for name in waiting.values()}
        if not batch:
            return False
        done = len(keys) - len(batch)
        if may_grow and backend.capabilities.served and done < PILOT_SIZE < len(batch) // 2:
            batch = dict(islice(batch.items(), PILOT_SIZE))  # a wasted attempt is paid for
        label = plan.task.name if len(plan.stages) == 1 else f"{plan.task.name}: {stage.name}"
        tokens = tokens_of(batch)
        bar = progress(label, len(keys), done, sum(tokens.values()))
        with _naming_the_judge(stage), bar as advance:
            for name, output in backend.answer(batch):
                append(record_of(keys[name], batch[name], output))
                advance(tokens[name])
    return may_grow


@contextmanager
def _naming_the_judge(stage: Stage) -> Iterator[None]:
    """A backend's errors speak of a model's options, so say when it is the judge that failed."""
    try:
        yield
    except PagellaError as error:
        if stage.role == "judge":
            error.args = (f"The judge failed, and any replies are stored. {error}",)
        raise


def _may_chat(requests: Iterable[Request]) -> bool:
    prompted = (
        request for request in requests if isinstance(request, ScoreRequest | GenerateRequest)
    )
    return any(request.prompt.chat is not False for request in prompted)
