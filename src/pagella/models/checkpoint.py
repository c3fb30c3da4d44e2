"""A model's files, in a folder or on the Hub, and what they say of it without importing torch."""

import glob
import json
import re
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from pagella.core import cache
from pagella.core.digests import digest, file_digest
from pagella.core.errors import InputError, PagellaError
from pagella.core.requests import Verb
from pagella.data.hub import TIMEOUT, hub_error, hub_failures

_CONFIGS = ("adapter_config.json", "config.json")
TOKENIZER_MARKERS = ("config.json", "tokenizer.json", "tokenizer_config.json")
_SMALL_FILES = (".json", ".txt", ".model", ".jinja", ".tiktoken", ".py", ".spm", ".codes")
_TOKENIZER_FILES = re.compile(r"(tokenizer|vocab|tekken).*|.*\.(model|spm|tiktoken)")
_FLOATS = {"F32": "float32", "F16": "float16", "BF16": "bfloat16"}
_WEIGHTS = (r"(adapter_)?model.*\.safetensors", r"(adapter|pytorch)_model.*\.bin")
WINDOW_KEYS = ("n_positions", "max_position_embeddings", "n_ctx", "max_seq_len")
_TRAINING_FILES = re.compile(r"trainer_state|.*results")
Kind = Literal["causal", "encoder-decoder", "masked"]
VERBS: dict[Kind, frozenset[Verb]] = {
    "causal": frozenset({"score", "roll", "generate"}),
    "encoder-decoder": frozenset({"score", "generate"}),
    "masked": frozenset({"fill"}),
}


@dataclass(frozen=True)
class ModelFiles:
    name: str
    folder: Path
    files: Mapping[str, int]  # sizes in bytes, whether or not they are downloaded yet
    commit: str | None = None  # on the Hub
    hub_checksums: Mapping[str, str] = field(default_factory=dict)  # of the large files
    listing_error: Exception | None = None  # why the cache stands in for the Hub

    @classmethod
    def on_hub(cls, name: str, revision: str | None) -> Self:
        """List a repository's files. If the Hub fails, use what was listed or downloaded before."""
        from huggingface_hub import constants, model_info, resolve_revision
        from huggingface_hub.errors import RevisionResolutionError

        failures: tuple[type[Exception], ...] = *hub_failures(), ValueError, RevisionResolutionError
        listing_error = None
        try:
            info = model_info(name, revision=revision, files_metadata=True, timeout=TIMEOUT)
        except failures as error:
            listing_error = error
        else:
            files = info.siblings or []
            cache.put(f"{name}@{info.sha}", {file.rfilename: file.size or 0 for file in files})
            checksums = {file.rfilename: file.lfs.sha256 for file in files if file.lfs}
            cache.put(f"checksums of {name}@{info.sha}", checksums)
        try:  # online, this also notes the branch's commit for offline runs
            offline = listing_error is not None
            commit = resolve_revision(name, revision=revision, local_files_only=offline).resolved
        except failures as error:
            raise hub_error(f"the model {name}", listing_error or error) from error
        repository = Path(constants.HF_HUB_CACHE, "models--" + name.replace("/", "--"))
        folder = repository.resolve() / "snapshots" / commit
        # A download that stopped short of the chat template, say, must not pass for the model.
        if not (sizes := cache.get(f"{name}@{commit}") or _file_sizes(folder)) and listing_error:
            raise hub_error(f"the model {name}", listing_error) from listing_error
        checksums = cache.get(f"checksums of {name}@{commit}") or {}
        return cls(name, folder, sizes, commit, checksums, listing_error)

    def absent(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if not (self.folder / name).exists()]

    def fetch(self, names: Iterable[str]) -> None:
        """Download those of the files that are not in the folder yet."""
        if not self.commit or not (absent := self.absent(names)):
            return
        from huggingface_hub import snapshot_download

        if self.listing_error:
            raise self.download_error(self.listing_error)
        try:
            patterns = list(map(glob.escape, absent))
            snapshot_download(self.name, revision=self.commit, allow_patterns=patterns)
        except hub_failures() as error:
            raise self.download_error(error) from error
        if self.absent(absent):  # without a network, the library settles for what the cache has
            raise self.download_error(ConnectionError())

    def download_error(self, cause: Exception) -> PagellaError:
        part = "all of " if self.folder.exists() else ""
        return hub_error(f"{part}the model {self.name}", cause)

    def checksum(self, name: str) -> str:
        """Compute a file's SHA-256. Weights are large, so it is cached until the file changes."""
        path = self.folder / name
        stat = path.stat()
        state = stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
        key = f"checksum of {digest(str(path), state)}"
        return str(cache.get_or_compute(key, lambda: file_digest(path)))


def _file_sizes(folder: Path) -> dict[str, int]:
    return {path.name: path.stat().st_size for path in folder.glob("*") if path.is_file()}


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
        return Checkpoint(name, folder.resolve(), _file_sizes(folder))
    if folder.is_file():
        raise InputError(f"{name} is a file: pass the folder that holds the model's config.json.")
    if "*" in name:
        raise InputError(f"{name} is a pattern: list it in a study file, or repeat -m.")
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name):
        raise InputError(f"The model {name} is neither a folder nor a Hub id such as owner/name.")
    return _on_hub(name, revision, markers)


def stated_window(config: Mapping[str, Any]) -> int | None:
    return next(filter(None, map(config.get, WINDOW_KEYS)), None)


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


def kind_of(name: str, architecture: str, config: Mapping[str, Any]) -> Kind:
    """Tell the three kinds of language model apart, and refuse any other model."""
    names_no_head = "For" not in architecture  # loading then checks for a head
    if config.get("is_encoder_decoder"):
        if names_no_head or architecture.endswith("ForConditionalGeneration"):
            return "encoder-decoder"
    elif architecture.endswith(("ForMaskedLM", "ForPreTraining")):
        return "masked"
    elif architecture.endswith(("ForCausalLM", "ForConditionalGeneration")):
        return "causal"
    elif names_no_head:
        from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

        masked = config.get("model_type") in MODEL_FOR_MASKED_LM_MAPPING_NAMES
        return "masked" if masked and not config.get("is_decoder") else "causal"
    raise InputError(
        f"{name} is a {architecture}, and Pagella needs a causal, masked or encoder-decoder "
        "language model, with its language-model head."
    )
