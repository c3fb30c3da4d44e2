"""A model's files, on the Hub or in a folder, known without importing torch."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from math import prod
from pathlib import Path
from typing import Any

from pagella.core import cache
from pagella.core.cache import cache_folder, write_whole
from pagella.core.digests import digest, file_digest
from pagella.core.errors import InputError, PagellaError
from pagella.data.hub import TIMEOUT, hub_error, hub_failures
from pagella.models.local.architectures import Kind, kind_of

_CONFIGS = ("adapter_config.json", "config.json")
_SMALL_FILES = (".json", ".txt", ".model", ".jinja", ".tiktoken", ".py", ".spm", ".codes")
_TOKENIZER_FILES = re.compile(r"(tokenizer|vocab|tekken).*|.*\.(model|spm|tiktoken)")
_FLOATS = {"F32": "float32", "F16": "float16", "BF16": "bfloat16"}
_WEIGHTS = (r"(adapter_)?model.*\.safetensors", r"(adapter|pytorch)_model.*\.bin")
_TRAINING_FILES = re.compile(r"trainer_state|.*results")


@dataclass(frozen=True)
class Checkpoint:
    name: str
    folder: Path
    files: Mapping[str, int]  # sizes in bytes, whether or not they are downloaded yet
    commit: str | None = None  # on the Hub
    refusal: PagellaError | None = None  # why the Hub will not send what is missing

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
        """Without that file, transformers takes its values from the model's configuration."""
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
        """With the language model's own keys, where it is one part of a larger model."""
        stated = {name: value for name, value in self.config.items() if value is not None}
        return dict(self.config.get("text_config") or {}) | stated

    @property
    def stored_dtype(self) -> str:
        """As the configuration names it, or else as most weights that are not quantised have it."""
        if named := self.text_config.get("dtype") or self.text_config.get("torch_dtype"):
            return str(named)
        if "quantization_config" not in self.config or not self.weights[0].endswith("safetensors"):
            return "float32"
        counts = self._weights_by_type()
        return _FLOATS[max(_FLOATS, key=lambda name: counts.get(name, 0))]

    def _weights_by_type(self) -> Mapping[Any, int]:
        from huggingface_hub import get_safetensors_metadata
        from safetensors import safe_open

        if self.commit and self.missing():  # the headers are enough, and a dry run fetches no more
            try:
                return get_safetensors_metadata(self.name, revision=self.commit).parameter_count
            except hub_failures() as error:
                raise hub_error(f"all of the model {self.name}", error) from error
        counts: Counter[str] = Counter()
        for name in self.weights:
            with safe_open(self.folder / name, "numpy") as file:
                for tensor in map(file.get_slice, file.keys()):
                    counts[tensor.get_dtype()] += prod(tensor.get_shape())
        return counts

    @property
    def weights(self) -> list[str]:
        """Many repositories hold the same weights in several formats; one is enough."""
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
        return [name for name in self.needed(weights) if not (self.folder / name).exists()]

    def download(self, weights: bool = True) -> Path:
        if missing := self.missing(weights):
            if self.refusal:
                raise self.refusal
            from huggingface_hub import snapshot_download

            what = f"all of the model {self.name}"
            try:
                snapshot_download(self.name, revision=self.commit, allow_patterns=missing)
            except hub_failures() as error:
                raise hub_error(what, error) from error
            if self.missing(weights):  # without a network, it settles for what the cache has
                raise hub_error(what, ConnectionError())
        return self.folder

    def fingerprint(self, weights: bool = True) -> str:
        """The Hub's commit, or a checksum of the folder: its path says nothing of its contents."""
        if self.commit:
            return self.commit
        paths = [self.folder / name for name in self.needed(weights)]
        # Reading every weight takes a while, so it is done again only when a file has changed.
        states = [(str(path), *file_state(path)) for path in paths]
        remembered = cache_folder("fingerprints", digest(states))
        if not remembered.exists():
            with ThreadPoolExecutor() as threads:
                checksums = list(threads.map(file_digest, paths))
            write_whole(remembered, [digest(checksums)[:40].encode()])
        return remembered.read_text()

    @property
    def vision(self) -> bool:
        has_processor = {"preprocessor_config.json", "processor_config.json"} & self.files.keys()
        return "vision_config" in self.config and bool(has_processor) and self.kind() == "causal"

    def kind(self) -> Kind:
        return kind_of(self.name, (self.config.get("architectures") or [""])[0], self.config)


def find_checkpoint(
    name: str, revision: str | None = None, markers: tuple[str, ...] = _CONFIGS
) -> Checkpoint:
    """A folder, or a Hub repository that holds one of `markers`."""
    folder = Path(name).expanduser()
    if folder.is_dir() and not is_only_a_run(folder, markers):
        if revision:
            raise InputError(f"--revision has no effect on the folder {name}: leave it out.")
        return Checkpoint(name, folder.resolve(), _sizes(folder))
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
    """A run's folder is named after its model, and must not hide that model from a second run."""
    return (folder / "run.json").is_file() and not any((folder / each).exists() for each in markers)


def _on_hub(name: str, revision: str | None, markers: tuple[str, ...]) -> Checkpoint:
    from huggingface_hub import HfApi, hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import HFValidationError

    failures: tuple[type[Exception], ...] = (*hub_failures(), ValueError)
    try:
        listed = HfApi().model_info(name, revision=revision, files_metadata=True, timeout=TIMEOUT)
        files = (file for file in listed.siblings or () if "/" not in file.rfilename)
        sizes = {file.rfilename: file.size or 0 for file in files}
        marker = next((marker for marker in markers if marker in sizes), None)
        if marker is None:
            is_gguf = any(file.endswith(".gguf") for file in sizes)
            remedy = f": name one of its GGUF files, as in {name}:Q4_K_M" if is_gguf else ""
            raise InputError(
                f"{name} has no {markers[-1]}, so transformers cannot load it{remedy}."
            )
        # This download also tries the access rights, and notes the revision for offline runs.
        folder = Path(str(hf_hub_download(name, marker, revision=revision))).parent
    except HFValidationError as error:
        raise hub_error(f"the model {name}", error) from error
    except failures as error:
        cached = (try_to_load_from_cache(name, marker, revision=revision) for marker in markers)
        found = next((path for path in cached if isinstance(path, str)), None)
        if found is None:
            raise hub_error(f"the model {name}", error) from error
        folder = Path(found).parent
        # A download that stopped short of the chat template, say, must not pass for the model.
        sizes = cache.get(f"{name}@{folder.name}") or _sizes(folder)
        refusal = hub_error(f"all of the model {name}", error)
        return Checkpoint(name, folder, sizes, folder.name, refusal)
    cache.put(f"{name}@{folder.name}", sizes)
    return Checkpoint(name, folder, sizes, folder.name)


def _sizes(folder: Path) -> dict[str, int]:
    return {path.name: path.stat().st_size for path in folder.iterdir() if path.is_file()}


def file_state(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
