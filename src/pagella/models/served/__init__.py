"""A model behind an OpenAI-compatible server."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pagella.core import cache
from pagella.core.digests import digest
from pagella.core.errors import PagellaError
from pagella.core.requests import (
    Backend,
    Capabilities,
    Generated,
    GenerateRequest,
    Identity,
    Output,
    Request,
    Scored,
    ScoreRequest,
    pictures_of,
)
from pagella.models.first_token import check_distinct
from pagella.models.served.address import parse_address
from pagella.models.served.pool import answered
from pagella.models.settings import ModelSettings

if TYPE_CHECKING:
    from pagella.models.served.description import Description
    from pagella.models.served.llama.engine import Engine
    from pagella.models.served.recognition import Prober
    from pagella.models.served.server import Server

_OWN_OPTIONS = ("endpoint", "concurrency", "revision")


class Endpoint(Backend):
    verbs = frozenset({"score", "generate"})

    def __init__(self, name: str, settings: ModelSettings, is_typed: bool = True) -> None:
        local = [option for option in ModelSettings.model_fields if option not in _OWN_OPTIONS]
        settings.refuse(local, "with --endpoint, where the server decides it")
        self.name, self.settings = name, settings
        self.address = parse_address(settings.endpoint or "", is_typed)
        self._unchecked: tuple[Path, bool] | None = None  # a run whose model it was taken to be
        self._opened = ExitStack()

    @cached_property
    def description(self) -> "Description":
        """A server that is down is taken to be as it last was, so that a finished run returns."""
        from pagella.models.served.description import Description
        from pagella.models.served.server import ServerUnavailable

        try:
            return self._described(retries=0)
        except ServerUnavailable:
            return Description(**cache.get(self._question) or {})

    @cached_property
    def identity(self) -> Identity:
        name, revision = self.description.name or self.name, self.settings.revision
        tagged = f"{name}@{revision}" if revision else name
        return {
            "name": tagged,
            "label": name.rpartition("/")[2] + tagged.removeprefix(name),
            "origin": f"{tagged} at {self.address.url}",
            "endpoint": self.address.url,
            **self.description.identity,
        }

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(self.verbs, served=True, vision=True, **self.description.capabilities)

    def recognise(self, run: Path, keep: bool) -> None:
        """llama-server and Ollama have told which weights they hold, and the others are probed."""
        from pagella.models.served.recognition import recognised

        if self.description.program != "other":
            return
        try:
            self._described(retries=0)
            seen = recognised(run, self.identity["origin"], self._prober(), keep)
        except PagellaError:  # a finished run returns all the same, and `prepare` tries again
            seen = recognised(run, self.identity["origin"], prober=None, keep=False)
            self._unchecked = run, keep
        self.identity |= {"weights": seen.weights} if seen and seen.weights else {}

    def needs_a_chat(self) -> bool:
        from pagella.models.served.server import COMPLETIONS, RefusalError

        question = f"lack of completions in the {self._question}"
        with suppress(PagellaError):
            if self._described(retries=0).program != "other":
                return False
            try:
                self._server.ask(COMPLETIONS, {"prompt": "Ciao", "max_tokens": 1}, {}, True)
                cache.put(question, False)
            except RefusalError:
                cache.put(question, True)
        return bool(cache.get(question))

    def prepare(self) -> None:
        from pagella.models.served.recognition import recognised

        # A mistyped address should not take all the retries that a busy server deserves.
        is_same = self.description == self._described(retries=2)
        if is_same and self._unchecked:
            (run, keep), self._unchecked = self._unchecked, None
            seen = recognised(run, self.identity["origin"], self._prober(), keep)
            is_same = (seen and seen.weights) == self.identity.get("weights")
        if not is_same:
            raise PagellaError(
                f"{self.address.url} has started, or changed its model, since this command began: "
                "run it again."
            )

    def answer(self, requests: Mapping[str, Request]) -> Iterator[tuple[str, Output]]:
        from pagella.models.served.server import BlockedError

        if self._is_by_tokens(requests.values()):
            return self._engine.answer(requests, self.settings.concurrency)
        kinds = {_method(request): request for request in requests.values()}
        _check_first_tokens(list(requests.values()))
        ways = {method: self._way(request) for method, request in kinds.items()}

        def ask(request: Request) -> Output:
            try:
                return ways[_method(request)](request)
            except BlockedError:
                return _blocked(request)

        return answered(ask, requests, self.settings.concurrency)

    def probe(self, requests: Sequence[Request]) -> None:
        """Raise what a run would at its start. It costs a few short requests at most."""
        self.prepare()
        if self._is_by_tokens(requests):
            self._engine.check(requests)
        else:
            _check_first_tokens(requests)
            self._way(next(filter(pictures_of, requests), requests[0]))

    def readings(self, request: Request) -> int:
        """How many times the server is sent the request's prompt, and so may bill it."""
        if isinstance(request, ScoreRequest) and not request.first_token:
            return 1 if self.description.program == "llama.cpp" else len(request.continuations) + 1
        return 1

    def close(self) -> None:
        self._opened.close()
        for name in ("_server", "_ollama", "_engine"):
            vars(self).pop(name, None)

    @cached_property
    def _server(self) -> "Server":
        from pagella.models.served.server import Server

        return self._opened.enter_context(Server(self.address, self.name))

    @cached_property
    def _ollama(self) -> "Server":
        from pagella.models.served.ollama import Ollama

        return self._opened.enter_context(Ollama(self.address, self.name))

    @cached_property
    def _engine(self) -> "Engine":
        from pagella.models.served.llama.client import Client
        from pagella.models.served.llama.engine import Engine

        client = Client(self._server)
        return Engine(client, client.properties.chat_template, client.properties.window)

    @property
    def _question(self) -> str:
        return f"description of {self.name} at {self.address.url}"

    def _described(self, retries: int) -> "Description":
        from pagella.models.served.description import Description, describe

        found = Description() if self.address.is_openai else describe(self._server, retries)
        cache.put(self._question, asdict(found))
        return found

    def _prober(self) -> "Prober":
        from pagella.models.served.recognition import Prober

        told = {"query": digest(self.address.choices)[:8], "root": self.description.root}
        return Prober(self._server, self.identity["origin"], {n: v for n, v in told.items() if v})

    def _is_by_tokens(self, requests: Iterable[Request]) -> bool:
        """llama.cpp is sent tokens, but takes pictures only in a chat like any other server's."""
        return self.description.program == "llama.cpp" and not any(map(pictures_of, requests))

    def _way(self, request: Request) -> Callable[[Any], Output]:
        """How this server answers requests like this one, found by trying it."""
        from pagella.models.served import likelihood
        from pagella.models.served.listing import Lister
        from pagella.models.served.writing import Writer

        server = self._ollama if self.description.program == "ollama" else self._server
        if isinstance(request, GenerateRequest):
            return Writer.probed(server, request).write
        assert isinstance(request, ScoreRequest)
        if request.first_token:
            return Lister.probed(server, request).score
        likelihood.probe(server, request)
        return partial(likelihood.score, server)


def _method(request: Request) -> str:
    is_listed = isinstance(request, ScoreRequest) and request.first_token
    return "first-token" if is_listed else "pictures" if pictures_of(request) else request.verb


def _check_first_tokens(requests: Sequence[Request]) -> None:
    for request in requests:
        if isinstance(request, ScoreRequest) and request.first_token:
            check_distinct(request.continuations)


def _blocked(request: Request) -> Output:
    from pagella.models.served.writing import shown

    if isinstance(request, GenerateRequest):
        return Generated(shown(request.prompt), "", path="endpoint", blocked=True)
    assert isinstance(request, ScoreRequest)
    prompt = shown(request.prompt) if request.first_token else request.prompt.plain()
    count = len(request.continuations)
    return Scored(prompt, (0.0,) * count, (1,) * count, path="endpoint", blocked=True)
