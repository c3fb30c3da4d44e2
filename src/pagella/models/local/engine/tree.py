"""Running a trie through a model, depth first, keeping the current path's keys and values only."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from pagella.models.local.engine.attention import Layer, merged
from pagella.models.local.engine.matmul import MKL_LAGS
from pagella.models.local.engine.network import Integers, Network
from pagella.models.local.engine.prefixes import Trie, lineage

# For each layer: keys and values, each (heads, slots, size).
KVCache = dict[Layer, tuple[Tensor, Tensor]]
# Tokens that attend together. Where MKL lags, their scores are written out, and must fit the cache.
_CPU_BLOCK, _LONGEST_LINE = (192, 192) if MKL_LAGS else (256, 1024)
_GPU_BLOCK = 1024
_WORTH_A_PART = 64  # keys
_FULL_TILES = 768  # queries, from which the CPU's kernel takes its largest tiles


class Block:
    """Consecutive tokens of a pass, with the only keys that any of them can see.

    Those are the first token's ancestors and the block itself. Attention is not computed for
    the rest of the pass, so a long pass costs no more for each token than a short one.
    """

    def __init__(self, depths: Integers, start: int, stop: int) -> None:
        self.slots = np.append(lineage(depths, start), np.arange(start + 1, stop))
        self.depths = depths[self.slots]
        self.size = stop - start
        self.common = int(self.depths[-self.size :].min())  # keys that all of them see
        self._views: dict[tuple[object, ...], tuple[Tensor | slice, Tensor]] = {}

    def attend(self, layer: Layer, query: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Attend to the common keys apart: without a mask, the kernel is a quarter faster."""
        if not layer.can_attend_in_parts(query, len(self.slots)):
            visible, masked = self._view(0, layer.window, query)
            return layer.attend(query, keys[:, visible], values[:, visible], masked)
        is_line = self.depths[-1] == len(self.slots) - 1  # the last token descends from them all
        common = self.common if is_line or self.common >= _WORTH_A_PART else 0
        slots, mask = (self._block_slots, None) if is_line else self._view(common, None, query)
        block_part = layer.attend_to_part(
            query[None], keys[None, :, slots], values[None, :, slots], mask, causal=is_line
        )
        if not common:
            return block_part[0][0]
        # The heads that share their keys become one long run of queries.
        folded = query.reshape(len(keys), -1, query.shape[2]) if self.size < _FULL_TILES else query
        slots = self._common_slots
        mixed, weight = layer.attend_to_part(
            folded[None], keys[None, :, slots], values[None, :, slots]
        )
        common_part = mixed.reshape(block_part[0].shape), weight.reshape(block_part[1].shape)
        return merged(block_part, common_part)[0]

    @cached_property
    def _common_slots(self) -> Tensor | slice:
        return _index(self.slots[: self.common], torch.device("cpu"))

    @cached_property
    def _block_slots(self) -> Tensor | slice:
        return _index(self.slots[self.common :], torch.device("cpu"))

    def _view(self, first: int, window: int | None, like: Tensor) -> tuple[Tensor | slice, Tensor]:
        """Return the slots from `first` on that a token may see, and each token's mask."""
        if (view_key := (first, window, like.device)) not in self._views:
            if window:  # an ancestor's place among the slots is its depth
                first = max(first, self.common - window + 1)
            # Only a few numbers for each key go to the device, where the mask is made.
            depths = self.depths[first:]
            keys = np.stack([np.arange(len(depths)), _subtree_ends(depths), depths])
            order, end, depth = torch.from_numpy(keys).to(like.device)
            query = order[-self.size :, None]
            hidden = (query < order) | (query >= end)
            if window:
                hidden |= depth[-self.size :, None] - window >= depth
            mask = like.new_zeros(hidden.shape).masked_fill_(hidden, -torch.inf)
            self._views[view_key] = _index(self.slots[first:], like.device), mask
        return self._views[view_key]


