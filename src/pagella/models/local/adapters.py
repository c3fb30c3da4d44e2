"""Putting a PEFT adapter on its base: all of it, or else none."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import peft
import torch
from peft.utils import load_peft_weights

from pagella.core.errors import InputError, listing
from pagella.models.checkpoint import Checkpoint

# Where peft saves a layer's own weights: bare, under a LoRA, or under trainable tokens.
_LAYER_WEIGHTS = ("weight", "base_layer.weight", "token_adapter.base_layer.weight")
# What it saves a second time with resized embeddings, and then does not read.
_COPIES = ("modules_to_save.weight", "token_adapter.trainable_tokens_delta")


class MisfitError(InputError):
    """The adapter's tensors are not those of the layers that it is to change."""


def with_adapter(module: Any, adapter: Checkpoint) -> Any:
    """Apply the adapter or refuse it. peft alone would silently skip tensors that do not fit."""
    folder = str(adapter.download())
    tensors = load_peft_weights(folder, device="cpu") if adapter.weights else {}
    if not tensors:
        raise MisfitError(
            f"The adapter {adapter.name} holds no tensors, so its base would be scored: save it "
            "again with save_pretrained, after gathering any weights that DeepSpeed or FSDP split."
        )
    embeddings = _embedding_layers(module)
    if rows := _vocabulary_size(module, tensors, adapter.config):
        _resize_vocabulary(module, rows)
    try:
        adapted = peft.PeftModel.from_pretrained(module, folder, strict_adapter_check="ignore")
    except KeyError as error:  # a layer that was to be saved whole
        raise _misfit(adapter, f"has no tensor {error}") from error
    # Only this way of loading says what did not fit.
    report = adapted.load_adapter(folder, adapted.active_adapter, strict_adapter_check="ignore")
    copies = {f"{layer}.{part}" for layer in embeddings for part in _COPIES}
    if unused := sorted(set(report.unexpected_keys) - copies):
        raise _misfit(adapter, f"has tensors that fit no layer ({listing(unused, 1)})")
    if report.missing_keys:
        raise _misfit(adapter, f"has no tensor for {listing(report.missing_keys, 1)}")
    return adapted


def _misfit(adapter: Checkpoint, fault: str) -> MisfitError:
    return MisfitError(
        f"The adapter {adapter.name} {fault}, so it would not be applied whole: check the base "
        "and target_modules in its adapter_config.json, or save it again with save_pretrained."
    )


def _embedding_layers(module: Any) -> list[str]:
    """Name the input and output embeddings as an adapter's file does."""
    layers = module.get_input_embeddings(), module.get_output_embeddings()
    return [f"base_model.model.{name}" for name, part in module.named_modules() if part in layers]


def _vocabulary_size(
    module: Any, tensors: Mapping[str, torch.Tensor], config: Mapping[str, Any]
) -> int | None:
    """Find the size of the vocabulary that the adapter was trained with, if it shows it."""
    names = (f"{layer}.{part}" for layer in _embedding_layers(module) for part in _LAYER_WEIGHTS)
    if saved := [len(tensors[name]) for name in names if name in tensors]:
        return max(saved)
    trained = config.get("trainable_token_indices") or []
    tokens = list(chain(*trained.values())) if isinstance(trained, dict) else trained
    return max(max(tokens) + 1, len(module.get_input_embeddings().weight)) if tokens else None


@torch.no_grad()
def _resize_vocabulary(module: Any, rows: int) -> None:
    """Resize the embeddings. New rows are the mean of the old, without transformers' noise."""
    old_rows = len(module.get_input_embeddings().weight)
    if rows == old_rows:
        return
    module.resize_token_embeddings(rows, mean_resizing=False)
    for layer in (module.get_input_embeddings(), module.get_output_embeddings()):
        for weight in layer.parameters():
            weight[old_rows:] = weight[:old_rows].mean(0, dtype=torch.float32)
