"""The two sources of a local model, files and memory, and how each identifies it."""

import re
import sys
from collections.abc import Callable
from functools import cached_property
from importlib.metadata import version
from typing import Any
from uuid import uuid4

from pagella.core import cache
from pagella.core.errors import InputError, require_extra, require_full_install
from pagella.core.requests import GenerateRequest, Identity, ScoreRequest
from pagella.models.checkpoint import (
    TOKENIZER_MARKERS,
    VERBS,
    Checkpoint,
    find_checkpoint,
    kind_of,
    listed_endings,
)
from pagella.models.encoding import Encoder
from pagella.models.local.backend import TransformersBackend
from pagella.models.settings import ModelSettings

# Folder names that mean nothing without their parent's.
_GENERIC = re.compile(r"(checkpoint|step|epoch|final|best|last|adapter|model|merged)?[\d_-]*", re.I)


class LocalModel(TransformersBackend):
    """A Hub id, a folder or a PEFT adapter."""

    def __init__(self, name: str, settings: ModelSettings) -> None:
        for module in ("torch", "accelerate"):
            require_full_install(module, f"Loading {name} as a local model")
        self.settings = settings
        self.checkpoint = find_checkpoint(name, settings.revision)
        self.adapter = self.checkpoint if self.checkpoint.is_adapter else None
        self.base = _base_of(self.adapter) if self.adapter else self.checkpoint
        self.kind, self.text_config = self.base.kind(), self.base.text_config
        self.verbs, self.vision, self._needs_vision = VERBS[self.kind], self.base.vision, False
        self.vocabulary = self.checkpoint if self.checkpoint.has_tokenizer else self.base
        if settings.tokenizer:
            self.vocabulary = find_checkpoint(settings.tokenizer, markers=TOKENIZER_MARKERS)
        if not self.base.weights:
            raise InputError(
                f"{self.base.name} has no safetensors or PyTorch weights"
                + (" (offline, run pagella fetch first)." if self.base.commit else ".")
            )
        if "quantization_config" in self.base.config:
            settings.refuse(["quantize"], "on a checkpoint that is quantised already")

    @cached_property
    def dtype(self) -> str:
        if self.settings.dtype != "auto":
            return self.settings.dtype
        from pagella.models.local import hardware

        device = hardware.choose_device(self.settings.device)
        return hardware.choose_dtype(device, self.base.stored_dtype, self.base.weight_bytes)

    @cached_property
    def identity(self) -> Identity:
        settings = self.settings
        return self._names() | {
            "revision": self.checkpoint.fingerprint(),
            "base": self.base.fingerprint()[:12] if self.adapter else None,
            **({"adapts": "whole"} if self._adapts_whole_model else {}),
            "dtype": self.dtype,
            "quantize": settings.quantize,
            "tokenizer": self.vocabulary.fingerprint(False)[:12] if settings.tokenizer else None,
            "max_length": settings.max_length,
            **self._treatment(self.dtype),
        }

    def _tokenizer_fact(self, name: str, compute: Callable[[], Any]) -> Any:
        """Cache it on disk, so that a finished run need not import transformers."""
        files = self.vocabulary.fingerprint(weights=False)
        key = f"{name} of {files} in transformers {version('transformers')}"
        return cache.get_or_compute(key, compute)

    @cached_property
    def _adapts_whole_model(self) -> bool:
        """Whether the adapter needs the whole vision-language model. A misfit is refused here."""
        adapter, base = self.adapter, self.base
        if not adapter or (adapter.missing() and "vision_config" not in base.config):
            return False

        def try_adapter() -> bool:
            from pagella.models.local.loading import adapts_whole_model

            return adapts_whole_model(base, adapter, self.settings)

        versions = [version(name) for name in ("transformers", "peft")]
        key = f"fit of {adapter.fingerprint()} on {base.fingerprint(False)} in {versions}"
        return bool(cache.get_or_compute(key, try_adapter))

    @cached_property
    def tokenizer(self) -> Any:
        from pagella.models.tokenizer import load_tokenizer

        return load_tokenizer(self.vocabulary, self.settings.trust_remote_code)

    def missing_bytes(self) -> int:
        parts = {part.folder: part for part in (self.checkpoint, self.base)}.values()
        return sum(part.files[name] for part in parts for name in part.missing())

    def render(self, request: ScoreRequest | GenerateRequest) -> str:
        """Render the prompt as the model would read it, without loading the weights."""
        if request.prompt.chat is False or request.prompt.pictures:
            return request.prompt.plain()
        encoder = Encoder(self.tokenizer, sys.maxsize, self.settings.bos)
        if isinstance(request, ScoreRequest):
            return encoder.for_scoring(request.prompt, request.continuations).context.text
        return encoder.for_writing(request.prompt, request.decoding.max_tokens).context.text

    def download(self) -> None:
        self.checkpoint.download()
        self.base.download()
        self.vocabulary.download(weights=False)

    def load(self) -> tuple[Any, Any]:
        from pagella.models.local.loading import load_module

        tokenizer = self.tokenizer  # first, since it is quick to fail
        whole = self._needs_vision or self._adapts_whole_model
        return load_module(self.base, self.adapter, self.dtype, self.settings, whole), tokenizer

    def load_processor(self) -> Any:
        from pagella.models.local.loading import load_processor

        # Some families have a class for text alone, which is lighter and was enough until now.
        if not hasattr(self.loaded.network.module.config, "vision_config"):
            if self.adapter:
                raise InputError(
                    f"Pagella loads {self.checkpoint.name} on its base's language model alone: "
                    "merge the adapter into the whole model, or pass --skip-pictures."
                )
            self._needs_vision = True
            del self.loaded
        return load_processor(self.base, self.tokenizer, self.settings)

    def _eos_ids(self) -> list[int]:
        return listed_endings(self.base.generation_config.get("eos_token_id"))

    def _names(self) -> Identity:
        checkpoint, revision = self.checkpoint, self.settings.revision
        if checkpoint.commit:
            at = f"@{revision}" if revision and revision != "main" else ""
            label = checkpoint.name.rpartition("/")[2] + at
            return {"name": checkpoint.name + at, "label": label}
        folder = checkpoint.folder
        generic = _GENERIC.fullmatch(folder.name)
        name = f"{folder.parent.name}/{folder.name}" if generic else folder.name
        return {"name": name, "origin": str(folder)}


