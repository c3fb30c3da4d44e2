"""A decoder layer of Llama and similar models, in half the operations that transformers takes.

It works on packed copies of the weights: one for queries, keys and values, and one for the gate and
what it gates. The norms' own weights are multiplied into them, and all else is done in place.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from pagella.models.local.engine.attention import Attention, Layer
from pagella.models.local.engine.matmul import is_ordinary, packed

_FAMILIES = ("Llama", "Mistral", "Qwen2", "Qwen3")


class PassState:
    """What all the layers of one pass have in common."""

    def __init__(self, attention: Attention, reads: Tensor) -> None:
        self.attention, self.reads = attention, reads
        self._rotations: Tensor | None = None

    def rotate(self, heads: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        """Apply the rotary embedding, which is one product once paired dimensions are adjacent."""
        if self._rotations is None:
            half = cos.shape[-1] // 2
            self._rotations = torch.complex(cos[..., :half].float(), sin[..., :half].float())
        widened = heads.float()
        torch.view_as_complex(widened.unflatten(-1, (-1, 2))).mul_(self._rotations[:, :, None])
        return widened.to(heads.dtype)


class FusedLayer:
    def __init__(self, module: Any, layer: Layer, is_last: bool, rows: int) -> None:
        attention, mlp = module.self_attn, module.mlp
        self.module, self.layer, self.is_last = module, layer, is_last
        self.size, self.epsilon = attention.head_dim, module.input_layernorm.variance_epsilon
        rotated = attention.q_proj, attention.k_proj
        self.heads = [linear.out_features // self.size for linear in rotated]

        def joined(norm: Any, *parts: tuple[Any, Callable[[Tensor], Tensor]]) -> Any:
            weight = torch.cat([order(linear.weight) for linear, order in parts]).mul_(norm.weight)
            biases = [order(linear.bias) for linear, order in parts if linear.bias is not None]
            return packed(weight, torch.cat(biases) if biases else None, rows)

        query_key = [(linear, self._paired) for linear in rotated]
        self.qkv = joined(module.input_layernorm, *query_key, (attention.v_proj, Tensor.detach))
        gating = [(linear, Tensor.detach) for linear in (mlp.gate_proj, mlp.up_proj)]
        self.gate_and_up = joined(module.post_attention_layernorm, *gating)
        self.out, self.down = (
            packed(p.weight, p.bias, rows) for p in (attention.o_proj, mlp.down_proj)
        )
        self.head_scales = None
        if hasattr(attention, "q_norm"):
            norms = zip((attention.q_norm, attention.k_norm), self.heads, strict=True)
            self.head_scales = torch.cat([self._paired(n.weight).expand(h, -1) for n, h in norms])

    def __call__(
        self, state: PassState, hidden: Tensor, position_embeddings: tuple[Tensor, Tensor], **_: Any
    ) -> Tensor:
        heads = self.qkv(self._normed(hidden)).unflatten(-1, (-1, self.size))
        query_key, value = heads.tensor_split([sum(self.heads)], dim=2)
        if self.head_scales is not None:
            query_key = self._normed(query_key).mul_(self.head_scales)
        query, key = state.rotate(query_key, *position_embeddings).split(self.heads, dim=2)
        mixed = state.attention(self.layer, *(x.transpose(1, 2) for x in (query, key, value)))
        mixed, stream = mixed.flatten(2).flatten(0, 1), hidden.flatten(0, 1)
        if not self.is_last or len(state.reads) == len(stream):
            return self._after_attention(mixed, stream).view_as(hidden)
        # Of a token whose logits nobody reads, the last layer needs only the keys and values.
        if len(state.reads):
            stream[state.reads] = self._after_attention(mixed[state.reads], stream[state.reads])
        return stream.view_as(hidden)

    def _after_attention(self, mixed: Tensor, stream: Tensor) -> Tensor:
        stream = self.out(mixed).add_(stream)
        gate, up = self.gate_and_up(self._normed(stream)).chunk(2, dim=-1)
        return self.down(nn.functional.silu(gate).mul_(up)).add_(stream)

    def _normed(self, hidden: Tensor) -> Tensor:
        length = torch.linalg.vector_norm(hidden, dim=-1, keepdim=True, dtype=torch.float32)
        scale = length.square_().div_(hidden.shape[-1]).add_(self.epsilon).rsqrt_()
        normed: Tensor = (hidden * scale).to(hidden.dtype)
        return normed

    def _paired(self, rows: Tensor) -> Tensor:
        """Interleave each head's halves: transformers rotates dimensions half a head apart."""
        return torch.unflatten(rows, 0, (-1, 2, self.size // 2)).transpose(1, 2).flatten(0, 2)


def layers_to_fuse(module: Any) -> list[Any]:
    """List the decoder's layers, or none if any has an adapter, a quantised weight or a hook."""
    layers = list(getattr(module.get_decoder(), "layers", ()))
    is_silu = getattr(module.config.get_text_config(), "hidden_act", None) == "silu"
    return layers if is_silu and all(map(_is_fusible, layers)) else []


def _is_fusible(layer: nn.Module) -> bool:
    layer_class, parts = type(layer), dict(layer.named_modules())
    return (
        layer_class.__name__.removesuffix("DecoderLayer") in _FAMILIES
        and layer_class.__module__.startswith("transformers.models.")
        and all(is_ordinary(part) for name, part in parts.items() if name.endswith("_proj"))
        and not any(map(_is_hooked, parts.values()))
    )


def _is_hooked(part: nn.Module) -> bool:
    return bool(part._forward_hooks or part._forward_pre_hooks or "forward" in vars(part))
