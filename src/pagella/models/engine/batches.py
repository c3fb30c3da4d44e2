"""Batches of like length under a budget of tokens, which shrinks if memory runs out."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import torch

from pagella.models.engine.network import Integers, Network

T = TypeVar("T")
R = TypeVar("R")


def in_batches(
    network: Network,
    jobs: Sequence[T],
    size: Callable[[T], int],
    run: Callable[[Sequence[T]], R],
    most: int | None = None,
) -> Iterator[R]:
    """Longest first, so that a job that cannot fit fails at the start."""
    ordered, start = sorted(jobs, key=size, reverse=True), 0
    while start < len(ordered):
        width = size(ordered[start])
        batch = ordered[start : start + (most or max(network.pass_tokens // width, 1))]
        try:
            result = run(batch)
        except torch.OutOfMemoryError as error:
            network.shrink_passes(error, width * len(batch) if len(batch) > 1 else 0)
            most = most and max(most // 2, 1)
            continue
        yield result
        start += len(batch)


def padded(rows: Sequence[Integers | Sequence[int]], filler: int, left: bool = False) -> Integers:
    width = max(map(len, rows))
    batch = np.full((len(rows), width), filler, dtype=np.int64)
    for line, row in zip(batch, rows, strict=True):
        start = width - len(row) if left else 0
        line[start : start + len(row)] = row
    return batch
