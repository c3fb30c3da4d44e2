"""Batches of like length under a budget of tokens, which shrinks if memory runs out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from pagella.models.local.engine.network import Integers, Network
from pagella.models.local.hardware import is_out_of_memory

T = TypeVar("T")
R = TypeVar("R")


def with_oom_retry(
    network: Network, jobs: Iterable[T], work: Callable[[Sequence[T]], Iterable[tuple[T, R]]]
) -> Iterator[tuple[T, R]]:
    """Yield each job with its result. If memory runs out, do the rest in smaller passes."""
    waiting = dict.fromkeys(jobs)
    while waiting:
        try:
            for job, result in work(list(waiting)):
                del waiting[job]
                yield job, result
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            network.shrink_passes(error)


def in_batches(
    network: Network, jobs: Sequence[T], size: Callable[[T], int], most: int | None = None
) -> Iterator[Sequence[T]]:
    """Batch the jobs, longest first, so that a job that cannot fit fails at the start."""
    ordered, start = sorted(jobs, key=size, reverse=True), 0
    while start < len(ordered):
        count = most or max(network.pass_tokens // size(ordered[start]), 1)
        yield ordered[start : start + count]
        start += count


def padded(rows: Sequence[Integers | Sequence[int]], filler: int, left: bool = False) -> Integers:
    width = max(map(len, rows))
    batch = np.full((len(rows), width), filler, dtype=np.int64)
    for line, row in zip(batch, rows, strict=True):
        start = width - len(row) if left else 0
        line[start : start + len(row)] = row
    return batch
