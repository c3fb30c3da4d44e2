"""Decoding many replies together. Prompts come from the tree, and a finished row is refilled."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pagella.models.local.engine.attention import Layer, Part, merged
from pagella.models.local.engine.matmul import float32_product
from pagella.models.local.engine.network import ROWS_OF_LOGITS, Integers, Network
from pagella.models.local.engine.prefixes import Trie, cohorts, pack
from pagella.models.local.engine.routes import tolerance
from pagella.models.local.engine.tree import KVCache, walk
from pagella.models.local.generation.reply import Reply, advance
from pagella.models.local.hardware import free_memory

# Tokens. A batch of its own reads all the weights again, which costs more than a smaller saving.
_LEAST_SAVING = 8192
_GROWTH = 32  # tokens


class Rows:
    """Attention for one new token in each row. The prefix is stored once, and read once a step."""

    def __init__(self, capacity: int, longest: int, memory: KVCache, prefix: Integers) -> None:
        self.start = len(prefix)
        self.shared: KVCache = {
            layer: (keys[:, prefix], values[:, prefix]) for layer, (keys, values) in memory.items()
        }

        def rows(like: Tensor) -> Tensor:
            return like.new_empty(capacity, like.shape[0], longest, like.shape[2])

        self.by_row: KVCache = {layer: (rows(k), rows(v)) for layer, (k, v) in memory.items()}
        self._cleared = 0
        self.lengths: list[int] = []  # of each row, after the prefix
        self._steps: dict[tuple[int | None, torch.device], tuple[Tensor, Tensor, Tensor]] = {}

    def add(self, memory: KVCache, slots: Integers) -> None:
        """Start a row with a copy of its prompt after the prefix."""
        self._reserve(len(slots))
        index = torch.from_numpy(slots)
        for layer, stored in memory.items():
            for source, rows in zip(stored, self.by_row[layer], strict=True):
                index = index.to(source.device)
                rows[len(self.lengths), :, : len(slots)] = source[:, index]
        self.lengths.append(len(slots))

    def remove(self, row: int) -> None:
        """Remove a row by moving the last one into its place."""
        moved = self.lengths.pop()
        if row < len(self.lengths):
            self.lengths[row] = moved
            for rows in self._tensors():
                rows[row, :, :moved] = rows[len(self.lengths), :, :moved]

    def extend(self) -> list[int]:
        """Make room for a token in every row, and return those tokens' positions."""
        self.lengths = [length + 1 for length in self.lengths]
        self._reserve(max(self.lengths))
        self._steps.clear()
        return [self.start + length - 1 for length in self.lengths]

    def __call__(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        count, heads, _, size = query.shape
        rows, columns, mask = self._step(layer.window, query.device)
        keys, values = (cache[:count, :, : max(self.lengths)] for cache in self.by_row[layer])
        keys[rows, :, columns], values[rows, :, columns] = key[:, :, 0], value[:, :, 0]
        shared_keys, shared_values = self.shared[layer]

        # The queries as (rows, heads of keys, query heads that share one, size).
        query = query.reshape(count, len(shared_keys), -1, size)
        if layer.can_attend_in_parts(query, self.start):
            row_part = layer.attend_to_part(query, keys, values, mask[..., self.start :])
            return self._with_the_prefix(layer, query, row_part).reshape(count, 1, heads, -1)
        scores = [_by_head(query, shared_keys.mT), float32_product(query, keys.mT)]
        weights = layer.capped(torch.cat(scores, -1).mul_(layer.scale)).add_(mask)
        weights = weights.softmax(-1).to(query.dtype)
        mixed = _by_head(weights[..., : self.start], shared_values)
        mixed += float32_product(weights[..., self.start :], values)
        return mixed.to(query.dtype).reshape(count, 1, heads, -1)

    def _with_the_prefix(self, layer: Layer, query: Tensor, row_part: Part) -> Tensor:
        if not self.start:
            return row_part[0]
        keys, values = self.shared[layer]
        folded = query.transpose(0, 1).flatten(1, 2)
        prefix_part = layer.attend_to_part(folded[None], keys[None], values[None])
        mixed, weight = (x[0].unflatten(1, (len(query), -1)).transpose(0, 1) for x in prefix_part)
        return merged(row_part, (mixed, weight))

    def _step(self, window: int | None, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
        """Return the new tokens' rows, columns and mask, which many layers have in common."""
        if (window, device) not in self._steps:
            columns = torch.tensor(self.lengths) - 1
            behind = self.start + columns[:, None] - torch.arange(self.start + max(self.lengths))
            hidden = (behind < 0) | (behind >= (window or torch.inf))
            rows = torch.arange(len(columns), device=device)
            mask = torch.where(hidden, -torch.inf, 0.0)[:, None, None]
            self._steps[window, device] = rows, columns.to(device), mask.to(device)
        return self._steps[window, device]

    def _reserve(self, length: int) -> None:
        """Clear only what is about to be read: memory never touched costs a CPU nothing."""
        if length > self._cleared:
            for rows in self._tensors():
                rows[:, :, self._cleared : length + _GROWTH] = 0
            self._cleared = length + _GROWTH

    def _tensors(self) -> Iterator[Tensor]:
        return (rows for stored in self.by_row.values() for rows in stored)


def _by_head(rows: Tensor, shared: Tensor) -> Tensor:
    """Multiply all rows by their head's matrix, reading that matrix once for them all."""
    product = float32_product(rows.transpose(0, 1).flatten(1, 2), shared)
    return product.view(len(shared), len(rows), rows.shape[2], shared.shape[2]).transpose(0, 1)


class _Prefilled(NamedTuple):
    """A reply with its first token. Its prompt is in `memory` until the next one is taken."""

    reply: Reply
    memory: KVCache
    slots: Integers


@torch.inference_mode()
def write_continuously(network: Network, replies: Sequence[Reply]) -> Iterator[Reply]:
    replies = sorted(replies, key=lambda reply: reply.prompt.tokens)
    prompts = [pack(reply.prompt.tokens) for reply in replies]
    prefilled = _prefill(network, replies, Trie.of(prompts, [1] * len(prompts)))
    decoder = network.for_decoding()
    for cohort in cohorts(prompts, _LEAST_SAVING):
        members = [replies[member] for member in cohort.members]
        yield from _decode(decoder, members, cohort.shared, islice(prefilled, len(members)))


@torch.inference_mode()
def decoding_agrees(network: Network) -> bool:
    """Whether decoding two rows after a shared prefix agrees with one plain pass for each."""
    words = np.random.default_rng(1).integers(min(network.config.vocab_size, 5000), size=14)
    texts, steps = sorted([words[:9].tolist(), [*words[:3].tolist(), *words[9:].tolist()]]), 3
    expected = []
    for text in texts:
        reads = network.tensor(range(len(text))[-steps:])
        expected.append(network.logits(network.tensor([text]), reads, use_cache=False))
    try:
        trie = Trie.of([pack(text[:-steps]) for text in texts], [1, 1])
        [(step, _, _)] = walk(network, trie, trie.tails[0])
        paths = [step.path(node) for [node] in trie.tails]
        rows = Rows(2, len(words), step.memory, paths[0][:3])
        for path in paths:
            rows.add(step.memory, path[3:])
        decoded = [_step(network, rows, [text[n] for text in texts]) for n in range(-steps, 0)]
    except Exception:  # whatever an unknown architecture raises, transformers still serves it
        return False
    errors = torch.stack(decoded).log_softmax(-1) - torch.stack(expected, dim=1).log_softmax(-1)
    return float(errors.abs().mean()) <= tolerance(network)


def _prefill(network: Network, replies: Sequence[Reply], trie: Trie) -> Iterator[_Prefilled]:
    """Read all the prompts in one walk, so that each distinct prefix is computed once."""
    ends = np.concatenate(trie.tails)
    for step, read_nodes, logits in walk(network, trie, np.unique(ends)):
        here = range(*ends.searchsorted([step.nodes.start, step.nodes.stop]))
        for first in here[::ROWS_OF_LOGITS]:
            batch = here[first - here.start :][:ROWS_OF_LOGITS]
            rows: Tensor = network.tensor(read_nodes.searchsorted(ends[batch]))
            advance([replies[member] for member in batch], logits[rows])
        del logits  # or they would stay while the replies are decoded
        for member in here:
            yield _Prefilled(replies[member], step.memory, step.path(ends[member]))


def _decode(
    network: Network, members: Sequence[Reply], shared: int, arrivals: Iterator[_Prefilled]
) -> Iterator[Reply]:
    arrival = next(arrivals, None)
    assert arrival is not None
    longest = max(reply.longest for reply in members) - shared
    affordable = _affordable_tokens(network, arrival.memory) // longest
    capacity = max(1, min(network.most_rows, len(members), affordable))
    rows = Rows(capacity, longest, arrival.memory, arrival.slots[:shared])
    live: list[Reply] = []
    while arrival or live:
        while arrival and len(live) < capacity:
            if arrival.reply.finished:
                yield arrival.reply
            else:
                rows.add(arrival.memory, arrival.slots[shared:])
                live.append(arrival.reply)
            arrival = next(arrivals, None)
        if live:
            advance(live, _step(network, rows, [reply.tokens[-1] for reply in live]))
        for row in reversed(range(len(live))):
            if live[row].finished:
                yield live[row]
                rows.remove(row)
                live[row] = live[-1]
                live.pop()


def _step(network: Network, rows: Rows, tokens: Sequence[int]) -> Tensor:
    """Add a token to each row, and give the logits of the next."""
    inputs, positions = (network.tensor(values)[:, None] for values in (tokens, rows.extend()))
    return network.attending(rows, inputs, positions, network.tensor(range(len(tokens))))


def _affordable_tokens(network: Network, memory: KVCache) -> int:
    token_bytes = sum(tensor[:, 0].nbytes for stored in memory.values() for tensor in stored)
    share = 0.5 if network.device.type == "cuda" else 0.2
    return int(share * free_memory(network.device) / token_bytes)
