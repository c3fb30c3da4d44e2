"""Standing in for a model's attention, so that the engine keeps the keys and values itself."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface

from pagella.models.local.engine.matmul import MKL_LAGS, float32_product, linear, uses_onednn

_LONG = 384  # keys; from here on, where MKL lags, two oneDNN products beat the fused CPU kernel
_WORTH_WIDENING = 32  # queries; for fewer, copying the keys to float32 costs more than that gains

Part = tuple[Tensor, Tensor]  # attention to some keys, and the log of the sum of their weights


@dataclass(frozen=True)
class Layer:
    """How one layer attends, as the model itself says when it calls."""

    index: int
    scale: float
    window: int | None
    softcap: float | None

    def capped(self, scores: Tensor) -> Tensor:
        return torch.tanh(scores / self.softcap) * self.softcap if self.softcap else scores

    def attend(self, query: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
        """Attention within one sequence, all as (heads, tokens, size), under an additive mask."""
        query = query.unflatten(0, (len(keys), -1))  # by the head of keys that they share
        if self.softcap and not query.is_cpu:  # no fused kernel caps the scores
            scores = float32_product(query.flatten(1, 2), keys.mT).mul_(self.scale)
            weights = self.capped(scores).unflatten(1, query.shape[1:3]).add_(mask).softmax(-1)
            product: Tensor = weights.to(query.dtype).flatten(1, 2) @ values
            return product.view(-1, query.shape[2], values.shape[2])
        if self.softcap or _is_better_by_products(query, keys.shape[1]):
            mixed = []  # a head at a time, so that its scores stay in the processor's cache
            # In float32, as inside the fused kernels: see `matmul.float32_product`.
            heads = zip(query.float() * self.scale, keys.float(), values, strict=True)
            for head_query, head_keys, head_values in heads:
                weights = self.capped(linear(head_query, head_keys)).add_(mask).softmax(-1)
                mixed.append(linear(weights.to(query.dtype), head_values.T))
            return torch.cat(mixed)
        keys, values = (x[:, None].expand(*query.shape[:2], -1, -1) for x in (keys, values))
        return torch.nn.functional.scaled_dot_product_attention(
            query, keys, values, mask, scale=self.scale
        ).flatten(0, 1)

    def can_attend_in_parts(self, query: Tensor, keys: int) -> bool:
        is_plain = not (self.softcap or self.window)
        return query.is_cpu and is_plain and not _is_better_by_products(query, keys)

    def attend_to_part(
        self,
        query: Tensor,
        keys: Tensor,
        values: Tensor,
        mask: Tensor | None = None,
        causal: bool = False,
    ) -> Part:
        """Attend, all as (batch, heads, tokens, size). With no key the kernel would crash."""
        assert keys.shape[2] > 0
        part: Part = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(
            query, keys, values, is_causal=causal, attn_mask=mask, scale=self.scale
        )
        return part


# From queries, keys and values as (batch, heads, tokens, size) to (batch, tokens, heads, size).
Attention = Callable[[Layer, Tensor, Tensor, Tensor], Tensor]
_current: ContextVar[Attention] = ContextVar("attention")


@contextmanager
def attending(config: Any, attention: Attention) -> Iterator[None]:
    """Swap in `attention`. Its name has no mask function, so transformers builds no masks."""
    original, token = config._attn_implementation, _current.set(attention)
    config._attn_implementation = "pagella"
    try:
        yield
    finally:
        config._attn_implementation = original
        _current.reset(token)


def _forward(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any
) -> tuple[Tensor, None]:
    options.pop("position_ids", None)
    if attention_mask is not None or any(isinstance(value, Tensor) for value in options.values()):
        raise NotImplementedError("its attention has sinks, biases or a mask")
    scale = options.get("scaling") or query.shape[-1] ** -0.5
    layer = Layer(module.layer_idx, scale, options.get("sliding_window"), options.get("softcap"))
    return _current.get()(layer, query, key, value), None


AttentionInterface.register("pagella", _forward)


def merged(one: Part, other: Part) -> Tensor:
    """Merge the attention to two sets of keys, each weighted by its share of the softmax."""
    share = (other[1] - one[1]).sigmoid_()[..., None]
    return one[0].lerp_(other[0], share.to(one[0].dtype))


def _is_better_by_products(query: Tensor, keys: int) -> bool:
    is_worth_it = query.dtype == torch.float32 or query.shape[-2] >= _WORTH_WIDENING
    return MKL_LAGS and keys >= _LONG and is_worth_it and uses_onednn(query)
