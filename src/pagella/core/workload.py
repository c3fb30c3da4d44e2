"""Estimating the work that requests take, and dividing it, before any model has seen them."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from typing import Any

from pagella.core.requests import (
    FillRequest,
    GenerateRequest,
    ParseRequest,
    Request,
    RollingRequest,
    ScoreRequest,
    pictures_of,
)

CHARACTERS_A_TOKEN = 3  # of Italian; a tokenizer made for English takes fewer
_WORTH_SHARING = 32  # characters
_TOKENS_A_PICTURE = 1000
# A chunk holds from half to twice its nominal size. The range of the smallest spans the longest
# run of questions on one Invalsi passage, and the largest bounds what a dead worker takes along.
_SMALLEST = 16
_LARGEST = {"score": 256, "roll": 16, "fill": 256, "generate": 64}


def _in_reading_order(requests: Mapping[str, Request]) -> list[str]:
    """Sort the keys as their requests' texts would sort, without building those texts."""

    def order(key: str) -> tuple[Any, ...]:
        if isinstance(request := requests[key], FillRequest | RollingRequest | ParseRequest):
            return (text_of(request),)
        prompt = request.prompt
        return prompt.system, prompt.examples, prompt.text, prompt.reply_start

    return sorted(requests, key=order)


def text_of(request: Request) -> str:
    if isinstance(request, FillRequest):
        return "".join(request.pieces)
    if isinstance(request, RollingRequest | ParseRequest):
        return request.text
    return request.prompt.plain()


def _shared_length(first: str, second: str) -> int:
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
    for key in _in_reading_order(requests):
        text = text_of(request := requests[key])
        shared = _shared_length(text, previous) if request.verb in ("score", "generate") else 0
        new_pictures = set(pictures_of(request)) - pictures
        read, written = estimate_tokens(request)
        read += _TOKENS_A_PICTURE * len(new_pictures) - shared / CHARACTERS_A_TOKEN
        tokens[key], previous = 1 + int(read) + written, text
        pictures |= new_pictures
    return tokens


def split_into_chunks(
    requests: Mapping[str, Request], workers: int
) -> Iterator[dict[str, Request]]:
    """Cut where neighbours share least. Chunks shrink, so that the workers finish together."""
    keys = _in_reading_order(requests)

    def shared_at(cut: int) -> int:
        if cut == len(keys):
            return 0
        return _shared_length(text_of(requests[keys[cut - 1]]), text_of(requests[keys[cut]]))

    start = 0
    while remaining := len(keys) - start:
        size = min(max(remaining // (4 * workers), _SMALLEST), _LARGEST[requests[keys[start]].verb])
        cuts = range(min(size // 2, remaining), min(2 * size, remaining) + 1)
        *_, length = min((shared_at(start + cut), abs(cut - size), cut) for cut in cuts)
        yield {key: requests[key] for key in keys[start : start + length]}
        start += length
