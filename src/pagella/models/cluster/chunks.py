"""Cutting requests into chunks for workers, where neighbours have the least in common."""

from collections.abc import Iterator, Mapping

from pagella.core.requests import Request
from pagella.core.workload import in_reading_order, shared_length, text_of

# A chunk holds from half to twice its nominal size. The range of the smallest spans the longest
# run of questions on one Invalsi passage, and the largest bounds what a dead worker takes along.
_SMALLEST = 16
_LARGEST = {"score": 256, "fill": 256, "generate": 64}


def split_into_chunks(
    requests: Mapping[str, Request], workers: int
) -> Iterator[dict[str, Request]]:
    """Chunks shrink as the work runs out, so that the workers finish together."""
    keys = in_reading_order(requests)

    def shared_at(cut: int) -> int:
        if cut == len(keys):
            return 0
        return shared_length(text_of(requests[keys[cut - 1]]), text_of(requests[keys[cut]]))

    start = 0
    while remaining := len(keys) - start:
        size = min(max(remaining // (4 * workers), _SMALLEST), _LARGEST[requests[keys[start]].verb])
        cuts = range(min(size // 2, remaining), min(2 * size, remaining) + 1)
        *_, length = min((shared_at(start + cut), abs(cut - size), cut) for cut in cuts)
        yield {key: requests[key] for key in keys[start : start + length]}
        start += length
