"""Choosing the backend for the model that the user named."""

from collections.abc import Mapping
from os import PathLike, fspath
from typing import Any

from pagella.core.errors import require_extra
from pagella.core.requests import Backend
from pagella.models.local.model import LocalModel, ModelInMemory
from pagella.models.served import Endpoint
from pagella.models.served.llama import GgufModel
from pagella.models.served.llama.files import names_gguf
from pagella.models.served.vllm import VllmModel
from pagella.models.settings import ModelSettings


def open_model(model: Any, options: Mapping[str, Any], is_typed: bool = True) -> Backend:
    """Open a Hub id, a folder, a GGUF file, a served name or a transformers model."""
    if not isinstance(model, str | PathLike):
        settings = ModelSettings.of("a model", {**options, "tokenizer": None})
        return ModelInMemory(model, options.get("tokenizer"), settings)
    name, settings = fspath(model), ModelSettings.of("a model", options)
    if settings.endpoint:
        return Endpoint(name, settings, is_typed)
    if names_gguf(name):
        return GgufModel(name, settings)
    if settings.engine:
        return VllmModel(name, settings)
    settings.refuse(["concurrency"], "without --endpoint or --engine")
    if settings.workers or settings.scheduler:
        require_extra("cluster", "distributed", "A cluster")
        from pagella.models.cluster import Cluster

        return Cluster(name, settings)
    settings.refuse(["gpus_per_worker"], "without --workers")
    return LocalModel(name, settings)
