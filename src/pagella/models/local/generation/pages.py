"""The keys and values of replies on a GPU, in pages, so that rows share passages and grow."""

from bisect import insort
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pagella.models.local.engine.attention import Layer
from pagella.models.local.engine.matmul import float32_product
from pagella.models.local.engine.network import Integers
from pagella.models.local.engine.prefixes import Tokens, pieces
from pagella.models.local.engine.tree import KVCache
from pagella.models.local.generation.rows import Prefill

PAGE = 128  # tokens
# Shared pages are all padded to the most readers that any has. More readers than this get a copy.
_MOST_READERS = 32

_Content = tuple[int | None, Tokens]  # the page before a shared page, and its tokens


@dataclass
class _Row:
    length: int
    shared: list[int] = field(default_factory=list)  # its first pages, which others may read
    private: list[int] = field(default_factory=list)


class _Reads(NamedTuple):
    """Who reads some pages. A page's `column` is its place in a row that reads it."""

    pages: Tensor | slice
    readers: Tensor  # row and column, by page and seat; an empty seat holds any
    entries: Tensor  # row, column, page and seat, of the seats that are taken

    @classmethod
    def of(cls, table: Integers, device: torch.device) -> "_Reads":
        """Seat the readers in a table of pages by row and column, where -1 stands for none."""
        rows, columns = np.nonzero(table >= 0)
        order = table[rows, columns].argsort(kind="stable")
        rows, columns = rows[order], columns[order]
        pages = table[rows, columns]
        seats = np.arange(len(pages)) - pages.searchsorted(pages)
        span, in_use = np.arange(pages[0], pages[-1] + 1), np.unique(pages)
        index: Tensor | slice = slice(pages[0], pages[-1] + 1)
        if len(in_use) < len(span) / 4:  # copying these few costs less than reading all between
            span, index = in_use, torch.from_numpy(in_use).to(device)
        pages = span.searchsorted(pages)
        readers = np.zeros((2, len(span), seats.max() + 1), dtype=np.int64)
        readers[:, pages, seats] = rows, columns
        taken = np.stack([rows, columns, pages, seats])
        return cls(index, torch.from_numpy(readers).to(device), torch.from_numpy(taken).to(device))


class _Step(NamedTuple):
    """What the layers on one device have in common for one token of every row."""

    newest: Tensor  # each row's page, and place in it, for that token
    reads: list[_Reads]
    mask: Tensor


