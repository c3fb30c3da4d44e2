"""Answering requests with any llama-server, which is sent the tokens of a local run."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations
from typing import TYPE_CHECKING

from pagella.core.requests import GenerateRequest, Output, Request, Scored, ScoreRequest
from pagella.core.workload import text_of
from pagella.models.first_token import TOP_TOKENS, score_by_top_tokens, shared_start_error
from pagella.models.served.concurrency import answer_concurrently
from pagella.models.served.llama.client import PATH, LlamaApi
from pagella.models.served.llama.generation import generate
from pagella.models.served.llama.scoring import TokenScorer
from pagella.models.served.llama.tokenizer import Tokenizer

if TYPE_CHECKING:
    from pagella.models.encoding import Encoded


class Engine:
    def __init__(
        self, client: LlamaApi, template: str, window: int, bos: bool | None = None
    ) -> None:
        from pagella.models.encoding import Encoder

        self._client, self._scorer = client, TokenScorer(client)
        usable = min(window, client.properties.window - 1)  # the server keeps one place free
        self._encoder = Encoder(Tokenizer(client, template), usable, bos)

    def answer(
        self, requests: Mapping[str, Request], concurrency: int
    ) -> Iterator[tuple[str, Output]]:
        """Answer in the order of the prompts, so that the server's cache reads a passage once."""
        ordered = dict(sorted(requests.items(), key=lambda pair: text_of(pair[1])))
        # Each slot has a cache of its own, so scoring keeps to one.
        is_scoring = next(iter(requests.values())).verb == "score"
        slots = 1 if is_scoring else min(concurrency, self._client.properties.total_slots)
        return answer_concurrently(self._answer_one, ordered, slots)

    def _answer_one(self, request: Request) -> Output:
        if isinstance(request, GenerateRequest):
            encoded = self._encoder.for_writing(request.prompt, request.decoding.max_tokens)
            return generate(self._client, request, encoded, self._encoder.template.end_of_turn)
        assert isinstance(request, ScoreRequest)
        encoded = self._encoder.for_scoring(request.prompt, request.continuations)
        if request.first_token:
            return self._score_first_token(request, encoded)
        if encoded.window:  # each continuation leaves room for another part of the prompt
            logprobs = []
            for option in encoded.continuations:
                context = encoded.tokens[len(option) - 1 - encoded.window :]
                logprobs += self._scorer.logprobs(context, [option])
        else:
            logprobs = self._scorer.logprobs(encoded.tokens, encoded.continuations)
        scored = self._encoder.scored(encoded, logprobs, PATH)
        return replace(scored, prompt_tokens=len(encoded.tokens))

    def _score_first_token(self, request: ScoreRequest, encoded: "Encoded") -> Scored:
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
        return replace(scored, truncated=encoded.truncated, path=PATH, prompt_tokens=len(tokens))
