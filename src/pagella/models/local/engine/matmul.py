"""Matrix products on a CPU, by MKL or oneDNN, whichever is faster for the job.

MKL, PyTorch's default, leaves AVX-512 unused on AMD processors, where it runs at half speed.
oneDNN is a little slower without AVX-512.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial

import torch
from torch import Tensor, nn

_INSTRUCTIONS = torch.backends.cpu.get_cpu_capability()
_HAS_ONEDNN = _INSTRUCTIONS.startswith("AVX") and hasattr(torch.ops.mkldnn, "_linear_pointwise")
_PREFERS_ONEDNN = _HAS_ONEDNN and _INSTRUCTIONS == "AVX512"
_PROCESSOR = torch.cpu.get_capabilities()
# Without instructions of its own, bfloat16 is several times slower than float32 by any library.
_HAS_BFLOAT16 = _PROCESSOR.get("avx512_bf16") or _PROCESSOR.get("amx_bf16")
TYPES = (torch.float32, torch.bfloat16) if _HAS_BFLOAT16 else (torch.float32,)
MKL_LAGS = _PREFERS_ONEDNN and "AMD" in _PROCESSOR.get("cpu_name", "")
_PACKS_BY_MKL = "Intel" in _PROCESSOR.get("cpu_name", "") and torch.backends.mkl.is_available()
_WIDENED = 2**19  # values

Forwards = Mapping[nn.Module, Callable[..., Tensor]]


def limit_compiled_shapes() -> None:
    """Limit oneDNN's cache, which keeps a megabyte of code for each of 1,024 shapes of product.

    It has no setting but these, which it reads at its first product.
    """
    for variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(variable, "48")


def uses_onednn(tensor: Tensor) -> bool:
    return _PREFERS_ONEDNN and _suits_onednn(tensor)


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`inputs @ weight.T + bias`, in the inputs' own precision."""
    if weight.is_mkldnn or (uses_onednn(inputs) and inputs.numel()):
        product: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
        return product
    return nn.functional.linear(inputs, weight, bias)


def float32_product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right` in float32. Qwen's q·k reaches 10,000, where bfloat16 moves in steps of 64."""
    if left.dtype == torch.float32:
        return left @ right
    if left.is_cpu:
        # Widened a little at a time, the keys stay in the processor's cache.
        rows = max(_WIDENED // max(right[0].numel(), 1), 1)
        pairs = zip(left.float().split(rows), right.split(rows), strict=True)
        return torch.cat([one @ other.float() for one, other in pairs])
    if not _has_float32_products(left.device, left.dtype):
        return left.float() @ right.float()
    product = torch.bmm(left.flatten(0, -3), right.flatten(0, -3), out_dtype=torch.float32)
    return product.view(*left.shape[:-1], right.shape[-1])


def is_ordinary(layer: nn.Module) -> bool:
    """Whether it is a plain linear layer: neither quantised nor hooked by accelerate."""
    return type(layer) is nn.Linear and _suits_onednn(layer.weight) and "forward" not in vars(layer)


def linear_forwards(module: nn.Module, rows: int | None = None) -> Forwards:
    """Make a faster forward for each plain linear layer, packed for about `rows`, if given."""
    layers = (layer for layer in module.modules() if isinstance(layer, nn.Linear))
    return {
        layer: packed(layer.weight, layer.bias, rows)
        if rows
        else partial(linear, weight=layer.weight, bias=layer.bias)
        for layer in filter(is_ordinary, layers)
    }


def packed(weight: Tensor, bias: Tensor | None, rows: int) -> Callable[[Tensor], Tensor]:
    """`linear` on a copy in the library's own layout, which it would make anew for every product.

    On an Intel processor MKL's is a third faster than oneDNN's on a few rows, and equal on many.
    """
    weight = weight.detach()
    if not (_PACKS_BY_MKL and weight.dtype == torch.float32):
        reordered = torch.ops.mkldnn._reorder_linear_weight(weight, rows)
        return partial(linear, weight=reordered, bias=bias)
    copy = torch.ops.mkl._mkl_reorder_linear_weight(weight, rows)
    # It would fall back on the original for any other number of rows than it is told to expect.
    shape = weight.new_full([1], torch.nan).expand(weight.shape)

    def product(inputs: Tensor) -> Tensor:
        count = inputs.shape[:-1].numel()
        output: Tensor = torch.ops.mkl._mkl_linear(inputs, copy, shape, bias, count)
        return output

    return product


@contextmanager
def replace_forwards(forwards: Forwards) -> Iterator[None]:
    """Replace the layers' forwards, only for a while: the model may be in training."""
    wrapped = {layer: vars(layer)["forward"] for layer in forwards if "forward" in vars(layer)}
    for layer, forward in forwards.items():
        vars(layer)["forward"] = forward
    try:
        yield
    finally:
        for layer in forwards:
            del vars(layer)["forward"]
        for layer, forward in wrapped.items():
            vars(layer)["forward"] = forward


@cache
def _has_float32_products(device: torch.device, dtype: torch.dtype) -> bool:
    """Whether it can multiply into float32. Apple's cannot, nor can a T4 or V100 from bfloat16."""
    one = torch.ones(1, 8, 8, dtype=dtype, device=device)
    try:
        torch.bmm(one, one, out_dtype=torch.float32)
    except RuntimeError:
        return False
    return True


def _suits_onednn(tensor: Tensor) -> bool:
    return _HAS_ONEDNN and tensor.is_cpu and tensor.dtype in TYPES
