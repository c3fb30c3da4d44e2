"""How much work requests are, judged before any model has seen them."""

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
    """As their texts would sort, without a copy of each."""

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
    """Of their common prefix, in steps that are worth sharing."""
    ends = range(_WORTH_SHARING, len(first) + _WORTH_SHARING, _WORTH_SHARING)
    same = bisect_left(ends, True, key=lambda end: first[:end] != second[:end])
    return min(same * _WORTH_SHARING, len(first))


def tokens_of(requests: Mapping[str, Request]) -> dict[str, int]:
    """About how many each adds to those before it. A passage counts once, a reply at its limit."""
    found, before, seen = {}, "", set[str]()
    for key in in_reading_order(requests):
        text = text_of(request := requests[key])
        characters, tokens = len(text), _TOKENS_A_PICTURE * len({*pictures_of(request)} - seen)
        if isinstance(request, ScoreRequest):
            characters += sum(map(len, request.continuations)) - shared_length(text, before)
        elif isinstance(request, GenerateRequest):
            characters -= shared_length(text, before)
            tokens += request.decoding.max_tokens
        found[key], before = 1 + tokens + characters // CHARACTERS_A_TOKEN, text
        seen.update(pictures_of(request))
    return found
