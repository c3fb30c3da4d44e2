"""The keys and values of replies on a CPU: one shared prefix, and a row for the rest of each."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from pagella.models.local.engine.attention import Layer, Part, merged
from pagella.models.local.engine.matmul import float32_product
from pagella.models.local.engine.network import Integers
from pagella.models.local.engine.prefixes import Tokens
from pagella.models.local.engine.tree import KVCache

_GROWTH = 32  # tokens


class Prefill(NamedTuple):
    """A prompt that the tree has read. Its keys are in `memory` until the next one is taken."""

    tokens: Tokens
    shared: int  # how many of them another prompt starts with
    memory: KVCache
    slots: Integers


class Rows:
    """Attention for one new token in each row. The prefix is stored once, and read once a step."""

    def __init__(self, capacity: int, longest: int, memory: KVCache, prefix: Integers) -> None:
        self.capacity, self.start = capacity, len(prefix)
        self.shared: KVCache = {
            layer: (keys[:, prefix], values[:, prefix]) for layer, (keys, values) in memory.items()
        }

        def rows(like: Tensor) -> Tensor:
            return like.new_empty(capacity, like.shape[0], longest, like.shape[2])

        self.by_row: KVCache = {layer: (rows(k), rows(v)) for layer, (k, v) in memory.items()}
        self._cleared = 0
        self.lengths: list[int] = []  # of each row, after the prefix
        self._steps: dict[tuple[int | None, torch.device], tuple[Tensor, Tensor, Tensor]] = {}

    def has_room(self, prefill: Prefill) -> bool:
        return len(self.lengths) < self.capacity

    def add(self, prefill: Prefill) -> None:
        """Start a row with a copy of its prompt after the prefix."""
        slots = prefill.slots[self.start :]
        self._reserve(len(slots))
        index = torch.from_numpy(slots)
        for layer, stored in prefill.memory.items():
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

    def can_extend(self) -> bool:
        return True  # each row was made long enough for any reply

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
