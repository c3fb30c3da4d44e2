"""Exact log-probabilities from a server that gives them only for the next token."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from pagella.core.errors import PagellaError
from pagella.models.served.llama.client import LlamaApi

_SHORT_LIST, _LONG_LIST = 100, 4000  # the whole vocabulary takes seconds, and is the last resort
_UNDERFLOW = -1e30  # the server's logarithm of zero is the lowest float


class TokenScorer:
    def __init__(self, client: LlamaApi) -> None:
        self._client = client
        self._is_whole = cache(lambda token: "\ufffd" not in client.detokenize([token]))

    def logprobs(self, context: list[int], continuations: Sequence[list[int]]) -> list[float]:
        """Sum each continuation's log-probabilities. Shared first tokens are asked for once."""
        successors: defaultdict[tuple[int, ...], set[int]] = defaultdict(set)
        for tokens in continuations:
            for position, token in enumerate(tokens):
                successors[tuple(tokens[:position])].add(token)
        # In this order each prompt is the last one's start and one token more, which is all
        # that the server then has to read.
        tables = {
            start: self._next_logprobs([*context, *start], successors[start])
            for start in sorted(successors)
        }
        return [
            sum(tables[tuple(tokens[:position])][token] for position, token in enumerate(tokens))
            for tokens in continuations
        ]

    def _next_logprobs(self, prompt: list[int], wanted: set[int]) -> dict[int, float]:
        """Score the wanted tokens. One that is part of a character must turn up in a list."""
        client, logprobs = self._client, dict[int, float]()
        list_sizes = iter((_SHORT_LIST, _LONG_LIST, client.model.vocabulary_size))
        while missing := sorted(wanted - logprobs.keys()):
            whole = [token for token in missing if self._is_whole(token)]
            count = _SHORT_LIST if len(missing) > 1 else 1
            if len(whole) < len(missing):
                count = next(list_sizes, 0)
            candidates = client.next_tokens(prompt, count, next(iter(whole), None)) if count else []
            logprobs |= {top.id: top.logprob for top in candidates if top.id in missing}
            if not count or not logprobs.keys() >= set(whole[:1]):
                raise PagellaError(f"{client.server.url} left a token out: update llama.cpp.")
        if not all(logprob > _UNDERFLOW for logprob in logprobs.values()):
            raise PagellaError(
                "llama.cpp gave a token a probability of zero, or one that is not a number: "
                "check the GGUF file, or try another quantisation."
            )
        return logprobs
