"""Where a model runs, and in which precision."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch

from pagella.core.errors import InputError, PagellaError
from pagella.models.local.host_memory import host_memory

# Only CUDA has an exception of its own. These are the words of the CPU, Windows, Apple and cuBLAS.
_NO_MEMORY = re.compile(
    "can(?:'t|not) allocate memory|not enough memory|out of memory|bad_alloc|ALLOC_FAILED"
    "|Invalid buffer size",
    re.IGNORECASE,
)


def choose_device(name: str) -> torch.device:
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    apple = torch.backends.mps.is_available()
    if name == "auto":
        return torch.device("cuda" if gpus else "mps" if apple else "cpu")
    device = torch.device(name)
    if (device.index or 0) >= {"cpu": 1, "cuda": gpus, "mps": apple}[device.type]:
        raise InputError(f"PyTorch sees no {name} device here: leave out --device.")
    return device


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{torch.cuda.get_device_name(device)}, CUDA {torch.version.cuda}"
    instructions = torch.backends.cpu.get_cpu_capability()
    return f"CPU with {instructions}" if device.type == "cpu" else "Apple silicon"


def choose_dtype(device: torch.device, stored: str, weight_bytes: int) -> str:
    """Choose the checkpoint's type on a GPU, and on a CPU float32, which is exact, if it fits."""
    if device.type == "cpu":
        widened = weight_bytes if stored == "float32" else 2 * weight_bytes
        return "float32" if widened < 0.8 * host_memory().total else "bfloat16"
    return stored if stored in ("float16", "bfloat16") else "float32"


def device_map(device: torch.device, weight_bytes: int) -> str | dict[str, str]:
    """Place a model on one GPU, which is faster than several, unless it would crowd that one."""
    if device == torch.device("cuda") and weight_bytes > 0.7 * free_memory(device):
        return "auto"
    return {"": str(device)}


def keep_freed_memory() -> None:
    """Make glibc keep each layer's freed activations, or page faults take a sixth of the time.

    It keeps twice the largest block that it has seen freed, if that is under 32 MiB.
    """
    torch.empty(33_000_000, dtype=torch.uint8)


def free_memory(device: torch.device) -> int:
    if device.type != "cuda":
        return host_memory().available
    idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + idle


def bytes_by_device(tensors: Iterable[torch.Tensor]) -> Counter[torch.device]:
    sizes: Counter[torch.device] = Counter()
    for tensor in tensors:
        sizes[tensor.device] += tensor.nbytes
    return sizes


def is_out_of_memory(error: BaseException) -> bool:
    typed = isinstance(error, torch.OutOfMemoryError | MemoryError)
    return typed or bool(_NO_MEMORY.search(str(error)))


@contextmanager
def if_memory_runs_out(message: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError, OSError) as error:
        if is_out_of_memory(error):
            raise PagellaError(message) from error
        raise
