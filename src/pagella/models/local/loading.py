"""Loading weights and processors with transformers, and refusing what would score wrongly."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto

from pagella.core.errors import InputError, listing, require_extra
from pagella.models.checkpoint import WINDOW_KEYS, Checkpoint, stated_window
from pagella.models.failures import explain_failure
from pagella.models.local import hardware
from pagella.models.settings import ModelSettings

TOO_LARGE = "does not fit in memory: try --dtype bfloat16 or --quantize 4bit."
_RELATIVE = ("rope_parameters", "relative_attention_num_buckets")  # positions that have no end
_UNLIMITED = 10**9


def load_processor(checkpoint: Checkpoint, tokenizer: Any, settings: ModelSettings) -> Any:
    """Load the processor with Pillow's resizing, so that no score depends on torchvision."""
    folder, trusted = checkpoint.download(weights=False), settings.trust_remote_code
    with _explain_failure(f"The processor of {checkpoint.name}"):
        processor_class: Any = transformers.PROCESSOR_MAPPING.get(
            type(transformers.AutoConfig.from_pretrained(folder, trust_remote_code=trusted)), None
        )
        if processor_class and processor_class.__name__ == "PixtralProcessor":
            return _PixtralProcessor.read(folder, tokenizer)
        loader = without_video(processor_class) if processor_class else transformers.AutoProcessor
        options = {"tokenizer": tokenizer, "backend": "pil", "trust_remote_code": trusted}
        return loader.from_pretrained(folder, **options)


