"""Loading weights and tokenizers with transformers, and refusing what would score wrongly."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers
from safetensors import SafetensorError

from pagella.core.errors import InputError, PagellaError, listing, require_extra
from pagella.models import hardware
from pagella.models.checkpoint import Checkpoint
from pagella.models.settings import ModelSettings


def load_tokenizer(checkpoint: Checkpoint, settings: ModelSettings) -> Any:
    if not checkpoint.has_tokenizer:  # transformers would make up an empty one
        raise InputError(f"{checkpoint.name} has no tokenizer: name one with --tokenizer.")
    with _explained(f"The tokenizer of {checkpoint.name}"):
        return transformers.AutoTokenizer.from_pretrained(
            checkpoint.download(weights=False), trust_remote_code=settings.trust_remote_code
        )


def load_module(
    base: Checkpoint, adapter: Checkpoint | None, dtype: str, settings: ModelSettings
) -> Any:
    masked = base.kind() == "masked"
    loader: Any = transformers.AutoModelForMaskedLM if masked else transformers.AutoModelForCausalLM
    size = base.weight_bytes * (2 if dtype == "float32" else 1)
    with _explained(f"The model {base.name}"):
        module, report = loader.from_pretrained(
            base.download(),
            dtype=getattr(torch, dtype),
            device_map=hardware.device_map(hardware.choose_device(settings.device), size),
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
            import peft

            module = peft.PeftModel.from_pretrained(module, str(adapter.download()))
    return module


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
def _explained(what: str) -> Iterator[None]:
    """transformers' own load report is left out, since what matters in it is checked here."""
    verbosity = transformers.logging.get_verbosity()
    had_bar = transformers.logging.is_progress_bar_enabled()
    transformers.logging.set_verbosity_error()
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise PagellaError(f"{what} does not fit in memory: try --quantize 4bit.") from error
    except (OSError, ValueError, RuntimeError, ImportError, SafetensorError) as error:
        if "trust_remote_code" in str(error):
            raise InputError(
                f"{what} brings its own code: read it, then pass --trust-remote-code."
            ) from error
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"{what} cannot be loaded: {reason}") from error
    finally:
        transformers.logging.set_verbosity(verbosity)
        if had_bar:
            transformers.logging.enable_progress_bar()
