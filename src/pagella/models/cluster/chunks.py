"""Cutting requests into chunks for workers, where neighbours have the least in common."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from typing import Any

from pagella.core.requests import FillRequest, ParseRequest, Request

# A chunk holds from half to twice its nominal size. The range of the smallest spans the longest
# run of questions on one Invalsi passage, and the largest bounds what a dead worker takes along.
_SMALLEST = 16
_LARGEST = {"score": 256, "fill": 256, "generate": 64}
_WORTH_SHARING = 32  # characters


def in_chunks(requests: Mapping[str, Request], workers: int) -> Iterator[dict[str, Request]]:
    """Chunks shrink as the work runs out, so that the workers finish together."""
    keys = sorted(requests, key=lambda key: _order(requests[key]))

    def shared_at(cut: int) -> int:
        if cut == len(keys):
            return 0
        return _shared(_text(requests[keys[cut - 1]]), _text(requests[keys[cut]]))

    start = 0
    while left := len(keys) - start:
        size = min(max(left // (4 * workers), _SMALLEST), _LARGEST[requests[keys[start]].verb])
        cuts = range(min(size // 2, left), min(2 * size, left) + 1)
        *_, length = min((shared_at(start + cut), abs(cut - size), cut) for cut in cuts)
        yield {key: requests[key] for key in keys[start : start + length]}
        start += length


def _order(request: Request) -> tuple[Any, ...]:
    """As the texts would sort, without a copy of each."""
    if isinstance(request, FillRequest | ParseRequest):
        return (_text(request),)
    prompt = request.prompt
    return prompt.system, prompt.examples, prompt.text, prompt.reply_start


def _text(request: Request) -> str:
    if isinstance(request, FillRequest):
        return "".join(request.pieces)
    return request.text if isinstance(request, ParseRequest) else request.prompt.plain()


def _shared(first: str, second: str) -> int:
    """The length of the common prefix, in steps that are worth sharing."""
    ends = range(_WORTH_SHARING, len(first) + _WORTH_SHARING, _WORTH_SHARING)
    return bisect_left(ends, True, key=lambda end: first[:end] != second[:end])
