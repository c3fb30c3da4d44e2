"""The layer of Llama and its nearest kin in half the operations that transformers takes.

It works on packed copies of the weights: one for queries, keys and values, and one for the gate and
what it gates. The norms' own weights are multiplied into them, and all else is done in place.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from pagella.models.local.engine.attention import Attention, Layer
from pagella.models.local.engine.matmul import is_ordinary, packed

_KIN = ("Llama", "Mistral", "Qwen2", "Qwen3")


class Passing:
    """What all the layers of one pass have in common."""

    def __init__(self, attention: Attention, reads: Tensor) -> None:
        self.attention, self.reads = attention, reads
        self._rotations: Tensor | None = None

    def rotate(self, heads: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        """With each pair of dimensions side by side, the rotary embedding is one product."""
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
        self.heads = [
            each.out_features // self.size for each in (attention.q_proj, attention.k_proj)
        ]

        def joined(norm: Any, *parts: tuple[Any, Callable[[Tensor], Tensor]]) -> Any:
            weight = torch.cat([order(each.weight) for each, order in parts]).mul_(norm.weight)
            biases = [order(each.bias) for each, order in parts if each.bias is not None]
            return packed(weight, torch.cat(biases) if biases else None, rows)

        turning = [(each, self._paired) for each in (attention.q_proj, attention.k_proj)]
        self.qkv = joined(module.input_layernorm, *turning, (attention.v_proj, Tensor.detach))
        gating = [(each, Tensor.detach) for each in (mlp.gate_proj, mlp.up_proj)]
        self.gate_and_up = joined(module.post_attention_layernorm, *gating)
        self.out, self.down = (
            packed(p.weight, p.bias, rows) for p in (attention.o_proj, mlp.down_proj)
        )
        self.head_scales = None
        if hasattr(attention, "q_norm"):
            norms = zip((attention.q_norm, attention.k_norm), self.heads, strict=True)
            self.head_scales = torch.cat([self._paired(n.weight).expand(h, -1) for n, h in norms])

    def __call__(
        self, passing: Passing, hidden: Tensor, position_embeddings: tuple[Tensor, Tensor], **_: Any
    ) -> Tensor:
        heads = self.qkv(self._normed(hidden)).unflatten(-1, (-1, self.size))
        turning, value = heads.tensor_split([sum(self.heads)], dim=2)
        if self.head_scales is not None:
            turning = self._normed(turning).mul_(self.head_scales)
        query, key = passing.rotate(turning, *position_embeddings).split(self.heads, dim=2)
        mixed = passing.attention(
            self.layer, *(each.transpose(1, 2) for each in (query, key, value))
        )
        mixed, stream = mixed.flatten(2).flatten(0, 1), hidden.flatten(0, 1)
        if not self.is_last or len(passing.reads) == len(stream):
            return self._rest(mixed, stream).view_as(hidden)
        # Of a token whose logits nobody reads, the last layer needs only the keys and values.
        if len(passing.reads):
            stream[passing.reads] = self._rest(mixed[passing.reads], stream[passing.reads])
        return stream.view_as(hidden)

    def _rest(self, mixed: Tensor, stream: Tensor) -> Tensor:
        stream = self.out(mixed).add_(stream)
        gate, up = self.gate_and_up(self._normed(stream)).chunk(2, dim=-1)
        return self.down(nn.functional.silu(gate).mul_(up)).add_(stream)

    def _normed(self, hidden: Tensor) -> Tensor:
        length = torch.linalg.vector_norm(hidden, dim=-1, keepdim=True, dtype=torch.float32)
        scale = length.square_().div_(hidden.shape[-1]).add_(self.epsilon).rsqrt_()
        normed: Tensor = (hidden * scale).to(hidden.dtype)
        return normed

    def _paired(self, rows: Tensor) -> Tensor:
        """transformers turns each dimension of a head with the one that is half a head away."""
        return torch.unflatten(rows, 0, (-1, 2, self.size // 2)).transpose(1, 2).flatten(0, 2)


def layers_to_fuse(module: Any) -> list[Any]:
    """None unless all are as transformers made them: no adapter, quantised weight or hook."""
    layers = list(getattr(module.get_decoder(), "layers", ()))
    is_silu = getattr(module.config.get_text_config(), "hidden_act", None) == "silu"
    return layers if is_silu and all(map(_is_fusible, layers)) else []


def _is_fusible(layer: nn.Module) -> bool:
    kind, parts = type(layer), dict(layer.named_modules())
    return (
        kind.__name__.removesuffix("DecoderLayer") in _KIN
        and kind.__module__.startswith("transformers.models.")
        and all(is_ordinary(part) for name, part in parts.items() if name.endswith("_proj"))
        and not any(map(_is_hooked, parts.values()))
    )


def _is_hooked(part: nn.Module) -> bool:
    return bool(part._forward_hooks or part._forward_pre_hooks or "forward" in vars(part))
