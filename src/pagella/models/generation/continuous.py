"""Decoding many replies together. Prompts come from the tree, and a finished row is refilled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from pagella.models.engine.attention import attending
from pagella.models.engine.network import Integers, Network
from pagella.models.engine.prefixes import Trie, cohorts, pack
from pagella.models.engine.tree import Memory, walk
from pagella.models.generation.reply import Reply
from pagella.models.generation.rows import Rows
from pagella.models.generation.sampling import advance
from pagella.models.hardware import free_memory

# Tokens. A batch of its own reads all the weights again, which costs more than a smaller saving.
_LEAST_SAVING = 8192
_CPU_ROWS, _GPU_ROWS = 64, 512


@dataclass(frozen=True)
class _Prefilled:
    """A reply with its first token. Its prompt is in `memory` until the next one is taken."""

    reply: Reply
    memory: Memory
    slots: Integers


def write_continuously(network: Network, replies: Sequence[Reply]) -> Iterator[Reply]:
    waiting = dict.fromkeys(sorted(replies, key=lambda reply: reply.prompt.tokens))
    most_rows = _CPU_ROWS if network.device.type == "cpu" else _GPU_ROWS
    while waiting:
        try:
            for reply in _write(network, list(waiting), most_rows):
                del waiting[reply]
                yield reply
        except torch.OutOfMemoryError as error:
            most_rows //= 2
            network.shrink_passes(error, network.pass_tokens if most_rows else 0)
            for reply in waiting:
                reply.restart()


@torch.inference_mode()
def _write(network: Network, replies: Sequence[Reply], most_rows: int) -> Iterator[Reply]:
    prompts = [pack(reply.prompt.tokens) for reply in replies]
    prefilled = _prefill(network, replies, Trie.of(prompts, [1] * len(prompts)))
    decoder = network.for_decoding(most_rows)
    for cohort in cohorts(prompts, _LEAST_SAVING):
        members = [replies[member] for member in cohort.members]
        arrivals = islice(prefilled, len(members))
        yield from _decode(decoder, members, cohort.shared, arrivals, most_rows)


def _prefill(network: Network, replies: Sequence[Reply], trie: Trie) -> Iterator[_Prefilled]:
    """One walk serves every cohort, so each distinct prefix is computed once."""
    ends = np.concatenate(trie.tails)
    for step, wanted, logits in walk(network, trie, np.unique(ends)):
        here = range(*ends.searchsorted([step.nodes.start, step.nodes.stop]))
        for first in here[::_CPU_ROWS]:
            batch = here[first - here.start :][:_CPU_ROWS]
            rows: Tensor = network.tensor(wanted.searchsorted(ends[batch]))
            advance([replies[member] for member in batch], logits[rows])
        for member in here:
            yield _Prefilled(replies[member], step.memory, step.path(ends[member]))


def _decode(
    network: Network,
    members: Sequence[Reply],
    shared: int,
    arrivals: Iterator[_Prefilled],
    most_rows: int,
) -> Iterator[Reply]:
    arrival = next(arrivals, None)
    assert arrival is not None
    longest = max(reply.longest for reply in members) - shared
    affordable = _affordable_tokens(network, arrival.memory) // longest
    capacity = max(1, min(most_rows, len(members), affordable))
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
            _step(network, rows, live)
        for row in reversed(range(len(live))):
            if live[row].finished:
                yield live[row]
                rows.remove(row)
                live[row] = live[-1]
                live.pop()


def _step(network: Network, rows: Rows, live: Sequence[Reply]) -> None:
    with attending(network.config, rows):
        logits = network.logits(
            network.tensor([reply.tokens[-1:] for reply in live]),
            network.tensor(range(len(live))),
            position_ids=network.tensor(rows.extend())[:, None],
            use_cache=False,
        )
    advance(live, logits)


def _affordable_tokens(network: Network, memory: Memory) -> int:
    token_bytes = sum(tensor[:, 0].nbytes for stored in memory.values() for tensor in stored)
    share = 0.5 if network.device.type == "cuda" else 0.2
    return int(share * free_memory(network.device) / token_bytes)
