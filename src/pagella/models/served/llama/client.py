"""llama-server's own routes, which take and give tokens."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import quote

from pydantic import AliasPath, BaseModel, Field, ValidationError

from pagella.core.errors import PagellaError
from pagella.models.served.server import Fields, Server, ServerUnavailable

Shape = TypeVar("Shape", bound=BaseModel)

# A server that is gone for longer may come back with another model.
_RETRIES = 1
_PUSH = 1000  # added to a logit, it makes that token the one written
# All that the server's own command line could otherwise set.
_NEUTRAL = {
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


class Candidate(BaseModel):
    id: int
    spelling: list[int] = Field(alias="bytes")
    logprob: float


class Step(Candidate):
    top_logprobs: list[Candidate]


class Completion(BaseModel):
    tokens: list[int] = Field(min_length=1)
    stop_type: str
    id_slot: int
    tokens_evaluated: int
    completion_probabilities: list[Step] = []


class Tokens(BaseModel):
    tokens: list[int]


class Piece(BaseModel):
    id: int
    piece: str | list[int]  # bytes, where it is part of a character


class Pieces(BaseModel):
    tokens: list[Piece]


class Text(BaseModel):
    content: str


class Client:
    def __init__(self, server: Server) -> None:
        self.server = server
        self._slot = -1  # any, until one holds the text that is being scored

    def is_ready(self) -> bool:
        try:
            self.server.call(f"{self.server.root}/health", retries=0)
        except ServerUnavailable:
            return False
        return True

    @cached_property
    def properties(self) -> Properties:
        return self._call(Properties, f"props?model={quote(self.server.model)}", None)

    @cached_property
    def vocabulary_size(self) -> int:
        models = self.server.call("/models", retries=_RETRIES)["data"]
        own = next((each for each in models if each["id"] == self.server.model), models[0])
        return int(own["meta"]["n_vocab"])

    def tokenize(self, text: str, add_special: bool = False, special: bool = False) -> list[int]:
        """Unless `special`, a string such as </s> is ordinary text."""
        body = {"content": text, "add_special": add_special, "parse_special": special}
        return self._call(Tokens, "tokenize", body).tokens

    def pieces(self, text: str) -> list[Piece]:
        """The tokens of a text, special ones included, with their spellings."""
        return self._call(Pieces, "tokenize", {"content": text, "with_pieces": True}).tokens

    def detokenize(self, tokens: Sequence[int]) -> str:
        return self._call(Text, "detokenize", {"tokens": tokens}).content

    def complete(self, prompt: Sequence[int], **fields: Any) -> Completion:
        body = _NEUTRAL | {"prompt": prompt, "response_fields": list(Completion.model_fields)}
        completion = self._call(Completion, "completion", body | fields)
        if completion.tokens_evaluated != len(prompt):
            raise PagellaError(
                f"{self.server.url} read {completion.tokens_evaluated:,} tokens of a prompt of "
                f"{len(prompt):,}: update llama.cpp."
            )
        return completion

    def next_tokens(
        self, prompt: Sequence[int], count: int, also: int | None = None, cached: bool = True
    ) -> list[Candidate]:
        """The likeliest tokens after the prompt, and `also`, which must be whole characters.

        The server gives no probabilities for a place where it wrote part of a character. So it
        is always made to write a token that is whole, which leaves them as they are.
        """
        completion = self.complete(
            prompt,
            n_predict=1,
            n_probs=count,
            logit_bias=[[self._letter if also is None else also, _PUSH]],
            id_slot=self._slot,
            cache_prompt=cached,
        )
        self._slot = completion.id_slot
        if not completion.completion_probabilities:
            raise self.server.nonsense(completion)
        step = completion.completion_probabilities[0]
        return step.top_logprobs if also is None else [step, *step.top_logprobs]

    @cached_property
    def _letter(self) -> int:
        return self.tokenize("a")[-1]

    def _call(self, shape: type[Shape], route: str, body: Fields | None) -> Shape:
        sent = self.server.call(f"{self.server.root}/{route}", body, _RETRIES)
        try:
            return shape.model_validate(sent)
        except ValidationError:
            raise self.server.nonsense(sent) from None
