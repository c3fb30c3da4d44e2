"""Log-probabilities of targets, by the tree, by a copied cache or by plain batches."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pagella.models.engine.batches import in_batches, padded
from pagella.models.engine.network import Integers, Network, require_finite
from pagella.models.engine.prefixes import Tokens, Trie, cohorts, length, unpack
from pagella.models.engine.tree import walk


@dataclass(frozen=True, slots=True)
class Target:
    """`tokens` are predicted by the last positions of `inputs`, one each."""

    inputs: Tokens
    tokens: Sequence[int]


@dataclass(frozen=True, slots=True)
class Likelihood:
    logprob: float
    greedy: bool  # every token was the likeliest


Scorer = Callable[[Network, Sequence[Target]], Iterator[tuple[int, Likelihood]]]


def by_tree(network: Network, targets: Sequence[Target]) -> Iterator[tuple[int, Likelihood]]:
    order = sorted(range(len(targets)), key=lambda index: targets[index].inputs)
    counts = np.array([len(targets[index].tokens) for index in order])
    trie = Trie.of([targets[index].inputs for index in order], counts.tolist())

    # One read for each target token, sorted by the node that predicts it.
    nodes = np.concatenate(trie.tails)
    by_node = np.argsort(nodes, kind="stable")
    nodes = nodes[by_node]
    owners = np.repeat(order, counts)[by_node]
    tokens = np.concatenate([targets[index].tokens for index in order])[by_node]

    sums = np.zeros((len(targets), 2))
    waiting = np.bincount(owners)
    for step, wanted, logits in walk(network, trie, np.unique(nodes)):
        here = slice(*nodes.searchsorted([step.nodes.start, step.nodes.stop]))
        rows = wanted.searchsorted(nodes[here])
        np.add.at(sums, owners[here], _read(network, logits, rows, tokens[here]))
        np.subtract.at(waiting, owners[here], 1)
        for index in np.unique(owners[here]).tolist():
            if waiting[index] == 0:
                yield index, _likelihood(sums[index])


def by_batches(
    network: Network, targets: Sequence[Target], alone: bool = False
) -> Iterator[tuple[int, Likelihood]]:
    """Padding goes on the right, where a causal model of any kind cannot see it."""
    readers = _by_inputs(targets)

    def score(batch: Sequence[Tokens]) -> list[tuple[int, Likelihood]]:
        tokens = padded([unpack(inputs) for inputs in batch], 0)
        ends = [row * tokens.shape[1] + length(inputs) for row, inputs in enumerate(batch)]
        readings = [
            (i, end) for inputs, end in zip(batch, ends, strict=True) for i in readers[inputs]
        ]
        return _one_pass(network, tokens, targets, readings, use_cache=False)

    for scored in in_batches(network, list(readers), length, score, 1 if alone else None):
        yield from scored


def by_cache(network: Network, targets: Sequence[Target]) -> Iterator[tuple[int, Likelihood]]:
    """For models that cannot branch: a shared passage is run once, and its cache is copied."""
    readers = _by_inputs(targets)
    sequences, rest = sorted(readers), []
    for cohort in cohorts(sequences, least_saving=1):
        members = [sequences[member] for member in cohort.members]
        indexes = [index for inputs in members for index in readers[inputs]]
        unread = min(length(targets[i].inputs) - len(targets[i].tokens) for i in indexes)
        shared = min(cohort.shared, unread)
        # Continuing one at a time is slower than a batch, unless it saves most of the tokens.
        if 2 * shared * (len(members) - 1) <= sum(map(length, members)) // 2:
            rest += indexes
            continue
        passage = network.tensor(unpack(members[0])[None, :shared])
        cache = network.forward(passage, network.tensor([0]), use_cache=True)[1].cache
        for inputs in members:
            with torch.inference_mode():
                own = copy.deepcopy(cache)
            tokens = unpack(inputs)[None, shared:]
            readings = [(index, tokens.size) for index in readers[inputs]]
            yield from _one_pass(network, tokens, targets, readings, cache=own, use_cache=True)
    for position, likelihood in by_batches(network, [targets[index] for index in rest]):
        yield rest[position], likelihood


def _by_inputs(targets: Sequence[Target]) -> dict[Tokens, list[int]]:
    """Options of one token have the same inputs, and share a row."""
    readers = defaultdict(list)
    for index, target in enumerate(targets):
        readers[target.inputs].append(index)
    return readers


def _one_pass(
    network: Network,
    tokens: Integers,
    targets: Sequence[Target],
    readings: Sequence[tuple[int, int]],  # a target, and where its inputs end in the flat batch
    **inputs: Any,
) -> list[tuple[int, Likelihood]]:
    spans = [np.arange(end - len(targets[index].tokens), end) for index, end in readings]
    reads, rows = np.unique(np.concatenate(spans), return_inverse=True)
    logits = network.logits(network.tensor(tokens), network.tensor(reads), **inputs)
    wanted = np.concatenate([targets[index].tokens for index, _ in readings])
    values = _read(network, logits, rows, wanted)
    parts = np.split(values, np.cumsum([len(span) for span in spans[:-1]], dtype=int))
    return [(i, _likelihood(part.sum(0))) for (i, _), part in zip(readings, parts, strict=True)]


def _read(network: Network, logits: Tensor, rows: Integers, tokens: Integers) -> Any:
    """For each token its log-probability, and 1 if another was likelier: one copy to the host."""
    row, token = network.tensor(rows), network.tensor(tokens)
    logprobs = logits[row, token] - logits.logsumexp(-1)[row]
    values = torch.stack([logprobs, logits.argmax(-1)[row] != token], dim=1).cpu().double().numpy()
    require_finite(values)
    return values


def _likelihood(sums: Any) -> Likelihood:
    return Likelihood(float(sums[0]), bool(sums[1] == 0))
