"""Estimating the work that requests take, before any model has seen them."""

from bisect import bisect_left
from collections.abc import Mapping
from typing import Any

from pagella.core.requests import (
    FillRequest,
    GenerateRequest,
    ParseRequest,
    Request,
    ScoreRequest,
    pictures_of,
)

CHARACTERS_A_TOKEN = 3  # of Italian; a tokenizer made for English takes fewer
_WORTH_SHARING = 32  # characters
_TOKENS_A_PICTURE = 1000


def in_reading_order(requests: Mapping[str, Request]) -> list[str]:
    """Sort the keys as their requests' texts would sort, without building those texts."""

    def order(key: str) -> tuple[Any, ...]:
        if isinstance(request := requests[key], FillRequest | ParseRequest):
            return (text_of(request),)
        prompt = request.prompt
        return prompt.system, prompt.examples, prompt.text, prompt.reply_start

    return sorted(requests, key=order)


def text_of(request: Request) -> str:
    if isinstance(request, FillRequest):
        return "".join(request.pieces)
    return request.text if isinstance(request, ParseRequest) else request.prompt.plain()


def shared_length(first: str, second: str) -> int:
    """Measure two texts' common prefix, rounded down to steps that are worth sharing."""
    ends = range(_WORTH_SHARING, len(first) + _WORTH_SHARING, _WORTH_SHARING)
    same = bisect_left(ends, True, key=lambda end: first[:end] != second[:end])
    return min(same * _WORTH_SHARING, len(first))


def estimate_tokens(request: Request, server_calls: int = 0) -> tuple[float, int]:
    """Estimate the tokens that a request reads, and the most that it writes.

    A server reads the prompt again at each call, and writes a token even to score.
    """
    characters = max(server_calls, 1) * len(text_of(request))
    if isinstance(request, ScoreRequest):
        characters += sum(map(len, request.continuations))
    written = request.decoding.max_tokens if isinstance(request, GenerateRequest) else server_calls
    return characters / CHARACTERS_A_TOKEN, written


def tokens_of(requests: Mapping[str, Request]) -> dict[str, int]:
    """Estimate each request's share of the work. A shared passage or picture counts once."""
    tokens, previous, pictures = {}, "", set[str]()
    for key in in_reading_order(requests):
        text = text_of(request := requests[key])
        shared = shared_length(text, previous) if request.verb in ("score", "generate") else 0
        new_pictures = set(pictures_of(request)) - pictures
        read, written = estimate_tokens(request)
        read += _TOKENS_A_PICTURE * len(new_pictures) - shared / CHARACTERS_A_TOKEN
        tokens[key], previous = 1 + int(read) + written, text
        pictures |= new_pictures
    return tokens