@dataclass(frozen=True)
class _PixtralProcessor:
    """Mistral 3's processor for pictures, since transformers' own imports torchvision."""

    tokenizer: Any
    image_processor: Any
    chat_template: str | None
    side: int  # pixels of the square that one token stands for
    image_token = "[IMG]"

    @classmethod
    def read(cls, folder: Path, tokenizer: Any) -> "_PixtralProcessor":
        stored, besides = transformers.ProcessorMixin.get_processor_dict(folder)
        stored = besides | stored
        side = stored.get("patch_size", 16) * stored.get("spatial_merge_size", 1)
        images = transformers.PixtralImageProcessorPil.from_pretrained(folder)
        return cls(tokenizer, images, stored.get("chat_template"), side)

    def __call__(self, text: list[str], images: list[list[Any]], **options: Any) -> Any:
        """Expand each picture into a line of tokens for each of its rows of squares."""
        pixels = self.image_processor(images[0], patch_size=self.side, return_tensors="pt")
        expanded, *following = text[0].split(self.image_token)
        for (height, width), after in zip(pixels["image_sizes"], following, strict=True):
            rows = [self.image_token * int(width // self.side)] * int(height // self.side)
            expanded += "[IMG_BREAK]".join(rows) + "[IMG_END]" + after
        tokens = self.tokenizer([expanded], return_token_type_ids=False, **options)
        return transformers.BatchFeature({**tokens, **pixels})


def without_video(processor: Any) -> Any:
    """Subclass a processor without its parts for video and sound, which need torchvision."""
    kept = [name for name in processor.get_attributes() if name in ("image_processor", "tokenizer")]
    if kept == processor.get_attributes():
        return processor
    return type(processor.__name__, (processor,), {"get_attributes": classmethod(lambda _: kept)})


def load_module(
    base: Checkpoint,
    adapter: Checkpoint | None,
    dtype: str,
    settings: ModelSettings,
    with_vision: bool = False,
) -> Any:
    loader: Any = transformers.AutoModelForImageTextToText if with_vision else _auto_class(base)
    logging.getLogger("bitsandbytes.autograd._functions").addFilter(_is_not_cast_warning)
    size = base.weight_bytes * (2 if dtype == "float32" else 1)
    with _explain_failure(f"The model {base.name}"):
        placement = hardware.device_map(hardware.choose_device(settings.device), size)
        module, report = loader.from_pretrained(
            base.download(),
            dtype=getattr(torch, dtype),
            device_map=placement,
            trust_remote_code=settings.trust_remote_code,
            output_loading_info=True,
            **_quantization(settings, dtype),
        )
        if report["missing_keys"]:
            raise InputError(
                f"{base.name} has no weights for {listing(sorted(report['missing_keys']), 2)}, "
                "which would be random: pass a checkpoint saved with its language-model head."
            )
        if adapter:
            from pagella.models.local.adapters import with_adapter

            with _explain_failure(f"The adapter {adapter.name}"):
                module = with_adapter(module, adapter)
    if placement == "auto":
        _warn_if_offloaded(module, base.name)
    return module


def checked_window(module: Any, tokenizer: Any, max_length: int | None) -> int:
    """Find how many tokens the model can read, and refuse a tokenizer that is too large."""
    size = module.get_input_embeddings().weight.shape[0]
    if tokenizer.vocab_size > size:
        raise InputError(
            f"The tokenizer has {tokenizer.vocab_size:,} tokens and the model only {size:,}: "
            "name the model's own with --tokenizer."
        )
    config = module.config.get_text_config()
    stated = stated_window({name: getattr(config, name, None) for name in WINDOW_KEYS})
    window = stated or min(tokenizer.model_max_length, _UNLIMITED)
    embeddings = getattr(module.base_model, "embeddings", None)
    # RoBERTa and its kin count positions from just after the padding token's number.
    padding = getattr(getattr(embeddings, "position_embeddings", None), "padding_idx", None)
    if padding is not None:
        window -= padding + 1
    relative = any(getattr(config, name, None) for name in _RELATIVE)
    if max_length and max_length > window and not relative:
        raise InputError(f"--max-length cannot exceed this model's {window:,} positions: lower it.")
    return max_length or int(window)


def adapts_whole_model(base: Checkpoint, adapter: Checkpoint, settings: ModelSettings) -> bool:
    """Whether the adapter was trained on a vision-language model, and not on its class for text.

    It is tried on layers without weights, and refused if it fits neither.
    """
    from pagella.models.local.adapters import MisfitError, with_adapter

    loaders = [_auto_class(base)]
    if "vision_config" in base.config:
        loaders.append(transformers.AutoModelForImageTextToText)
    folder, trusted, misfits = base.download(weights=False), settings.trust_remote_code, []
    for loader in loaders:
        try:
            with _explain_failure(base.name), warnings.catch_warnings(action="ignore"):
                config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=trusted)
                with torch.device("meta"):
                    layers = loader.from_config(config, trust_remote_code=trusted)
                with_adapter(layers, adapter)
        except MisfitError as misfit:
            misfits.append(misfit)
            continue
        except Exception:  # some adapters start from the base's weights, so loading will tell
            pass
        return bool(misfits)
    raise misfits[0]


def _auto_class(base: Checkpoint) -> Any:
    if base.kind() == "masked":
        return transformers.AutoModelForMaskedLM
    if base.kind() == "encoder-decoder":
        return transformers.AutoModelForSeq2SeqLM
    # A model that also sees pictures often has no class for text alone, and reads text as it is.
    model_type = base.config.get("model_type")
    vision = model_type in modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
    if vision and model_type not in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM


def _warn_if_offloaded(module: Any, name: str) -> None:
    """Say so if accelerate has left on the CPU or on disk what the GPUs could not hold."""
    if outside := sum(weight.nbytes for weight in module.parameters() if not weight.is_cuda):
        logging.getLogger(__name__).warning(
            f"{name} does not fit in the GPUs' free memory: {outside / 1e9:.1f} GB of it stays "
            "outside, which is many times slower. Use more GPUs, or try --quantize 4bit."
        )


def _is_not_cast_warning(record: logging.LogRecord) -> bool:
    """Filter out the warning, at every product, that 8-bit layers compute in float16."""
    return "inputs will be cast" not in str(record.msg)


def _quantization(settings: ModelSettings, dtype: str) -> dict[str, Any]:
    if settings.quantize is None:
        return {}
    require_extra("quantize", "bitsandbytes", "--quantize")
    config = transformers.BitsAndBytesConfig(
        load_in_8bit=settings.quantize == "8bit",
        load_in_4bit=settings.quantize == "4bit",
        bnb_4bit_quant_type="nf4",
        bnb_4bit_compute_dtype=getattr(torch, dtype),
    )
    return {"quantization_config": config}


@contextmanager
def _explain_failure(subject: str) -> Iterator[None]:
    with explain_failure(subject), hardware.if_memory_runs_out(f"{subject} {TOO_LARGE}"):
        yield
