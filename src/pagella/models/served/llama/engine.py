"""What llama-server adds to the engine: slots, and the likeliest first tokens."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import combinations

from pagella.core.errors import InputError
from pagella.core.requests import Output, Request, Scored, ScoreRequest
from pagella.core.workload import estimate_tokens
from pagella.models.encoding import Encoded, Encoder
from pagella.models.first_token import TOP_TOKENS, score_by_top_tokens, shared_start_error
from pagella.models.served.engine import Engine
from pagella.models.served.llama.client import LlamaApi
from pagella.models.served.llama.tokenizer import Tokenizer

_MOST_CORPUS_TOKENS = 100_000  # about an hour's work for a server that writes 30 tokens a second


def check_corpus_size(requests: Iterable[Request]) -> None:
    tokens = sum(estimate_tokens(request)[0] for request in requests if request.verb == "roll")
    if tokens > _MOST_CORPUS_TOKENS:
        raise InputError(
            f"llama.cpp takes a request for each token of a document, and these have about "
            f"{tokens:,.0f}: choose a --limit that leaves under {_MOST_CORPUS_TOKENS:,}, or use "
            "the model's transformers weights or vLLM."
        )


class LlamaEngine(Engine):
    _client: LlamaApi

    def __init__(
        self, client: LlamaApi, template: str, window: int, bos: bool | None = None
    ) -> None:
        usable = min(window, client.properties.window - 1)  # the server keeps one place free
        super().__init__(client, Encoder(Tokenizer(client, template), usable, bos))

    def answer(
        self, requests: Mapping[str, Request], concurrency: int
    ) -> Iterator[tuple[str, Output]]:
        check_corpus_size(requests.values())
        # Each slot has a cache of its own, so scoring keeps to one.
        is_scoring = next(iter(requests.values())).verb != "generate"
        slots = 1 if is_scoring else min(concurrency, self._client.properties.total_slots)
        return super().answer(requests, slots)

    def _score(self, request: ScoreRequest, encoded: Encoded) -> Scored:
        if not request.first_token:
            return super()._score(request, encoded)
        client, options = self._client, request.continuations
        # White space that all options start with is read, or it would be the likeliest token.
        tokens = list(encoded.tokens)
        for column in zip(*encoded.continuations, strict=False):
            if len(set(column)) > 1 or client.detokenize(column[:1]).strip():
                break
            tokens.append(column[0])
        for (one, first), (other, second) in combinations(zip(options, column, strict=True), 2):
            if first == second:
                raise shared_start_error(one, other)
        candidates = client.next_tokens(tokens, TOP_TOKENS)
        top = [(bytes(candidate.utf8), candidate.logprob) for candidate in candidates]
        scored = score_by_top_tokens(encoded.context.text, options, top)
        return replace(
            scored, truncated=encoded.truncated, path=client.path, prompt_tokens=len(tokens)
        )
