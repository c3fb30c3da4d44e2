"""Where the data of lm-eval's tasks is from, and so whether its items may be passed on."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pagella.core.errors import listing
from pagella.data.hub import is_gated
from pagella.data.sources import Source

_REPOSITORY = re.compile(r"(?:\w[\w.-]*/)?\w[\w.-]*")
_HUB_FILE = re.compile(r"(?:hf:/|//huggingface\.co|//hf\.co)/(?:datasets/)?([\w.-]+/[\w.-]+)")
_FORMATS = ("json", "csv", "parquet", "arrow", "text", "pandas", "xml")


@dataclass(frozen=True)
class Rows(Source):
    """Data that lm-eval read, and that is known by its rows alone."""

    digests: Mapping[str, str] = field(default_factory=dict)  # by subtask
    repositories: Sequence[str] = ()  # on the Hub

    @property
    def is_gated(self) -> bool:
        """A data set counts as gated until the Hub has said otherwise."""
        return any(is_gated(f"hf:{name}") is not False for name in self.repositories)

    def checksums(self) -> dict[str, str]:
        return dict(self.digests)


def hub_repositories(configs: Iterable[Mapping[str, Any]]) -> list[str]:
    """List all that the tasks may read on the Hub. Any split counts, as examples are shown too."""
    names = []
    for config in configs:
        path = str(config.get("dataset_path") or "")
        names += [path] if _REPOSITORY.fullmatch(path) and path not in _FORMATS else []
        names += _HUB_FILE.findall(f"{path} {config.get('dataset_kwargs')}")
    return list(dict.fromkeys(names))


def source_name(configs: Iterable[Mapping[str, Any]], repositories: Sequence[str]) -> str:
    names = [f"hf:{name}" for name in repositories]
    for config in configs:
        path, files = config.get("dataset_path"), config.get("dataset_kwargs", {}).get("data_files")
        if isinstance(files, dict):
            files = files.get(config.get("test_split") or config.get("validation_split"))
        if path in _FORMATS and files:
            file = str(files[0] if isinstance(files, list) else files)
            names += [] if _HUB_FILE.search(file) else [Path(file.partition("?")[0]).name]
        elif path and path not in repositories:
            names.append(path)
    return listing(dict.fromkeys(names), 3) or "the task's own code"
