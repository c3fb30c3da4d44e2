"""llama-server's own routes, which take and give tokens."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import Any
from urllib.parse import quote

from pydantic import AliasPath, BaseModel, Field

from pagella.core.errors import PagellaError
from pagella.models.served.engine import Draft
from pagella.models.served.server import Fields, InternalServerError, Server
from pagella.models.served.tree import nodes_of, sum_paths

_SHORT_LIST, _LONG_LIST = 100, 4000  # the whole vocabulary takes seconds, and is the last resort
_UNDERFLOW = -1e30  # the server's logarithm of zero is the lowest float
# A server that is gone for longer may come back with another model.
_RETRIES = 1
_FORCING_BIAS = 1000  # added to a logit, it makes that token the one written
# All that the server's own command line could otherwise set.
_NEUTRAL_OPTIONS = {
    "samplers": ["penalties", "temperature", "top_p"],  # in the order of a local model's
    "temperature": 0,
    "top_p": 1,
    "repeat_penalty": 1,
    "presence_penalty": 0,
    "frequency_penalty": 0,
    "dynatemp_range": 0,
    "mirostat": 0,
    "ignore_eos": False,
    "logit_bias": [],
    "grammar": "",
    "stop": [],
    "n_probs": 0,
    "post_sampling_probs": False,
    "cache_prompt": True,
    "n_cache_reuse": 0,  # it would shift cached text to another place, which is not exact
    "return_tokens": True,
}


class Properties(BaseModel):
    window: int = Field(validation_alias=AliasPath("default_generation_settings", "n_ctx"))
    total_slots: int
    model_path: str
    build_info: str
    chat_template: str = ""
    bos_token: str = ""
    eos_token: str = ""


class ModelEntry(BaseModel):
    id: str
    size: int | None = Field(None, validation_alias=AliasPath("meta", "size"))
    vocabulary_size: int = Field(validation_alias=AliasPath("meta", "n_vocab"))


class Candidate(BaseModel):
    id: int
    utf8: list[int] = Field(alias="bytes")
    logprob: float
    top_logprobs: "list[Candidate]" = []


class Completion(BaseModel):
    tokens: list[int] = Field(min_length=1)
    stop_type: str
    id_slot: int
    tokens_evaluated: int
    completion_probabilities: list[Candidate] = []


class LlamaApi:
    path = "llama.cpp"

    def __init__(self, server: Server) -> None:
        self.server = server
        self._slot = -1  # any, until one holds the text that is being scored
        self._is_whole = cache(lambda token: "\ufffd" not in self.detokenize([token]))

    @cached_property
    def properties(self) -> Properties:
        return self.server.parse(Properties, self._call(f"props?model={quote(self.server.model)}"))

    @cached_property
    def model(self) -> ModelEntry:
        models = self._call("v1/models", field="data")
        named = (model for model in models if model["id"] == self.server.model)
        return self.server.parse(ModelEntry, next(named, models[0]))

    def tokenize(self, text: str, add_special: bool = False, special: bool = False) -> list[int]:
        """Split text into tokens. Unless `special`, a string such as </s> is ordinary text."""
        body = {"content": text, "add_special": add_special, "parse_special": special}
        return list(self._call("tokenize", body, "tokens"))

    def spellings(self, text: str) -> dict[int, str | list[int]]:
        """Map a text's tokens, special ones too, to their text, or to bytes if that is no UTF-8."""
        tokens = self._call("tokenize", {"content": text, "with_pieces": True}, "tokens")
        return {token["id"]: token["piece"] for token in tokens}

    def detokenize(self, tokens: Sequence[int]) -> str:
        return str(self._call("detokenize", {"tokens": tokens}, "content"))

    def complete(self, prompt: Sequence[int], **fields: Any) -> Completion:
        body = _NEUTRAL_OPTIONS | {"prompt": prompt, **fields}
        body["response_fields"] = list(Completion.model_fields)
        completion = self.server.parse(Completion, self._call("completion", body))
        if completion.tokens_evaluated != len(prompt):
            raise PagellaError(
                f"{self.server.url} read {completion.tokens_evaluated:,} tokens of a prompt of "
                f"{len(prompt):,}: update llama.cpp."
            )
        return completion

    def next_tokens(
        self, prompt: Sequence[int], count: int, also: int | None = None, cached: bool = True
    ) -> list[Candidate]:
        """List the likeliest tokens after the prompt, and `also`, which must be whole characters.

        The server gives no probabilities for a place where it wrote part of a character. So it
        is always made to write a token that is whole, which leaves them as they are.
        """
        completion = self.complete(
            prompt,
            n_predict=1,
            n_probs=count,
            logit_bias=[[self._letter_token if also is None else also, _FORCING_BIAS]],
            id_slot=self._slot,
            cache_prompt=cached,
        )
        self._slot = completion.id_slot
        if not completion.completion_probabilities:
            raise self.server.unexpected(completion)
        step = completion.completion_probabilities[0]
        return step.top_logprobs if also is None else [step, *step.top_logprobs]

    def logprobs(self, context: list[int], continuations: Sequence[list[int]]) -> list[float]:
        """Sum each continuation's log-probabilities, which the server gives a token at a time."""
        # In this order each prompt is the last one's start and one token more, which is all
        # that the server then has to read.
        nodes = nodes_of(continuations).items()
        logprobs = {node: self._next_logprobs([*context, *node], wanted) for node, wanted in nodes}
        return sum_paths(continuations, logprobs)

    def write(self, draft: Draft) -> Iterator[tuple[list[int], bool]]:
        decoding, stepwise = draft.request.decoding, False
        endings = [draft.end_of_turn] if draft.end_of_turn else []
        while True:
            try:
                completion = self.complete(
                    draft.prompt.tokens + draft.tokens,
                    n_predict=1 if stepwise else draft.remaining,
                    stop=[""] if stepwise else [*decoding.stop, *endings],
                    preserved_tokens=endings,  # or a special token has no text to match `stop`
                    ignore_eos=draft.is_too_short,
                    temperature=decoding.temperature,
                    top_p=decoding.top_p,
                    repeat_penalty=decoding.repetition_penalty,
                    repeat_last_n=len(draft.prompt.tokens) + decoding.max_tokens,
                    seed=draft.seed,
                )
            except InternalServerError as error:
                # The server fails on a reply that is not UTF-8, as a weak or damaged model writes.
                # That is taken a token at a time, with an empty stop string that hides its text.
                if stepwise or "Failed to parse" not in str(error):
                    raise
                stepwise = True
                continue
            has_ended = completion.stop_type == "eos"
            yield completion.tokens[:-1] if has_ended else completion.tokens, has_ended

    def _next_logprobs(self, prompt: list[int], wanted: set[int]) -> dict[int, float]:
        """Score the wanted tokens. One that is part of a character must turn up in a list."""
        logprobs: dict[int, float] = {}
        list_sizes = iter((_SHORT_LIST, _LONG_LIST, self.model.vocabulary_size))
        while missing := sorted(wanted - logprobs.keys()):
            whole = [token for token in missing if self._is_whole(token)]
            count = _SHORT_LIST if len(missing) > 1 else 1
            if len(whole) < len(missing):
                count = next(list_sizes, 0)
            candidates = self.next_tokens(prompt, count, next(iter(whole), None)) if count else []
            logprobs |= {top.id: top.logprob for top in candidates if top.id in missing}
            if not count or not logprobs.keys() >= set(whole[:1]):
                raise PagellaError(f"{self.server.url} left a token out: update llama.cpp.")
        if not all(logprob > _UNDERFLOW for logprob in logprobs.values()):
            raise PagellaError(
                "llama.cpp gave a token a probability of zero, or one that is not a number: "
                "check the GGUF file, or try another quantisation."
            )
        return logprobs

    @cached_property
    def _letter_token(self) -> int:
        return self.tokenize("a")[-1]

    def _call(self, route: str, body: Fields | None = None, field: str | None = None) -> Any:
        """Call a route, and return its reply or one `field` of it."""
        if field:
            return self.server.ask(route, body, field, _RETRIES)
        return self.server.call(f"{self.server.root}/{route}", body, _RETRIES)
