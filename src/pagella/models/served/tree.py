"""Scoring continuations by a server's next-token probabilities: a request for each tree node."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

Node = tuple[int, ...]  # the tokens after the context


def nodes_of(continuations: Sequence[list[int]]) -> dict[Node, set[int]]:
    """Map each node of the continuations' prefix tree, depth first, to the tokens after it."""
    successors: defaultdict[Node, set[int]] = defaultdict(set)
    for tokens in continuations:
        for position, token in enumerate(tokens):
            successors[tuple(tokens[:position])].add(token)
    return dict(sorted(successors.items()))


def sum_paths(
    continuations: Sequence[list[int]], logprobs: Mapping[Node, Mapping[int, float]]
) -> list[float]:
    return [
        sum(logprobs[tuple(tokens[:position])][token] for position, token in enumerate(tokens))
        for tokens in continuations
    ]