def _subtree_ends(depths: Integers) -> Integers:
    """In depth-first order, a token's subtree ends at the first later token that is no deeper."""
    ends = np.full(len(depths), len(depths))
    for branch in np.flatnonzero(np.diff(depths) < 1)[::-1] + 1:
        ends[:branch][depths[:branch] >= depths[branch]] = branch
    return ends


def _index(slots: Integers, device: torch.device) -> Tensor | slice:
    if slots[-1] - slots[0] == len(slots) - 1:
        return slice(slots[0], slots[-1] + 1)  # a view, where an index would copy
    return torch.from_numpy(slots).to(device)


def _blocks(depths: Integers, start: int, size: int) -> Iterator[Block]:
    """Cut a pass into blocks: shorter where it leaves a passage, longer where nothing branches."""
    while start < len(depths):
        ahead = depths[start:]
        in_line = int(np.append(np.diff(ahead) == 1, False).argmin()) + 1
        beneath = int(np.append(ahead[:size] > ahead[0] - size, False).argmin())
        stop = start + (min(in_line, max(size, _LONGEST_LINE)) if in_line >= size // 2 else beneath)
        yield Block(depths, start, stop)
        start = stop


@dataclass
class Pass:
    """One forward pass. Its tokens take the slots after those of the path that leads to them."""

    nodes: range
    depths: Integers  # by slot
    memory: KVCache
    capacity: int
    block_size: int

    def __post_init__(self) -> None:
        self.first_slot = len(self.depths) - len(self.nodes)
        self.blocks = list(_blocks(self.depths, self.first_slot, self.block_size))

    def __call__(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        if layer not in self.memory:
            self.memory[layer] = self._allocate(key), self._allocate(value)
        keys, values = self.memory[layer]
        keys[:, self.first_slot : len(self.depths)] = key[0]
        values[:, self.first_slot : len(self.depths)] = value[0]
        parts = query[0].split([block.size for block in self.blocks], 1)
        mixed = [
            block.attend(layer, part, keys, values).transpose(0, 1)
            for block, part in zip(self.blocks, parts, strict=True)
        ]
        return torch.cat(mixed)[None]

    def path(self, node: int) -> Integers:
        """Return the slots of a node of this pass, and of its ancestors."""
        return lineage(self.depths, self.first_slot + node - self.nodes.start)

    @torch.inference_mode()
    def keep(self, depth: int) -> None:
        """Move the path that the next pass continues to the first slots."""
        slots = self.path(self.nodes[-1])[:depth]
        settled = int((slots == np.arange(depth)).sum())
        moving = torch.from_numpy(slots[settled:])
        for stored in self.memory.values() if len(moving) else ():
            for tensor in stored:
                moving = moving.to(tensor.device)
                tensor[:, settled:depth] = tensor[:, moving]

    def _allocate(self, like: Tensor) -> Tensor:
        return like.new_empty(like.shape[1], self.capacity, like.shape[3])


def walk(network: Network, trie: Trie, reads: Integers) -> Iterator[tuple[Pass, Integers, Tensor]]:
    """Yield each pass, with those of the sorted nodes `reads` that lie in it and their logits."""
    memory: KVCache = {}
    start, size, longest = 0, len(trie.tokens), int(trie.depths.max())
    block_size = _GPU_BLOCK if network.on_gpu else _CPU_BLOCK
    capacity = min(size, longest + network.pass_tokens)
    while start < size:
        ahead = reads[reads.searchsorted(start) :]
        stop = min(start + network.pass_tokens, size, *ahead[network.pass_reads :][:1])
        read_nodes = ahead[: ahead.searchsorted(stop)]
        depths = np.append(np.arange(trie.depths[start]), trie.depths[start:stop])
        step = Pass(range(start, stop), depths, memory, capacity, block_size)
        tokens, positions = trie.tokens[None, start:stop], trie.depths[None, start:stop]
        inputs = map(network.tensor, (tokens, positions, read_nodes - start))
        yield step, read_nodes, network.attending(step, *inputs)
        if stop < size:
            step.keep(int(trie.depths[stop]))
        start = stop