class ModelInMemory(TransformersBackend):
    """A notebook's or training loop's model. Its weights may change, so it never resumes."""

    def __init__(self, module: Any, tokenizer: Any, settings: ModelSettings) -> None:
        if tokenizer is None or isinstance(tokenizer, str):
            raise InputError("A model in memory needs its tokenizer object: pass tokenizer=.")
        self.check_settings(settings)
        self.vision = hasattr(tokenizer, "image_processor")
        self.processor, tokenizer = tokenizer, tokenizer.tokenizer if self.vision else tokenizer
        self.module, self.tokenizer, self.settings = module, tokenizer, settings
        inner = module.get_base_model() if hasattr(module, "get_base_model") else module
        name = module.config.name_or_path or type(inner).__name__
        self.kind = kind_of(name, type(inner).__name__, module.config.to_dict())
        self.verbs = VERBS[self.kind]
        self.text_config = module.config.get_text_config().to_dict()
        dtype = str(module.dtype).removeprefix("torch.")
        self.identity = {
            "name": f"{name} (in memory)",
            "label": name.rpartition("/")[2] + "-in-memory",
            "instance": uuid4().hex[:12],
            "dtype": dtype,
            "max_length": settings.max_length,
            **self._treatment(dtype),
        }

    @staticmethod
    def check_settings(settings: ModelSettings) -> None:
        loading_options = set(ModelSettings.model_fields) - {"max_length", "bos"}
        settings.refuse(loading_options, "on a model in memory")

    def load(self) -> tuple[Any, Any]:
        return self.module, self.tokenizer

    def load_processor(self) -> Any:
        return self.processor

    def _eos_ids(self) -> list[int]:
        return listed_endings(self.module.generation_config.eos_token_id)


def _base_of(adapter: Checkpoint) -> Checkpoint:
    require_extra("tune", "peft", "An adapter")
    if not (name := adapter.config.get("base_model_name_or_path")):
        raise InputError(f"{adapter.name} names no base model: set it in adapter_config.json.")
    return find_checkpoint(name, adapter.config.get("revision"))
