"""Models behind an HTTP server.

`Endpoint` finds out which program serves the model (`recognition`), and passes its requests
as tokens to `engine`, which asks `llama/`, `vllm/` or `sglang`, or as text to `ollama` or
`openai/`. They all send them through one client, `server`.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from pagella.core import cache
from pagella.core.digests import digest
from pagella.core.errors import InputError, PagellaError
from pagella.core.requests import (
    Backend,
    Capabilities,
    Decoding,
    Generated,
    GenerateRequest,
    Identity,
    Output,
    Request,
    RollingRequest,
    Scored,
    ScoreRequest,
    pictures_of,
)
from pagella.core.workload import text_of
from pagella.models.encoding import Encoder
from pagella.models.first_token import is_first_token
from pagella.models.served import recognition, server
from pagella.models.served.address import parse_address
from pagella.models.served.engine import Engine
from pagella.models.served.llama.client import LlamaApi
from pagella.models.served.llama.engine import LlamaEngine, check_corpus_size
from pagella.models.served.ollama import OllamaApi
from pagella.models.served.openai.api import COMPLETIONS, OpenAIApi
from pagella.models.served.openai.generation import Generator, prompt_as_sent
from pagella.models.served.openai.scoring import first_token_scorer, likelihood_scorer
from pagella.models.served.vllm.client import CONCURRENCY, VllmApi
from pagella.models.served.vllm.tokenizer import Tokenizer
from pagella.models.settings import ModelSettings
from pagella.models.traits import TokenizerTraits

_OPTIONS = ("endpoint", "concurrency", "revision")
_DEFAULT_CONCURRENCY = 8
_SPARE_TOKENS = 16  # for BOS, and for the places that a server keeps free


class Endpoint(Backend):
    """A model on a server that someone else has started."""

    verbs = frozenset({"score", "roll", "generate"})

    def __init__(self, name: str, settings: ModelSettings, is_typed: bool = True) -> None:
        local = [option for option in ModelSettings.model_fields if option not in _OPTIONS]
        settings.refuse(local, "with --endpoint, where the server decides it")
        self.name, self.settings = name, settings
        self.address = parse_address(settings.endpoint or "", is_typed)
        self._cache_key = f"description of {name} at {self.address.url}"
        self._postponed_probe: Callable[[], str | None] | None = None

    @cached_property
    def description(self) -> recognition.Description:
        """A server that is down is taken to be as it last was, so that a finished run returns."""
        try:
            return self._describe(retries=0)
        except server.ServerUnavailable:
            return recognition.Description(**cache.get(self._cache_key) or {})

    @cached_property
    def identity(self) -> Identity:
        name, revision = self.description.name or self.name, self.settings.revision
        tag = f"@{revision}" if revision else ""
        return {
            "name": name + tag,
            "label": name.rpartition("/")[2] + tag,
            "origin": f"{name}{tag} at {self.address.url}",
            "endpoint": self.address.url,
            **self.description.identity,
        }

    def identity_for(self, request: Request) -> Identity:
        """Leave out the window and the template, where they cannot change a request's output.

        So a server that comes back with another window keeps the outputs that fitted in both.
        """
        if self.description.program not in recognition.TOKEN_APIS:
            return self.identity
        if self._sends_tokens(request) and not _is_plain_and_short(
            request, self.identity["window"]
        ):
            return self.identity
        return self.identity | {"window": None, "template": None}

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(self.verbs, served=True, vision=True, **self.description.capabilities)

    def recognise(self, run: Path, keep: bool) -> None:
        if self.description.identifies_weights:
            return
        try:
            self._describe(retries=0)
            weights = self._identify_weights(run, keep)
        except PagellaError:  # a finished run returns all the same, and `prepare` tries again
            weights = recognition.last_weights(run, self.identity["origin"])
            self._postponed_probe = partial(self._identify_weights, run, keep)
        if weights:
            self.identity["weights"] = weights

    def needs_a_chat(self) -> bool:
        key = f"lack of completions in the {self._cache_key}"
        with suppress(PagellaError):
            if self._describe(retries=0).program != "other":
                return False
            try:
                self._api.complete(COMPLETIONS, {"prompt": "Ciao", "max_tokens": 1}, {}, probe=True)
                cache.put(key, False)
            except server.RefusalError:
                cache.put(key, True)
        return bool(cache.get(key))

    def prepare(self) -> None:
        # A mistyped address should not take all the retries that a busy server deserves.
        is_same = self.description == self._describe(retries=2)
        if is_same and self._postponed_probe:
            is_same = self._postponed_probe() == self.identity.get("weights")
        if not is_same:
            raise PagellaError(
                f"{self.address.url} has started, or changed its model, since this command began: "
                "run it again."
            )
        self._postponed_probe = None

    def answer(self, requests: Mapping[str, Request]) -> Iterator[tuple[str, Output]]:
        server.check_servable(requests.values())
        is_batched = self.description.program in recognition.TOKEN_APIS
        concurrency = self.settings.concurrency or (
            CONCURRENCY if is_batched else _DEFAULT_CONCURRENCY
        )
        as_text = {key: r for key, r in requests.items() if not self._sends_tokens(r)}
        if as_text:
            yield from self._answer_as_text(as_text, concurrency)
        if as_tokens := {key: r for key, r in requests.items() if key not in as_text}:
            yield from self._engine(as_tokens.values()).answer(as_tokens, concurrency)

    def _answer_as_text(
        self, requests: Mapping[str, Request], concurrency: int
    ) -> Iterator[tuple[str, Output]]:
        examples = {_method(request): request for request in requests.values()}
        handlers = {method: self._find_handler(request) for method, request in examples.items()}

        def answer_one(request: Request) -> Output:
            try:
                return handlers[_method(request)](request)
            except server.BlockedError:
                return _blocked_output(request)

        return server.answer_concurrently(answer_one, requests, concurrency)

    def probe(self, requests: Sequence[Request]) -> None:
        """Raise what a run would at its start. It costs a few short requests at most."""
        self.prepare()
        server.check_servable(requests)
        request = next(filter(pictures_of, requests), requests[0])
        if not self._sends_tokens(request):
            self._find_handler(request)
        elif self.description.program == "llama.cpp":
            check_corpus_size(requests)

    def readings(self, request: Request) -> int:
        """Count the times that the server is sent the request's prompt, and so may bill it."""
        if isinstance(request, ScoreRequest) and not request.first_token:
            return 1 if self._sends_tokens(request) else len(request.continuations) + 1
        return 1

    def close(self) -> None:
        if "_server" in vars(self):
            self._server.close()
        for name in ("_server", "_api", "_llama", "vllm"):
            vars(self).pop(name, None)

    @cached_property
    def _server(self) -> server.Server:
        return server.Server(self.address, self.name)

    @cached_property
    def _api(self) -> OpenAIApi:
        return (OllamaApi if self.description.program == "ollama" else OpenAIApi)(self._server)

    @cached_property
    def _llama(self) -> Engine:
        client = LlamaApi(self._server)
        return LlamaEngine(client, client.properties.chat_template, client.properties.window)

    @cached_property
    def vllm(self) -> VllmApi | None:
        """The client of a vLLM or SGLang server."""
        api = recognition.TOKEN_APIS.get(self.description.program)
        return api(self._server) if api else None

    def encoder_for(self, requests: Iterable[Request]) -> Encoder:
        assert self.vllm
        tokenizer = Tokenizer(self.vllm, self.description.weights_path, map(_all_text, requests))
        encoder = Encoder(tokenizer, self.identity["window"] - self.vllm.reserved)
        TokenizerTraits.of_template(encoder.template)  # tries the template once, not in each thread
        return encoder

    def _engine(self, requests: Iterable[Request]) -> Engine:
        return Engine(self.vllm, self.encoder_for(requests)) if self.vllm else self._llama

    def _describe(self, retries: int) -> recognition.Description:
        description = recognition.Description()
        if not self.address.is_openai:
            description = recognition.describe(self._server, retries)
        cache.put(self._cache_key, asdict(description))
        return description

    def _identify_weights(self, run: Path, keep: bool) -> str | None:
        labels = {"query": digest(self.address.public_query)[:8]}
        if self.description.root:
            labels["root"] = self.description.root
        prober = recognition.Prober(self._api, labels)
        return recognition.identify_weights(run, self.identity["origin"], prober, keep)

    def _sends_tokens(self, request: Request) -> bool:
        """Whether `engine` answers it. Every server takes pictures only in OpenAI's chats."""
        if pictures_of(request):
            return False
        if api := recognition.TOKEN_APIS.get(self.description.program):
            has_layout = _is_plain(request) or "template" in self.description.identity
            return has_layout and request.verb in api.verbs and not is_first_token(request)
        return self.description.program == "llama.cpp"

    def _find_handler(self, request: Request) -> Callable[[Any], Output]:
        """Try the server, and return the function that answers requests like this one."""
        if isinstance(request, GenerateRequest):
            return Generator.probe(self._api, request).generate
        if isinstance(request, RollingRequest):
            raise InputError(
                f"{self.address.url} does not take tokens, so a document cannot be cut into "
                "windows for it: load the model itself, or serve it with vLLM or llama-server."
            )
        assert isinstance(request, ScoreRequest)
        make_scorer = first_token_scorer if request.first_token else likelihood_scorer
        return make_scorer(self._api, request)


