"""Decoding many replies together. Prompts come from the tree, and a finished row is refilled."""

from collections.abc import Iterator, Sequence
from heapq import nlargest
from itertools import chain, islice

import numpy as np
import torch
from torch import Tensor

from pagella.models.local.engine.network import ROWS_OF_LOGITS, Network
from pagella.models.local.engine.prefixes import Tokens, Trie, cohorts, common_length, pack
from pagella.models.local.engine.routes import fault_in
from pagella.models.local.engine.tree import KVCache, walk
from pagella.models.local.generation.pages import PAGE, Pages
from pagella.models.local.generation.reply import Reply, advance
from pagella.models.local.generation.rows import Prefill, Rows
from pagella.models.local.hardware import bytes_by_device

# Tokens. A batch of its own reads all the weights again, which costs more than a smaller saving.
_LEAST_SAVING = 8192

_Arrivals = Iterator[tuple[Reply, Prefill]]  # each reply has just been given a token


@torch.inference_mode()
def write_continuously(network: Network, replies: Sequence[Reply]) -> Iterator[Reply]:
    """Yield each reply as it ends. One that had to give up its memory goes on in a later round."""
    decoder = network.for_decoding()
    while replies:
        replies = sorted(replies, key=lambda reply: reply.sequence)
        prompts = [pack(reply.sequence) for reply in replies]
        arrivals = _prefill(network, replies, prompts)
        if network.on_gpu:
            yield from _decode_in_pages(decoder, replies, arrivals)
        else:
            for cohort in cohorts(prompts, _LEAST_SAVING):
                members = [replies[member] for member in cohort.members]
                yield from _decode_in_rows(decoder, members, cohort.shared, arrivals)
        replies = [reply for reply in replies if not reply.finished]


@torch.inference_mode()
def decoding_fault(network: Network) -> str | None:
    """Decode two rows after a shared prefix, beside one plain pass for each."""
    words = np.random.default_rng(1).integers(min(network.config.vocab_size, 5000), size=14)
    texts, steps = sorted([words[:9].tolist(), [*words[:3].tolist(), *words[9:].tolist()]]), 3
    expected = []
    for text in texts:
        reads = network.tensor(range(len(text))[-steps:])
        expected.append(network.logits(network.tensor([text]), reads, use_cache=False))

    def error() -> float:
        prompts = [pack(text[:-steps]) for text in texts]
        trie = Trie.of(prompts, [1, 1])
        [(step, _, _)] = walk(network, trie, trie.tails[0])
        paths = [step.path(node) for [node] in trie.tails]
        rows: Pages | Rows
        if network.on_gpu:
            rows = Pages(2, len(words), step.memory, size=2)
        else:
            rows = Rows(2, len(words), step.memory, paths[0][:3])
        for prompt, path in zip(prompts, paths, strict=True):
            rows.add(Prefill(prompt, 3, step.memory, path))
        decoded = [_step(network, rows, [text[n] for text in texts]) for n in range(-steps, 0)]
        errors = torch.stack(decoded).log_softmax(-1) - torch.stack(expected, 1).log_softmax(-1)
        return float(errors.abs().mean())

    return fault_in(network, error)


def _prefill(network: Network, replies: Sequence[Reply], prompts: Sequence[Tokens]) -> _Arrivals:
    """Read all the prompts in one walk, so that each distinct prefix is computed once."""
    trie = Trie.of(prompts, [1] * len(prompts))
    ends, common = np.concatenate(trie.tails), [0, *map(common_length, prompts, prompts[1:])]
    for step, read_nodes, logits in walk(network, trie, np.unique(ends)):
        here = range(*ends.searchsorted([step.nodes.start, step.nodes.stop]))
        for first in here[::ROWS_OF_LOGITS]:
            batch = here[first - here.start :][:ROWS_OF_LOGITS]
            rows: Tensor = network.tensor(read_nodes.searchsorted(ends[batch]))
            advance([replies[member] for member in batch], logits[rows])
        del logits  # or they would stay while the replies are decoded
        for n in here:
            shared = max(common[n : n + 2])
            yield replies[n], Prefill(prompts[n], shared, step.memory, step.path(ends[n]))


def _decode_in_rows(
    network: Network, members: Sequence[Reply], shared: int, arrivals: _Arrivals
) -> Iterator[Reply]:
    """Decode the next arrivals, which are `members` and have `shared` tokens in common."""
    _, prefill = first = next(arrivals)
    longest = max(reply.longest for reply in members) - shared
    affordable = _affordable_tokens(network, prefill.memory) // longest
    capacity = max(1, min(network.most_rows, len(members), affordable))
    rows = Rows(capacity, longest, prefill.memory, prefill.slots[:shared])
    return _decode(network, rows, chain([first], islice(arrivals, len(members) - 1)))


def _decode_in_pages(
    network: Network, replies: Sequence[Reply], arrivals: _Arrivals
) -> Iterator[Reply]:
    _, prefill = first = next(arrivals)
    # Each row's pages at its longest, and the spare one that `Pages.has_room` wants.
    needs = nlargest(network.most_rows, (reply.longest // PAGE + 2 for reply in replies))
    affordable = _affordable_tokens(network, prefill.memory) // PAGE
    pages = Pages(len(needs), max(needs[0], min(sum(needs), affordable)), prefill.memory, PAGE)
    return _decode(network, pages, chain([first], arrivals))


def _decode(network: Network, rows: Pages | Rows, arrivals: _Arrivals) -> Iterator[Reply]:
    live: list[Reply] = []

    def remove(row: int) -> Reply:
        rows.remove(row)
        live[row], live[-1] = live[-1], live[row]
        return live.pop()

    arrival = next(arrivals, None)
    while arrival or live:
        while arrival and rows.has_room(arrival[1]):
            reply, prefill = arrival
            if reply.finished:
                yield reply
            else:
                rows.add(prefill)
                live.append(reply)
            arrival = next(arrivals, None)
        while not rows.can_extend():  # the shortest reply is the cheapest to read again
            remove(min(range(len(live)), key=lambda row: len(live[row].tokens)))
        if live:
            advance(live, _step(network, rows, [reply.tokens[-1] for reply in live]))
        for row in reversed(range(len(live))):
            if live[row].finished:
                yield remove(row)


def _step(network: Network, rows: Pages | Rows, tokens: Sequence[int]) -> Tensor:
    """Add a token to each row, and give the logits of the next."""
    inputs, positions = (network.tensor(values)[:, None] for values in (tokens, rows.extend()))
    return network.attending(rows, inputs, positions, network.tensor(range(len(tokens))))


def _affordable_tokens(network: Network, memory: KVCache) -> int:
    token = (tensor[:, 0] for stored in memory.values() for tensor in stored)
    return network.affordable(bytes_by_device(token))
