"""A transformers checkpoint, on the Hub or in a folder, read without importing torch."""

import json
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pagella.core.digests import digest
from pagella.core.errors import InputError
from pagella.data.hub import hub_failures
from pagella.models.local.architectures import Kind, kind_of
from pagella.models.model_files import ModelFiles, file_sizes

_CONFIGS = ("adapter_config.json", "config.json")
_SMALL_FILES = (".json", ".txt", ".model", ".jinja", ".tiktoken", ".py", ".spm", ".codes")
_TOKENIZER_FILES = re.compile(r"(tokenizer|vocab|tekken).*|.*\.(model|spm|tiktoken)")
_FLOATS = {"F32": "float32", "F16": "float16", "BF16": "bfloat16"}
_WEIGHTS = (r"(adapter_)?model.*\.safetensors", r"(adapter|pytorch)_model.*\.bin")
_TRAINING_FILES = re.compile(r"trainer_state|.*results")


class Checkpoint(ModelFiles):
    @property
    def is_adapter(self) -> bool:
        return "adapter_config.json" in self.files

    @property
    def has_tokenizer(self) -> bool:
        return any(map(_TOKENIZER_FILES.fullmatch, self.files))

    @cached_property
    def config(self) -> dict[str, Any]:
        return self._read("adapter_config.json" if self.is_adapter else "config.json")

    @property
    def generation_config(self) -> dict[str, Any]:
        """Read generation_config.json, or else the configuration, as transformers does."""
        if "generation_config.json" not in self.files:
            return self.text_config
        self.download(weights=False)
        return self._read("generation_config.json")

    def _read(self, name: str) -> dict[str, Any]:
        path = self.folder / name
        try:
            return dict(json.loads(path.read_bytes()))
        except FileNotFoundError:
            raise InputError(f"{self.name} has no {name}, so it is not a model.") from None
        except (ValueError, TypeError):
            raise InputError(f"{path} is damaged: save or download the model again.") from None

    @property
    def text_config(self) -> dict[str, Any]:
        """The configuration, with the language model's keys lifted out of a multimodal one."""
        stated = {name: value for name, value in self.config.items() if value is not None}
        return dict(self.config.get("text_config") or {}) | stated

    @property
    def stored_dtype(self) -> str:
        """The configuration's dtype, or else the commonest among the unquantised weights."""
        if dtype := self.text_config.get("dtype") or self.text_config.get("torch_dtype"):
            return str(dtype)
        if "quantization_config" not in self.config or not self.weights[0].endswith("safetensors"):
            return "float32"
        counts = self._weights_by_type()
        return _FLOATS[max(_FLOATS, key=lambda name: counts.get(name, 0))]

    def _weights_by_type(self) -> Mapping[Any, int]:
        from huggingface_hub import get_local_safetensors_metadata, get_safetensors_metadata

        if not self.missing():
            return get_local_safetensors_metadata(self.folder).parameter_count
        try:  # the headers are enough, and a dry run fetches no more
            return get_safetensors_metadata(self.name, revision=self.commit).parameter_count
        except hub_failures() as error:
            raise self.download_error(error) from error

    @property
    def weights(self) -> list[str]:
        """The weights' files in one format, since many repositories hold several."""
        formats = ([name for name in self.files if re.fullmatch(form, name)] for form in _WEIGHTS)
        return next(filter(None, formats), [])

    @property
    def weight_bytes(self) -> int:
        return sum(self.files[name] for name in self.weights)

    def needed(self, weights: bool = True) -> list[str]:
        small = [name for name in self.files if name.endswith(_SMALL_FILES)]
        names = small + self.weights if weights else small
        return sorted(name for name in names if not _TRAINING_FILES.match(name))

    def missing(self, weights: bool = True) -> list[str]:
        return self.absent(self.needed(weights))

    def download(self, weights: bool = True) -> Path:
        self.fetch(self.needed(weights))
        return self.folder

    def fingerprint(self, weights: bool = True) -> str:
        """The Hub's commit, or a checksum of the folder: its path says nothing of its contents."""
        if self.commit:
            return self.commit
        with ThreadPoolExecutor() as threads:
            return digest(list(threads.map(self.checksum, self.needed(weights))))[:40]

    @property
    def vision(self) -> bool:
        has_processor = {"preprocessor_config.json", "processor_config.json"} & self.files.keys()
        return "vision_config" in self.config and bool(has_processor) and self.kind() == "causal"

    def kind(self) -> Kind:
        return kind_of(self.name, (self.config.get("architectures") or [""])[0], self.config)


def find_checkpoint(
    name: str, revision: str | None = None, markers: tuple[str, ...] = _CONFIGS
) -> Checkpoint:
    """Find a folder, or a Hub repository that holds one of the files in `markers`."""
    folder = Path(name).expanduser()
    if folder.is_dir() and not is_only_a_run(folder, markers):
        if revision:
            raise InputError(f"--revision has no effect on the folder {name}: leave it out.")
        return Checkpoint(name, folder.resolve(), file_sizes(folder))
    if folder.is_file():
        raise InputError(f"{name} is a file: pass the folder that holds the model's config.json.")
    if "*" in name:
        raise InputError(f"{name} is a pattern: list it in a study file, or repeat -m.")
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name):
        raise InputError(f"The model {name} is neither a folder nor a Hub id such as owner/name.")
    return _on_hub(name, revision, markers)


def listed_endings(eos_token_id: int | list[int] | None) -> list[int]:
    return [eos_token_id] if isinstance(eos_token_id, int) else list(eos_token_id or ())


def is_only_a_run(folder: Path, markers: tuple[str, ...] = _CONFIGS) -> bool:
    """Whether a folder holds a run and no model. Runs are named after their models."""
    return (folder / "run.json").is_file() and not any((folder / name).exists() for name in markers)


def _on_hub(name: str, revision: str | None, markers: tuple[str, ...]) -> Checkpoint:
    repository = Checkpoint.on_hub(name, revision)
    files = {file: size for file, size in repository.files.items() if "/" not in file}
    if (marker := next((marker for marker in markers if marker in files), None)) is None:
        if repository.listing_error:
            raise repository.download_error(repository.listing_error)
        is_gguf = any(file.endswith(".gguf") for file in files)
        remedy = f": name one of its GGUF files, as in {name}:Q4_K_M" if is_gguf else ""
        raise InputError(f"{name} has no {markers[-1]}, so transformers cannot load it{remedy}.")
    repository.fetch([marker])
    return replace(repository, files=files)