def _all_text(request: Request) -> str:
    options = request.continuations if isinstance(request, ScoreRequest) else ()
    return " ".join([text_of(request), *options])


def _is_plain(request: Request) -> bool:
    return not isinstance(request, ScoreRequest | GenerateRequest) or request.prompt.chat is False


def _is_plain_and_short(request: Request, window: int) -> bool:
    """Whether it is plain text that draws nothing, and fits even at a token for each byte."""
    decoding = request.decoding if isinstance(request, GenerateRequest) else Decoding(0)
    most_tokens = len(_all_text(request).encode()) + decoding.max_tokens + _SPARE_TOKENS
    return _is_plain(request) and not decoding.temperature and most_tokens <= window


def _method(request: Request) -> str:
    if is_first_token(request):
        return "first-token"
    return "pictures" if pictures_of(request) else request.verb


def _blocked_output(request: Request) -> Output:
    if isinstance(request, GenerateRequest):
        return Generated(prompt_as_sent(request.prompt), "", path="endpoint", blocked=True)
    assert isinstance(request, ScoreRequest)
    prompt = prompt_as_sent(request.prompt) if request.first_token else request.prompt.plain()
    count = len(request.continuations)
    return Scored(prompt, (0.0,) * count, (1,) * count, path="endpoint", blocked=True)
