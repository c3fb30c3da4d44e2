"""Exact log-probabilities from a server that gives them only for the next token."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from pagella.core.errors import PagellaError
from pagella.models.served.llama.client import Client

_SHORT_LIST, _LONG_LIST = 100, 4000  # the whole vocabulary takes seconds, and is the last resort
_UNDERFLOW = -1e30  # the server's logarithm of zero is the lowest float


class Scorer:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._is_whole = cache(lambda token: "\ufffd" not in client.detokenize([token]))

    def logprobs(self, context: list[int], continuations: Sequence[list[int]]) -> list[float]:
        following: defaultdict[tuple[int, ...], set[int]] = defaultdict(set)
        for tokens in continuations:
            for place, token in enumerate(tokens):
                following[tuple(tokens[:place])].add(token)
        # In this order each prompt is the last one's start and one token more, which is all
        # that the server then has to read.
        found = {
            start: self._after([*context, *start], following[start]) for start in sorted(following)
        }
        return [
            sum(found[tuple(tokens[:place])][token] for place, token in enumerate(tokens))
            for tokens in continuations
        ]

    def _after(self, prompt: list[int], wanted: set[int]) -> dict[int, float]:
        """A whole token can be asked for by name. Part of a character must turn up in a list."""
        client, found = self._client, dict[int, float]()
        lists = iter((_SHORT_LIST, _LONG_LIST, client.vocabulary_size))
        while missing := sorted(wanted - found.keys()):
            whole = [token for token in missing if self._is_whole(token)]
            count = _SHORT_LIST if len(missing) > 1 else 1
            if len(whole) < len(missing):
                count = next(lists, 0)
            listed = client.next_tokens(prompt, count, next(iter(whole), None)) if count else []
            found |= {each.id: each.logprob for each in listed if each.id in missing}
            if not count or not found.keys() >= set(whole[:1]):
                raise PagellaError(f"{client.server.url} left a token out: update llama.cpp.")
        if not all(logprob > _UNDERFLOW for logprob in found.values()):
            raise PagellaError(
                "llama.cpp gave a token a probability of zero, or one that is not a number: "
                "check the GGUF file, or try another quantisation."
            )
        return found
