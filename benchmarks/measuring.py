"""Time, memory and arithmetic, measured the same way for every workload."""

import re
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from pagella.models.local.engine.matmul import linear

_OPERATIONS = {
    "matrix products": "aten::(add)?mm|mkldnn::_linear_pointwise|mkl::_mkl_linear",
    "attention": "aten::(_scaled_dot_product_.*|bmm|_softmax)",
    "other arithmetic": "aten::(silu|gelu|mul|add|div|neg|pow|rsqrt|sum|gt|a.*max|lerp|.*norm)_?",
}


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def matrix_rate(module: Any) -> float:
    """Operations a second on a large product in the model's type, by the faster of two libraries.

    It is sustained for a second, as a job is: on a shared machine the best instant is a third more.
    """
    size = 2048 if module.device.type == "cpu" else 8192
    left, right = torch.randn(2, size, size, device=module.device, dtype=module.dtype)

    def rate(product: Callable[..., torch.Tensor]) -> float:
        seconds = [timed(lambda: product(left, right)[0, 0].item())[1] for _ in range(15)]
        return 2 * size**3 / statistics.median(seconds)

    return max(rate(torch.nn.functional.linear), rate(linear))


def profiled(work: Callable[[], Any]) -> str:
    """Where the time goes. What is not arithmetic is copies, Python and the profiler itself."""
    with torch.profiler.profile() as profile:
        watched = timed(work)[1]
    events = {event.key: event.self_cpu_time_total / 1e6 for event in profile.key_averages()}
    spent = {
        category: sum(seconds for name, seconds in events.items() if re.fullmatch(names, name))
        for category, names in _OPERATIONS.items()
    }
    summary = ", ".join(f"{category} {seconds:.1f} s" for category, seconds in spent.items())
    return f"of a profiled run of {watched:.1f} s, {summary}."


@dataclass
class Arithmetic:
    tokens: int = 0
    operations: int = 0


@contextmanager
def arithmetic(module: Any) -> Iterator[Arithmetic]:
    """Count what the job needs: no padding, no masked attention, logits only where read."""
    config, head, total = module.config, module.get_output_embeddings(), Arithmetic()
    linears = (layer for layer in module.modules() if isinstance(layer, torch.nn.Linear))
    weights = sum(layer.weight.numel() for layer in linears if layer is not head)

    def count_pass(_: object, __: object, inputs: dict[str, Any]) -> None:
        if "position_ids" in inputs:
            tokens, pairs = inputs["input_ids"].numel(), (inputs["position_ids"] + 1).sum()
        else:
            lengths = inputs["attention_mask"].sum(1)
            tokens, pairs = int(lengths.sum()), (lengths**2).sum()
        total.tokens += tokens
        total.operations += 2 * weights * tokens
        total.operations += 4 * config.hidden_size * config.num_hidden_layers * int(pairs)

    def count_logits(_: object, __: object, logits: torch.Tensor) -> None:
        total.operations += 2 * config.hidden_size * logits.numel()

    with (
        module.register_forward_pre_hook(count_pass, with_kwargs=True),
        head.register_forward_hook(count_logits),
    ):
        yield total
