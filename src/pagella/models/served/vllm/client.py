"""vLLM's routes for tokens.

A request with `echo` gives a whole continuation, but never reads the prefix cache. One with
`logprob_token_ids` reads the cache, but gives only the next token. Each question takes the cheaper.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from pydantic import AliasPath, BaseModel, Field

from pagella.core.errors import PagellaError
from pagella.models.served.engine import Draft
from pagella.models.served.openai.api import COMPLETIONS, OpenAIApi
from pagella.models.served.server import Fields, RefusalError, Server, shared_property
from pagella.models.served.tree import Node, nodes_of, sum_paths

T = TypeVar("T")

# Enough to fill a GPU's batches, within the 256 open files that macOS allows by default.
CONCURRENCY = 192
HALF_PRECISION_TOLERANCE = 0.5  # nats a token, between two passes of the same weights
_PROBE = "Il gatto dorme sul divano"
_MAX_TOKEN_IDS = 128  # the server's limit for one request
_MAX_PROMPTS = 16  # in one request, which bounds the memory of the server's queue
_UNDERFLOW = -9999  # the server's logarithm of zero
# In the time that the model takes to read a token: what a request costs besides its reading, and
# what a token costs that is sent again and found in the cache.
_REQUEST_COST, _CACHED_TOKEN_COST = 24, 0.02
_DEFAULT_BLOCK = 16  # tokens, on a GPU
# All that the server could otherwise take from the checkpoint's generation_config.json.
_NEUTRAL_OPTIONS = {
    "temperature": 0,
    "top_p": 1,
    "top_k": -1,
    "min_p": 0,
    "repetition_penalty": 1,
    "presence_penalty": 0,
    "frequency_penalty": 0,
}
_ONE_TOKEN = {"max_tokens": 1, "logprobs": 1, "return_tokens_as_token_ids": True}


def _logprobs(name: str) -> Any:
    return Field([], validation_alias=AliasPath("logprobs", name))


class Choice(BaseModel):
    index: int
    text: str
    finish_reason: str
    stop_reason: str | int | None = None  # the stop string or token, unless it is the model's EOS
    token_ids: list[int] | None = None
    tokens: list[str] = _logprobs("tokens")
    token_logprobs: list[float | None] = _logprobs("token_logprobs")
    top_logprobs: list[dict[str, float | None] | None] = _logprobs("top_logprobs")


class VllmApi:
    path = "vLLM"
    verbs = frozenset({"score", "roll", "generate"})
    # Places of the window that a prompt cannot use: an option's last token, and one to write.
    reserved = 2

    def __init__(self, server: Server) -> None:
        self.server, self._api = server, OpenAIApi(server)

    def tokenize(self, text: str, add_special: bool = False) -> list[int]:
        """Split text into tokens. A string such as </s> always becomes the special token."""
        body = {"prompt": text, "add_special_tokens": add_special}
        return list(self.server.ask("tokenize", body, "tokens"))

    def tokenize_chat(self, messages: list[Fields], last_turn: bool, switches: Fields) -> list[int]:
        body = {"messages": messages, "add_generation_prompt": last_turn}
        return list(
            self.server.ask("tokenize", body | {"chat_template_kwargs": switches}, "tokens")
        )

    def detokenize(self, tokens: Sequence[int]) -> str:
        return str(self.server.ask("detokenize", {"tokens": tokens}, "prompt"))

    def is_special(self, token: int) -> bool:
        """Tell a special token from another added one: made to write it, the server shows none."""
        fields = {"max_tokens": 1, "allowed_token_ids": [token], "skip_special_tokens": True}
        return not self._complete([self._probe], **fields)[0].text

    def takes_tokens(self) -> bool:
        """Whether it gives the ids of what it writes, which versions before 0.8 do not."""
        [choice] = self._complete([self._probe], **_ONE_TOKEN)
        return len(choice.tokens) == 1 and choice.tokens[0].startswith("token_id:")

    def logprobs(self, context: list[int], continuations: Sequence[list[int]]) -> list[float]:
        if not self.has_cached_route:
            return self.echoed_logprobs(context, continuations)
        if self._is_cache_cheaper(context, continuations):
            return self.cached_logprobs(context, continuations)
        # A server this recent can be spared the search for each position's likeliest token.
        return self.echoed_logprobs(context, continuations, alternatives=0)

    @shared_property
    def has_cached_route(self) -> bool:
        """Try it beside `echo`, since an older server ignores the fields that it does not know."""
        context, options = self._probe[:2], [self._probe[2:4], self._probe[:1]]
        expected = self.echoed_logprobs(context, options)
        try:
            actual = self.cached_logprobs(context, options)
        except (RefusalError, LookupError):
            return False
        return math.dist(actual, expected) < 2 * HALF_PRECISION_TOLERANCE

    def cached_logprobs(self, context: list[int], options: Sequence[list[int]]) -> list[float]:
        """Ask for the next token at each node of the options' prefix tree."""
        successors = nodes_of(options)
        logprobs: defaultdict[Node, dict[int, float]] = defaultdict(dict)
        for nodes in _batches(list(successors), _MAX_PROMPTS):
            prompts = [[*context, *node] for node in nodes]
            wanted = sorted({token for node in nodes for token in successors[node]})
            for tokens in _batches(wanted, _MAX_TOKEN_IDS):
                choices = self._complete(prompts, logprob_token_ids=tokens, **_ONE_TOKEN)
                for node, choice in zip(nodes, choices, strict=True):
                    listed = choice.top_logprobs[0] or {}
                    for token in successors[node].intersection(tokens):
                        logprobs[node][token] = self._checked(listed[f"token_id:{token}"])
        return sum_paths(options, logprobs)

    def echoed_logprobs(
        self, context: list[int], options: Sequence[list[int]], alternatives: int = 1
    ) -> list[float]:
        """Have the server read the context again for each option."""
        sums = []
        for batch in _batches(options, _MAX_PROMPTS):
            prompts = [context + option for option in batch]
            choices = self._complete(prompts, echo=True, **_ONE_TOKEN | {"logprobs": alternatives})
            for prompt, choice in zip(prompts, choices, strict=True):
                if len(choice.token_logprobs) != len(prompt) + 1:
                    raise self.server.unexpected(choice)
                sums.append(sum(map(self._checked, choice.token_logprobs[len(context) : -1]), 0.0))
        return sums

    def write(self, draft: Draft) -> Iterator[tuple[list[int], bool]]:
        decoding = draft.request.decoding
        is_one_token = draft.end_of_turn_id is not None
        endings = [draft.end_of_turn] if draft.end_of_turn and not is_one_token else []
        while True:
            [choice] = self._complete(
                [draft.prompt.tokens + draft.tokens],
                max_tokens=draft.remaining,
                min_tokens=draft.remaining if draft.is_too_short else 0,
                stop=endings if draft.is_thinking else [*decoding.stop, *endings],
                stop_token_ids=[draft.end_of_turn_id] if is_one_token else [],
                skip_special_tokens=False,  # or a stop string could not hold one
                temperature=decoding.temperature,
                top_p=decoding.top_p,
                repetition_penalty=decoding.repetition_penalty,
                seed=draft.seed,
                **self._token_id_fields,
            )
            tokens = choice.token_ids or [int(name.partition(":")[2]) for name in choice.tokens]
            if not tokens:
                raise self.server.unexpected(choice)
            has_ended = choice.finish_reason == "stop" and not isinstance(choice.stop_reason, str)
            yield tokens[:-1] if has_ended else tokens, has_ended

    @shared_property
    def _token_id_fields(self) -> Fields:
        """An older server gives ids only beside log-probabilities, which slow it down."""
        [choice] = self._complete([self._probe], max_tokens=1, return_token_ids=True)
        older = {"logprobs": 1, "return_tokens_as_token_ids": True}
        return {"return_token_ids": True} if choice.token_ids else older

    def _is_cache_cheaper(self, context: list[int], options: Sequence[list[int]]) -> bool:
        """Compare the routes' costs. The cache holds whole blocks, and the rest is read again."""

        def cost(length: int, cached: int) -> float:
            return _REQUEST_COST + length - cached + _CACHED_TOKEN_COST * cached

        if len(options) == 1 and len(options[0]) > 1:
            return False  # and a document's window would make a tree of quadratic size
        block = self._block_size
        lengths = [len(context) + len(node) for node in nodes_of(options)]
        first, *later = lengths or [0]
        by_nodes = cost(first, 0) + sum(cost(n, block and (n - 1) // block * block) for n in later)
        return by_nodes <= sum(cost(len(context) + len(option), 0) for option in options)

    @shared_property
    def _block_size(self) -> int:
        """The tokens in a block of the prefix cache, or 0 if the cache is off."""
        try:
            metrics = str(self.server.call(f"{self.server.root}/metrics", retries=0))
        except PagellaError:
            return _DEFAULT_BLOCK
        if 'enable_prefix_caching="False"' in metrics:
            return 0
        size = re.search(r'^vllm:cache_config_info.*\bblock_size="(\d+)"', metrics, re.MULTILINE)
        return int(size[1]) if size else _DEFAULT_BLOCK

    @shared_property
    def _probe(self) -> list[int]:
        return self.tokenize(_PROBE, add_special=True)

    def _complete(self, prompts: list[list[int]], **fields: Any) -> list[Choice]:
        body = _NEUTRAL_OPTIONS | {"prompt": prompts, **fields}
        reply = self._api.complete(COMPLETIONS, body, {})
        if len(reply.choices) != len(prompts) or reply.prompt_tokens != sum(map(len, prompts)):
            raise PagellaError(
                f"{self.server.url} did not read exactly the tokens that it was sent: "
                "pass the address of the server itself, and not of a proxy."
            )
        choices = (self.server.parse(Choice, choice) for choice in reply.choices)
        return sorted(choices, key=lambda choice: choice.index)

    def _checked(self, logprob: float | None) -> float:
        if logprob is None or not _UNDERFLOW < logprob < 1e-3:
            raise PagellaError(
                f"{self.server.url} gave {logprob} for a log-probability: serve the model in "
                "bfloat16 or float32, and without --logprobs-mode."
            )
        return logprob


def _batches(values: Sequence[T], size: int) -> list[Sequence[T]]:
    return [values[start : start + size] for start in range(0, len(values), size)]
