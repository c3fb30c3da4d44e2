"""What runs on a worker. It holds one model, and uses it from one thread at a time."""

import asyncio
import gc
import socket
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pagella.core.errors import InputError, PagellaError
from pagella.core.requests import Output, Request
from pagella.data.pictures import taken_in
from pagella.models.local.model import LocalModel
from pagella.models.settings import ModelSettings


@dataclass(frozen=True)
class Model:
    """How a worker finds the client's model, and knows that it has."""

    name: str
    settings: ModelSettings
    fingerprints: tuple[str, ...]


_turn = threading.Lock()
_held: dict[Model, LocalModel] = {}
_ended: set[str] = set()  # sessions whose late chunks must not load the model again


def fingerprints(model: LocalModel) -> tuple[str, ...]:
    tokenizer = model.vocabulary.fingerprint(weights=False)
    return model.checkpoint.fingerprint(), model.base.fingerprint(), tokenizer


def choose_dtype(model: Model) -> str:
    with _turn:
        return _find(model).dtype


def load(model: Model, session: str) -> None:
    with _turn:
        _loaded(model, session)


def answer(
    model: Model, session: str, chunk: Mapping[str, Request], pictures: Sequence[bytes] = ()
) -> list[tuple[str, Output]]:
    """The chunk's `pictures` come with it, since the client's cache may be on another machine."""
    for content in pictures:
        taken_in(content)
    outputs = []
    with _turn:
        for output in _loaded(model, session).answer(chunk):
            _check_wanted(session)
            outputs.append(output)
    return outputs


async def release(session: str) -> None:
    """Runs in the worker's event loop, which must not wait for the model's turn."""

    def drop() -> None:
        with _turn:
            _drop()

    _ended.add(session)
    await asyncio.to_thread(drop)


def _loaded(model: Model, session: str) -> LocalModel:
    import torch
    from distributed import get_worker

    _check_wanted(session)
    # Dask keeps each of its threads to one core, and here one of them works for all.
    torch.set_num_threads(max(torch.get_num_threads(), get_worker().state.nthreads))
    if model not in _held:
        _drop()
        found = _find(model)
        found.prepare()
        _held[model] = found
    return _held[model]


def _find(model: Model) -> LocalModel:
    host = socket.gethostname()
    try:
        found = LocalModel(model.name, model.settings)
    except PagellaError as error:
        raise type(error)(f"A worker on {host} cannot find the model. {error}") from error
    if fingerprints(found) != model.fingerprints:
        raise InputError(
            f"{model.name} has other files on {host} than on the client: copy the model there "
            "again, or wait until it has been saved."
        )
    return found


def _check_wanted(session: str) -> None:
    if session in _ended:
        raise PagellaError("The client has stopped this run.")


def _drop() -> None:
    if _held:
        import torch

        _held.clear()
        gc.collect()
        torch.cuda.empty_cache()
