"""Matrix products on a CPU. PyTorch's default, MKL, runs at half speed on AMD processors."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn

_HAS_ONEDNN = (
    torch.backends.mkldnn.is_available()
    and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    and hasattr(torch.ops.mkldnn, "_linear_pointwise")
)


def uses_onednn(tensor: Tensor) -> bool:
    return _HAS_ONEDNN and tensor.is_cpu and tensor.dtype == torch.float32


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`inputs @ weight.T + bias`, in the inputs' own precision."""
    if uses_onednn(inputs) and inputs.numel():
        product: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
        return product
    return nn.functional.linear(inputs, weight, bias)


def ordinary_linears(module: nn.Module) -> list[nn.Linear]:
    """Quantised layers, and those that accelerate has hooked, keep their own forward."""
    return [
        layer
        for layer in module.modules()
        if type(layer) is nn.Linear and uses_onednn(layer.weight) and "forward" not in vars(layer)
    ]


@contextmanager
def faster(layers: Sequence[nn.Linear]) -> Iterator[None]:
    """Only for a while, since the model may be someone's in the middle of training."""
    for layer in layers:
        vars(layer)["forward"] = partial(linear, weight=layer.weight, bias=layer.bias)
    try:
        yield
    finally:
        for layer in layers:
            del vars(layer)["forward"]
