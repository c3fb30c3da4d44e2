"""What runs on a worker. It holds one model, and uses it from one thread at a time."""

import asyncio
import gc
import socket
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pagella.core.errors import InputError, PagellaError
from pagella.core.requests import Output, Request
from pagella.data.pictures import store_picture
from pagella.models.local.model import LocalModel
from pagella.models.settings import ModelSettings


@dataclass(frozen=True)
class Model:
    """What a worker needs to find the client's model, and to verify its files."""

    name: str
    settings: ModelSettings
    fingerprints: tuple[str, ...]


_lock = threading.RLock()
_models: dict[Model, LocalModel] = {}
_ended_sessions: set[str] = set()  # sessions whose late chunks must not load the model again


def fingerprints(model: LocalModel) -> tuple[str, ...]:
    tokenizer = model.vocabulary.fingerprint(weights=False)
    return model.checkpoint.fingerprint(), model.base.fingerprint(), tokenizer


def choose_dtype(model: Model) -> str:
    with _lock:
        return _locate(model).dtype


def load(model: Model, session: str) -> bool:
    """Load the model, and say whether it is on a GPU."""
    with _lock:
        return _load_once(model, session).loaded.network.on_gpu


def answer(
    model: Model, session: str, chunk: Mapping[str, Request], pictures: Sequence[bytes] = ()
) -> list[tuple[str, Output]]:
    """Answer a chunk. Its `pictures` come along, since the client's cache may be out of reach."""
    for content in pictures:
        store_picture(content)
    outputs = []
    with _lock:
        for output in _load_once(model, session).answer(chunk):
            _check_session(session)
            outputs.append(output)
    return outputs


async def release(session: str) -> None:
    """Unload the model. This runs in the worker's event loop, which must not wait for the lock."""
    _ended_sessions.add(session)
    await asyncio.to_thread(_unload)


def _load_once(model: Model, session: str) -> LocalModel:
    import torch
    from distributed import get_worker

    _check_session(session)
    # Dask keeps each of its threads to one core, and here one of them works for all.
    torch.set_num_threads(max(torch.get_num_threads(), get_worker().state.nthreads))
    if model not in _models:
        _unload()
        local = _locate(model)
        local.prepare()
        _models[model] = local
    return _models[model]


def _locate(model: Model) -> LocalModel:
    host = socket.gethostname()
    try:
        local = LocalModel(model.name, model.settings)
    except PagellaError as error:
        raise type(error)(f"A worker on {host} cannot find the model. {error}") from error
    if fingerprints(local) != model.fingerprints:
        raise InputError(
            f"{model.name} has other files on {host} than on the client: copy the model there "
            "again, or wait until it has been saved."
        )
    return local


def _check_session(session: str) -> None:
    if session in _ended_sessions:
        raise PagellaError("The client has stopped this run.")


def _unload() -> None:
    with _lock:
        if _models:
            import torch

            _models.clear()
            gc.collect()
            torch.cuda.empty_cache()
