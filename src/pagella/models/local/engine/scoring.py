"""Log-probabilities of targets, by the tree, by a copied cache or by plain batches."""

import copy
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pagella.models.local.engine.network import ROWS_OF_LOGITS, Integers, Network, require_finite
from pagella.models.local.engine.prefixes import Tokens, Trie, cohorts, length, unpack
from pagella.models.local.engine.tree import walk


@dataclass(frozen=True, slots=True)
class Target:
    """`tokens` are predicted by the last positions of `inputs`, one each."""

    inputs: Tokens
    tokens: Sequence[int]


@dataclass(frozen=True, slots=True)
class Likelihood:
    logprob: float
    greedy: bool  # every token was the likeliest


Options = Sequence[Sequence[int]]


def tokens_in(targets: Sequence[Target]) -> int:
    return sum(map(length, {target.inputs for target in targets}))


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
    for step, read_nodes, logits in walk(network, trie, np.unique(nodes)):
        here = slice(*nodes.searchsorted([step.nodes.start, step.nodes.stop]))
        rows = read_nodes.searchsorted(nodes[here])
        np.add.at(sums, owners[here], _read_logits(network, logits, rows, tokens[here]))
        del logits  # or they would lie beside the next pass's
        np.subtract.at(waiting, owners[here], 1)
        for index in np.unique(owners[here]).tolist():
            if waiting[index] == 0:
                yield index, _likelihood(sums[index])


def by_batches(
    network: Network, targets: Sequence[Target], alone: bool = False
) -> Iterator[tuple[int, Likelihood]]:
    """Score in plain batches, padded on the right, where no causal model can see the padding."""
    readers = _by_inputs(targets)
    for batch in network.in_batches(list(readers), length, (lambda _: 1) if alone else None):
        rows = [(unpack(inputs), readers[inputs]) for inputs in batch]
        yield from _score_rows(network, targets, rows, use_cache=False)


def by_cache(network: Network, targets: Sequence[Target]) -> Iterator[tuple[int, Likelihood]]:
    """Score by running a shared passage once and copying its cache, where a tree will not do."""
    readers = _by_inputs(targets)

    def unread(inputs: Tokens) -> int:
        return length(inputs) - max(len(targets[index].tokens) for index in readers[inputs])

    def continued(members: Sequence[Tokens], shared: int) -> Iterator[tuple[int, Likelihood]]:
        def rows_of(tail: int) -> int:
            if not (network.on_gpu and shared):
                return 1
            return min(network.pass_tokens // tail, network.affordable_rows(shared + tail))

        passage = _extend_cache(network, None, unpack(members[0])[:shared])
        for batch in network.in_batches(members, lambda inputs: length(inputs) - shared, rows_of):
            cache, longest = _copy_cache(network, passage, len(batch)), batch[0]
            # What is too long for one pass is alone in its batch, and is read in several.
            last = max(shared, min(unread(longest), length(longest) - network.pass_tokens))
            cache = _extend_cache(network, cache, unpack(longest)[shared:last])
            rows = [(unpack(inputs)[last:], readers[inputs]) for inputs in batch]
            yield from _score_rows(network, targets, rows, cache=cache, use_cache=True)

    sequences, rest = sorted(readers), []
    for cohort in cohorts(sequences, least_saving=1):
        members = [sequences[member] for member in cohort.members]
        shared = min(cohort.shared, *map(unread, members))
        # Continuing takes more passes than a plain batch, so it must save most of the tokens.
        if 2 * shared * (len(members) - 1) > sum(map(length, members)) // 2:
            yield from continued(members, shared)
            continue
        for inputs in members:
            if length(inputs) > network.pass_tokens:
                yield from continued([inputs], 0)
            else:
                rest += readers[inputs]
    for position, likelihood in by_batches(network, [targets[index] for index in rest]):
        yield rest[position], likelihood


def _score_rows(
    network: Network,
    targets: Sequence[Target],
    rows: Sequence[tuple[Integers, list[int]]],
    **inputs: Any,
) -> Iterator[tuple[int, Likelihood]]:
    """Score one batch. A row is its tokens, and the targets that end where they do."""
    batch = network.padded([tokens for tokens, _ in rows])
    width = batch.shape[1]
    ends = {i: n * width + len(tokens) for n, (tokens, readers) in enumerate(rows) for i in readers}
    options = [targets[index].tokens for index in ends]
    return zip(ends, score_pass(network, batch, options, [*ends.values()], **inputs), strict=True)


@torch.inference_mode()
def _copy_cache(network: Network, cache: Any, rows: int) -> Any:
    copied = copy.deepcopy(cache)
    if rows > 1:
        copied.reorder_cache(network.tensor([0] * rows))  # as for beams, which any cache can do
    return copied


def _extend_cache(network: Network, cache: Any, tokens: Integers) -> Any:
    """Extend the model's own cache with these tokens, a pass at a time."""
    for start in range(0, len(tokens), network.pass_tokens):
        piece = network.tensor(tokens[None, start : start + network.pass_tokens])
        cache = network.forward(piece, network.tensor([0]), cache=cache, use_cache=True)[1].cache
    return cache


def _by_inputs(targets: Sequence[Target]) -> dict[Tokens, list[int]]:
    """Group the targets by their inputs. Options of one token share theirs, and so a row."""
    readers = defaultdict(list)
    for index, target in enumerate(targets):
        readers[target.inputs].append(index)
    return readers


def score_pass(
    network: Network, tokens: Tensor | None, options: Options, ends: Sequence[int], **inputs: Any
) -> list[Likelihood]:
    """Score each option by the positions just before its end, counted along the flat batch."""
    spans = [np.arange(end - len(ids), end) for ids, end in zip(options, ends, strict=True)]
    reads, rows = np.unique(np.concatenate(spans), return_inverse=True)
    logits = network.logits(tokens, network.tensor(reads), **inputs)
    values = _read_logits(network, logits, rows, np.concatenate(options))
    parts = np.split(values, np.cumsum([len(span) for span in spans[:-1]], dtype=int))
    return [_likelihood(part.sum(0)) for part in parts]


def _read_logits(network: Network, logits: Tensor, rows: Integers, tokens: Integers) -> Any:
    """Give each token's log-probability, and 1 if another was likelier, in one copy to the host."""
    row, token = network.tensor(rows), network.tensor(tokens)
    totals = torch.cat([some.logsumexp(-1) for some in logits.split(ROWS_OF_LOGITS)])
    logprobs = logits[row, token] - totals[row]
    values = torch.stack([logprobs, logits.argmax(-1)[row] != token], dim=1).cpu().double().numpy()
    require_finite(values)
    return values


def _likelihood(sums: Any) -> Likelihood:
    return Likelihood(float(sums[0]), bool(sums[1] == 0))
