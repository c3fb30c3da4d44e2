"""A model whose work is done by Dask workers. The client alone writes the run."""

import math
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from pagella.core.errors import InputError, listing
from pagella.core.requests import Output, Request, pictures_of
from pagella.core.workload import split_into_chunks
from pagella.data.pictures import cache_path
from pagella.models.cluster import worker
from pagella.models.cluster.connection import Connection, connect, divide_hardware, launch
from pagella.models.first_token import refuse_first_token
from pagella.models.local.model import LocalModel
from pagella.models.settings import ModelSettings

_GPU_CHUNK = 1024  # replies: a full batch, and as many again to refill it

_Chunk = Mapping[str, Request]


class _Session(NamedTuple):
    connection: Connection
    model: worker.Model
    id: str
    on_gpus: bool


class Cluster(LocalModel):
    """A local model on workers. Its identity is the same, so either resumes the other's runs."""

    def __init__(self, name: str, settings: ModelSettings) -> None:
        if settings.scheduler:
            settings.refuse(["workers", "gpus_per_worker"], "with --scheduler")
        elif sys.platform == "win32":  # a worker's wait for its parent blocks its own imports there
            raise InputError(
                "--workers does not work on Windows: leave it out, use WSL, "
                "or start Dask's workers yourself and pass --scheduler."
            )
        elif settings.device.startswith("cuda:"):
            raise InputError(
                f"--device {settings.device} would put all the workers on one GPU: "
                "leave it out, and choose the GPUs with CUDA_VISIBLE_DEVICES."
            )
        elif settings.gpus_per_worker and settings.device in ("cpu", "mps"):
            settings.refuse(["gpus_per_worker"], f"with --device {settings.device}")
        elif settings.gpus_per_worker == 0:
            if settings.device == "cuda":
                raise InputError("--device cuda needs a GPU: raise --gpus-per-worker.")
            settings = settings.changed(device="cpu")
        super().__init__(name, settings)
        self._cleanup = ExitStack()

    @cached_property
    def dtype(self) -> str:
        if self.settings.dtype != "auto":
            return self.settings.dtype
        if not self.settings.scheduler:
            divide_hardware(self.settings)  # too few GPUs must be refused, not read as the CPU
            return super().dtype
        # The client may be a login node, whose hardware says nothing of the workers'.
        with connect(self.settings.scheduler) as connection:
            dtypes = set(connection.run_on_all(partial(worker.choose_dtype, self._model)))
        if len(dtypes) > 1:
            raise InputError(
                f"The workers would choose different types ({listing(sorted(dtypes))}): "
                "pass --dtype."
            )
        return dtypes.pop()

    def prepare(self) -> None:
        _ = self._session

    def answer(self, requests: Mapping[str, Request]) -> Iterator[tuple[str, Output]]:
        refuse_first_token(requests.values())
        connection, model, session, on_gpus = self._session
        chunks = chunks_for(requests, len(connection.workers()), on_gpus)
        jobs = (partial(worker.answer, model, session, chunk, _pictures(chunk)) for chunk in chunks)
        for outputs in connection.distribute(jobs):
            yield from outputs

    def close(self) -> None:
        vars(self).pop("_session", None)
        self._cleanup.close()

    @cached_property
    def _session(self) -> _Session:
        """Connect, and load the model on every worker under a new session id."""
        settings = self._model.settings.changed(dtype=self.dtype)
        model, session = replace(self._model, settings=settings), uuid4().hex
        with ExitStack() as stack:
            if self.settings.scheduler:
                connection = stack.enter_context(connect(self.settings.scheduler))
                stack.callback(connection.clean_up, worker.release, session)
            else:
                address = stack.enter_context(launch(divide_hardware(self.settings)))
                connection = stack.enter_context(connect(address, wait_for_workers=False))
            self.download()  # once, and by the machine that is likeliest to have a network
            on_gpus = all(connection.run_on_all(partial(worker.load, model, session)))
            self._cleanup.push(stack.pop_all())
        return _Session(connection, model, session, on_gpus)

    @cached_property
    def _model(self) -> worker.Model:
        """Pin the model by absolute path or commit, so that every worker finds the same."""
        checkpoint, tokenizer = self.checkpoint, self.settings.tokenizer
        if tokenizer and Path(tokenizer).expanduser().is_dir():
            tokenizer = str(self.vocabulary.folder)
        name = checkpoint.name if checkpoint.commit else str(checkpoint.folder)
        settings = self.settings.changed(revision=checkpoint.commit, tokenizer=tokenizer)
        return worker.Model(name, settings, worker.fingerprints(self))


def chunks_for(requests: _Chunk, workers: int, on_gpus: bool) -> Iterator[_Chunk]:
    """Divide the requests. A GPU writes 500 replies in little more time than it writes 50."""
    chunks = split_into_chunks(requests, workers)
    if not on_gpus or next(iter(requests.values())).verb != "generate":
        yield from chunks
        return
    count = workers * math.ceil(len(requests) / (workers * _GPU_CHUNK))
    joined: list[dict[str, Request]] = [{} for _ in range(count)]
    start = 0
    for chunk in chunks:  # each goes to the equal share in which its middle lies
        joined[(start + len(chunk) // 2) * count // len(requests)] |= chunk
        start += len(chunk)
    yield from filter(None, joined)


def _pictures(chunk: _Chunk) -> list[bytes]:
    names = {name for request in chunk.values() for name in pictures_of(request)}
    return [cache_path(name).read_bytes() for name in names]
