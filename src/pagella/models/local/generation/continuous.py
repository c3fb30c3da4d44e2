"""Decoding many replies together. Prompts come from the tree, and a finished row is refilled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from pagella.models.local.engine.network import ROWS_OF_LOGITS, Integers, Network
from pagella.models.local.engine.prefixes import Trie, cohorts, pack
from pagella.models.local.engine.routes import tolerance
from pagella.models.local.engine.tree import KVCache, walk
from pagella.models.local.generation.reply import Reply, advance
from pagella.models.local.generation.rows import Rows
from pagella.models.local.hardware import free_memory

# Tokens. A batch of its own reads all the weights again, which costs more than a smaller saving.
_LEAST_SAVING = 8192


@dataclass(frozen=True)
class _Prefilled:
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