class Pages:
    """Attention for one new token in each row. A step reads each page once for all its readers.

    Shared pages are taken from the end of the store and private ones from its start, so that
    each kind is multiplied by its readers in one batched product.
    """

    def __init__(self, capacity: int, pages: int, memory: KVCache, size: int) -> None:
        """Hold at most `capacity` rows, in so many `pages` of `size` tokens."""

        def store(like: Tensor) -> Tensor:
            return like.new_zeros(pages, like.shape[0], size, like.shape[2])

        self.capacity, self.size = capacity, size
        self.stored: KVCache = {layer: (store(k), store(v)) for layer, (k, v) in memory.items()}
        self.rows: list[_Row] = []
        self._free = list(range(pages))
        self._readers = [0] * pages
        self._by_content: dict[_Content, int] = {}
        self._contents: dict[int, _Content] = {}
        self._steps: dict[tuple[int | None, torch.device], _Step] = {}

    def has_room(self, prefill: Prefill) -> bool:
        """Whether it fits, and leaves every row a page to grow into."""
        needed = len(prefill.slots) // self.size + 1 - len(self._stored_start(prefill))
        return len(self.rows) < self.capacity and needed + len(self.rows) <= len(self._free)

    def add(self, prefill: Prefill) -> None:
        """Start a row, with a copy of the part of its prompt that no page holds yet."""
        row = _Row(len(prefill.slots), self._stored_start(prefill))
        missing = np.arange(len(row.shared) * self.size, row.length)
        for tokens in self._shared_tokens(prefill)[len(row.shared) :]:
            content, page = _content(row.shared, tokens), self._free.pop()
            self._by_content[content], self._contents[page] = page, content
            row.shared.append(page)
        for page in row.shared:
            self._readers[page] += 1
        self._grow(row)
        self.rows.append(row)

        pages = np.array(row.shared + row.private)[missing // self.size]
        index = torch.from_numpy(np.stack([pages, missing % self.size, prefill.slots[missing]]))
        for layer, sources in prefill.memory.items():
            page, place, slot = index = index.to(sources[0].device)
            for source, stored in zip(sources, self.stored[layer], strict=True):
                stored[page, :, place] = source[:, slot].transpose(0, 1)

    def remove(self, row: int) -> None:
        """Remove a row, and give its number to the last one."""
        self.rows[row], self.rows[-1] = self.rows[-1], self.rows[row]
        removed = self.rows.pop()
        for page in removed.private:
            insort(self._free, page)
        for page in removed.shared:
            self._readers[page] -= 1
            if not self._readers[page]:
                insort(self._free, page)
                if self._by_content.get(content := self._contents.pop(page)) == page:
                    del self._by_content[content]

    def can_extend(self) -> bool:
        return sum(row.length % self.size == 0 for row in self.rows) <= len(self._free)

    def extend(self) -> list[int]:
        """Make room for a token in every row, and return those tokens' positions."""
        for row in self.rows:
            row.length += 1
            self._grow(row)
        self._steps.clear()
        return [row.length - 1 for row in self.rows]

    def __call__(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        count, heads, _, size = query.shape
        (page, place), reads, mask = self._step(layer.window, query.device)
        keys, values = self.stored[layer]
        keys[page, :, place], values[page, :, place] = key[:, :, 0], value[:, :, 0]

        # All as (rows, heads of keys, query heads that share one, columns, size).
        query = query.reshape(count, keys.shape[1], -1, 1, size)
        query = query.expand(-1, -1, -1, mask.shape[-1] // self.size, -1)
        scores = _by_page(query, keys.mT, reads).flatten(3).mul_(layer.scale)
        weights = layer.capped(scores).add_(mask).softmax(-1).to(query.dtype)
        mixed = _by_page(weights.unflatten(3, (-1, self.size)), values, reads).sum(3)
        return mixed.to(query.dtype).reshape(count, 1, heads, -1)

    def _step(self, window: int | None, device: torch.device) -> _Step:
        if (window, device) not in self._steps:
            newest = [(row.private[-1], row.length - 1) for row in self.rows]
            page, position = torch.tensor(newest).to(device).T
            tables = self._tables()
            width = tables.shape[-1] * self.size
            behind = position[:, None] - torch.arange(width, device=device)
            hidden = (behind < 0) | (behind >= (window or width))
            self._steps[window, device] = _Step(
                torch.stack([page, position % self.size]),
                [_Reads.of(table, device) for table in tables if table.max() >= 0],
                torch.where(hidden, -torch.inf, 0.0)[:, None, None],
            )
        return self._steps[window, device]

    def _tables(self) -> Integers:
        """Tabulate the shared pages by row and column, and then the private ones."""
        columns = max(len(row.shared) + len(row.private) for row in self.rows)
        tables = np.full((2, len(self.rows), columns), -1)
        for n, row in enumerate(self.rows):
            tables[0, n, : len(row.shared)] = row.shared
            tables[1, n, len(row.shared) : len(row.shared) + len(row.private)] = row.private
        return tables

    def _grow(self, row: _Row) -> None:
        while (len(row.shared) + len(row.private)) * self.size < row.length:
            row.private.append(self._free.pop(0))

    def _shared_tokens(self, prefill: Prefill) -> list[Tokens]:
        """Give the tokens of each whole page that the prompt has in common with another."""
        return pieces(prefill.tokens, self.size)[: prefill.shared // self.size]

    def _stored_start(self, prefill: Prefill) -> list[int]:
        """Find the pages that already hold the prompt's start, and can take another reader."""
        pages: list[int] = []
        for tokens in self._shared_tokens(prefill):
            page = self._by_content.get(_content(pages, tokens))
            if page is None or self._readers[page] == _MOST_READERS:
                break
            pages.append(page)
        return pages


def _content(preceding: list[int], tokens: Tokens) -> _Content:
    return preceding[-1] if preceding else None, tokens


def _by_page(inputs: Tensor, matrices: Tensor, reads: list[_Reads]) -> Tensor:
    """Multiply each row's input for each of its columns by that page's matrices, in float32."""
    products = inputs.new_zeros(*inputs.shape[:-1], matrices.shape[-1], dtype=torch.float32)
    for pages, (reader, place), (row, column, page, seat) in reads:
        seated = inputs[reader, :, :, place].transpose(1, 2)
        product = float32_product(seated.flatten(2, 3), matrices[pages])
        products[row, :, :, column] = product.unflatten(2, seated.shape[2:4])[page, :, seat]
    return products
