"""Token sequences, and the prefixes that they share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np
from numpy.typing import NDArray

# Big-endian bytes sort as the tokens do, compare fast, and take four bytes a token.
Tokens = bytes
_TOKEN = np.dtype(">u4")
_WORTH_SHARING = 32  # tokens


def pack(tokens: Iterable[int]) -> Tokens:
    return np.fromiter(tokens, _TOKEN).tobytes()


def unpack(tokens: Tokens) -> NDArray[np.int64]:
    return np.frombuffer(tokens, _TOKEN).astype(np.int64)


def length(tokens: Tokens) -> int:
    return len(tokens) // _TOKEN.itemsize


def pieces(tokens: Tokens, size: int) -> list[Tokens]:
    step = size * _TOKEN.itemsize
    return [tokens[start : start + step] for start in range(0, len(tokens), step)]


def common_length(first: Tokens, second: Tokens) -> int:
    shorter = min(length(first), length(second))
    differ = np.frombuffer(first, np.uint32, shorter) != np.frombuffer(second, np.uint32, shorter)
    return int(differ.argmax()) if differ.any() else shorter


@dataclass(frozen=True)
class Trie:
    """Every distinct prefix as a node, in depth-first order. A node's depth is its position."""

    tokens: NDArray[np.int64]
    depths: NDArray[np.int64]
    tails: list[NDArray[np.int64]]  # for each sequence, the nodes of its last tokens

    @classmethod
    def of(cls, sequences: Sequence[Tokens], tail_lengths: Sequence[int]) -> "Trie":
        """Build it from sorted `sequences`: each adds what it does not share with the last."""
        tokens, depths, tails = [], [], []
        path = np.zeros(max(map(length, sequences)), dtype=np.int64)
        previous, size = b"", 0
        for sequence, tail in zip(sequences, tail_lengths, strict=True):
            shared, end = common_length(previous, sequence), length(sequence)
            path[shared:end] = np.arange(size, size + end - shared)
            tokens.append(unpack(sequence)[shared:].copy())
            depths.append(np.arange(shared, end))
            tails.append(path[end - tail : end].copy())
            previous, size = sequence, size + end - shared
        return cls(np.concatenate(tokens), np.concatenate(depths), tails)


def lineage(depths: NDArray[np.int64], node: int) -> NDArray[np.int64]:
    """List a node's ancestors and itself: going backwards, each node shallower than all since."""
    shallowest = np.minimum.accumulate(depths[node::-1])[::-1]
    return np.append(np.flatnonzero(shallowest[:-1] < shallowest[1:]), node)


@dataclass(frozen=True)
class Cohort:
    members: range
    shared: int  # tokens


def cohorts(sequences: Sequence[Tokens], least_saving: int) -> list[Cohort]:
    """Cut sorted sequences into runs that mostly repeat one prefix, and the stretches between.

    A run stands apart only if sharing its prefix saves `least_saving` tokens.
    """

    def cohort(members: range) -> Cohort:
        return Cohort(members, common_length(sequences[members[0]], sequences[members[-1]]))

    def stands_apart(run: range) -> bool:
        return (len(run) - 1) * cohort(run).shared >= least_saving

    starts = [0] + [
        position
        for position, (previous, sequence) in enumerate(pairwise(sequences), 1)
        if common_length(previous, sequence) < max(_WORTH_SHARING, length(sequence) // 2)
    ]
    runs = [range(*ends) for ends in pairwise([*starts, len(sequences)])]
    stretches: list[range] = []
    for apart, group in groupby(runs, stands_apart):
        alike = list(group)
        stretches += alike if apart else [range(alike[0].start, alike[-1].stop)]
    return list(map(cohort, stretches))
