"""A transformers model as the engine calls it: logits only where they are read."""

import copy
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._pytree import tree_leaves

from pagella.core.errors import InputError, PagellaError
from pagella.models.local.engine import matmul
from pagella.models.local.engine.attention import Attention, Layer, attending
from pagella.models.local.engine.fused import FusedLayer, PassState, layers_to_fuse
from pagella.models.local.hardware import (
    bytes_by_device,
    free_memory,
    is_out_of_memory,
    keep_freed_memory,
)

T = TypeVar("T")
R = TypeVar("R")
Integers = NDArray[np.int64]
_CPU_PASS = 1024  # tokens; longer passes are no faster, and leave the processor's cache
_GPU_PASS = 16384
_CPU_ROWS, _GPU_ROWS = 64, 512  # replies that are decoded together
_LOGITS_PER_PASS = 2**24
ROWS_OF_LOGITS = 64  # copied at a time, since a pass's logits are the largest thing in memory
# Without cuDNN's attention, which plans anew for each of the engine's many shapes.
_KERNELS = list({*SDPBackend.__members__.values()} - {SDPBackend.CUDNN_ATTENTION, SDPBackend.ERROR})


class Network:
    def __init__(self, module: Any) -> None:
        if hasattr(module, "get_base_model"):  # a PEFT adapter's layers live in its base model
            if module.active_peft_config.is_prompt_learning:
                raise InputError("Prompt-tuning adapters are not supported; LoRA and its kin are.")
            module = module.get_base_model()
        self.module = module
        self.config = module.config.get_text_config()
        self.device: torch.device = module.get_input_embeddings().weight.device
        self.pass_tokens = self._pass_tokens()
        # Logits outweigh all else where every token of a long text is read.
        self.pass_reads = max(_LOGITS_PER_PASS // self.config.vocab_size, self.pass_tokens // 8)
        self.most_rows = _GPU_ROWS if self.on_gpu else _CPU_ROWS
        self.has_shrunk = False
        self.decoder_start = _decoder_start(module)
        self._forwards = matmul.linear_forwards(module)
        self._fused: Sequence[FusedLayer] = ()
        matmul.limit_compiled_shapes()
        keep_freed_memory()

    def tensor(self, values: NDArray[Any] | Sequence[Any]) -> Tensor:
        return torch.as_tensor(values, dtype=torch.long).to(self.device)

    def padded(self, rows: Sequence[Any], filler: int = 0, left: bool = False) -> Tensor:
        width = max(map(len, rows))
        batch = np.full((len(rows), width), filler, dtype=np.int64)
        for line, row in zip(batch, rows, strict=True):
            start = width - len(row) if left else 0
            line[start : start + len(row)] = row
        return self.tensor(batch)

    def padding_mask(self, rows: Sequence[Any], left: bool = False) -> Tensor:
        return self.padded([[1] * len(row) for row in rows], 0, left)

    def for_decoding(self) -> "Network":
        """Copy it for many passes of a few tokens, with packed weights if memory is plentiful."""
        clone = copy.copy(self)
        if self._has_room_for_copies():
            unfused = self.module.get_output_embeddings() if self._fused else self.module
            clone._forwards = {**self._forwards, **matmul.linear_forwards(unfused, self.most_rows)}
        return clone

    @torch.inference_mode()
    def fused(self, layers: Sequence[Layer]) -> "Network | None":
        """Copy it with fused layers, if they can be and memory is plentiful."""
        if not (self._has_room_for_copies() and (modules := layers_to_fuse(self.module))):
            return None
        clone = copy.copy(self)
        clone._fused = [
            FusedLayer(module, layer, module is modules[-1], self.most_rows)
            for module, layer in zip(modules, layers, strict=True)
        ]
        replaced = {part for module in modules for part in module.modules()}
        clone._forwards = {part: self._forwards[part] for part in self._forwards.keys() - replaced}
        return clone

    @property
    def on_gpu(self) -> bool:
        return self.device.type != "cpu"

    @property
    def is_exact(self) -> bool:
        quantised = getattr(self.module, "is_quantized", False)
        return self.module.dtype == torch.float32 and not quantised

    @contextmanager
    def running(self) -> Iterator[None]:
        forwards = matmul.replace_forwards(self._forwards)
        with self.evaluating(), torch.inference_mode(), forwards, sdpa_kernel(_KERNELS):
            yield

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Turn dropout off for a while, after which a model in training goes on as it was."""
        parts = self.module.modules() if self.module.training else ()
        training = [part for part in parts if part.training]
        for part in training:
            part.training = False
        try:
            yield
        finally:
            for part in training:
                part.training = True

    @contextmanager
    def model_inputs(self, tokens: Tensor | None, whole: bool = False) -> Iterator[dict[str, Any]]:
        """Turn tokens into the model's arguments. To generate, it is given `whole` prompts."""
        yield {"input_ids": tokens}

    def in_vocabulary(self, tokens: list[int]) -> list[int]:
        return tokens

    def logits(self, tokens: Tensor | None, reads: Tensor, **inputs: Any) -> Tensor:
        """Logits in float32 at the positions `reads`, counted along the flattened batch."""
        return self.forward(tokens, reads, **inputs)[0]

    def attending(
        self, attention: Attention, tokens: Tensor, positions: Tensor, reads: Tensor
    ) -> Tensor:
        """Compute those logits with `attention`, which keeps the keys and values."""
        state = PassState(attention, reads)
        fused = {layer.module: partial(layer, state) for layer in self._fused}
        with attending(self.config, attention), matmul.replace_forwards(fused):
            return self.logits(tokens, reads, position_ids=positions, use_cache=False)

    def forward(self, tokens: Tensor | None, reads: Tensor, **inputs: Any) -> tuple[Tensor, Any]:
        """Compute those logits, and also return the model's whole output."""
        selected = False

        def select(_: object, arguments: tuple[Tensor, ...]) -> Tensor:
            nonlocal selected
            selected, hidden = True, arguments[0]
            return hidden.flatten(0, -2)[None, reads.to(hidden.device)]

        # Hooking the head, rather than calling it, keeps the capping that some models add after.
        head = self.module.get_output_embeddings() or torch.nn.Identity()
        with (
            self.model_inputs(tokens) as token_inputs,
            head.register_forward_pre_hook(select),
            self.running(),
        ):
            output = self.module(**token_inputs, **inputs)
        logits = output.logits.flatten(0, -2).to(self.device)
        return (logits if selected else logits[reads]).float(), output

    def in_batches(
        self, jobs: Sequence[T], size: Callable[[T], int], rows: Callable[[int], int] | None = None
    ) -> Iterator[Sequence[T]]:
        """Batch the jobs, longest first, so that a job that cannot fit fails at the start.

        `rows` says how many jobs of a size go together. By default they fill a pass.
        """
        ordered, start = sorted(jobs, key=size, reverse=True), 0
        while start < len(ordered):
            longest = size(ordered[start])
            count = max(rows(longest) if rows else self.pass_tokens // longest, 1)
            yield ordered[start : start + count]
            start += count

    def with_oom_retry(
        self, jobs: Iterable[T], work: Callable[[Sequence[T]], Iterable[tuple[T, R]]]
    ) -> Iterator[tuple[T, R]]:
        """Yield each job with its result. If memory runs out, do the rest in passes half as big."""
        waiting = dict.fromkeys(jobs)
        while waiting:
            try:
                for job, result in work(list(waiting)):
                    del waiting[job]
                    yield job, result
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if self.pass_tokens == 1:
                    raise PagellaError(
                        "The device ran out of memory even on the smallest pass: "
                        "try a lower --max-length, --dtype bfloat16, --quantize 4bit or more GPUs."
                    ) from error
                self.pass_tokens, self.has_shrunk = self.pass_tokens // 2, True
                self.pass_reads = max(self.pass_reads // 2, 1)
                self.most_rows = max(self.most_rows // 2, 1)

    def affordable(self, sizes: Mapping[torch.device, int]) -> int:
        """Count how many times these bytes fit in the caches' share of each device's memory."""
        return min(
            int((0.5 if device.type == "cuda" else 0.2) * free_memory(device) / size)
            for device, size in sizes.items()
        )

    def affordable_rows(self, tokens: int) -> int:
        """Count the rows of so many tokens that the model's own cache has room for."""
        one, two = self._cache_sizes
        sizes = {device: size + (two[device] - size) * (tokens - 1) for device, size in one.items()}
        return min(self.affordable(sizes), self.most_rows)

    @cached_property
    def _cache_sizes(self) -> list[Counter[torch.device]]:
        """Measure the cache after one token and after two: a recurrent state does not grow."""
        sizes = []
        for tokens in ([[0]], [[0, 0]]):
            cache = self.forward(self.tensor(tokens), self.tensor([0]), use_cache=True)[1].cache
            values = tree_leaves([vars(layer) for layer in cache.layers])
            sizes.append(bytes_by_device(filter(torch.is_tensor, values)))
        return sizes

    def _has_room_for_copies(self) -> bool:
        size = sum(layer.get_parameter("weight").nbytes for layer in self._forwards)
        return 0 < size < free_memory(self.device) / 2 and not self.has_shrunk

    def _pass_tokens(self) -> int:
        if self.device.type != "cuda":
            return _CPU_PASS
        gpus = {weight.device for weight in self.module.parameters() if weight.is_cuda}
        # For each token: keys and values of a GPU's layers, and one layer's activations.
        values = (2 * self.config.num_hidden_layers // len(gpus) + 32) * self.config.hidden_size
        fitting = self.affordable(dict.fromkeys(gpus, values * self.module.dtype.itemsize))
        return max(256, min(_GPU_PASS, fitting))


def _decoder_start(module: Any) -> int | None:
    """The token that an encoder-decoder model's reply follows."""
    if not module.config.is_encoder_decoder:
        return None
    stated = module.generation_config.decoder_start_token_id
    return int(module.generation_config.bos_token_id if stated is None else stated)


def require_finite(values: Tensor | NDArray[Any]) -> None:
    if not torch.as_tensor(values).isfinite().all():
        raise PagellaError(
            "The model's output is not a finite number, as happens when float16 overflows: "
            "try --dtype bfloat16 or float32."
        )
