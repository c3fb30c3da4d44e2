"""Reports and exports are for sharing: a local path keeps its last part, and a URL its host."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

from pagella.report.names import shortest_names
from pagella.results.result import Result
from pagella.results.signature import without_path

_STARTS_A_PATH = re.compile(r"(?:~|\.\.?|/[^/\n]+)/|[A-Za-z]:\\")
# The folders of a path in a sentence, such as that of an archive unpacked in the cache.
_FOLDERS = re.compile(r"(?<![^\s(\"'=])(?:~|\.\.)?/(?:[^\s/]+/)+")
_REMOTE = re.compile(r"hf:|https?://|\bgithub\.com/")
_URL = re.compile(r"https?://[^\s,;)]+")
_PATH_SETTINGS = ("parser", "shots_from", "reader_model", "wordings")  # a relative path too


def without_paths(
    results: Sequence[Result], warnings: Sequence[str], folders: Sequence[Path]
) -> tuple[list[Result], list[str]]:
    """Shorten every path. `folders` are all the runs, as a warning may name one with no result."""
    runs = _run_names([*folders, *(result.run.folder for result in results)])
    short = {str(folder): name for folder, name in runs.items()}
    sources = [result.evaluation.manifest.data.source for result in results]
    short |= {source: _shorten_source(source) for source in sources}
    models = shortest_names(results)
    shareable = [
        _shorten_result(r, runs[r.run.folder], models[r.run.folder], short) for r in results
    ]
    return shareable, _shorten_texts(warnings, short)


def _run_names(folders: Sequence[Path]) -> dict[Path, str]:
    names, uses = {}, Counter[str]()
    for folder in dict.fromkeys(folders):
        name = folder.resolve().name
        uses[name] += 1
        names[folder] = name if uses[name] == 1 else f"{name} #{uses[name]}"
    return names


def _shorten_source(source: str) -> str:
    return source if _REMOTE.search(source) else _last_part(source)


def _shorten_result(result: Result, run: str, model: str, short: dict[str, str]) -> Result:
    """Shorten a result's paths. A model keeps as much of its own as tells it from the others."""
    manifest = result.evaluation.manifest.model_copy()
    manifest.settings = _shorten_values(manifest.settings)
    manifest.backends = _shorten_values(manifest.backends)
    with_owner = "/".join(_shorten_values(result.run.model).split("/")[-2:])
    model = max(with_owner, model.lstrip("/"), key=len)
    if not result.predictions:
        local = {"origin": None} if "origin" in manifest.backends["model"] else {}
        manifest.backends["model"] |= {"name": model, **local}
    manifest.data = manifest.data.model_copy()
    manifest.data.source = _shorten_source(manifest.data.source)
    manifest.data.warnings = _shorten_texts(manifest.data.warnings, short)
    folder = Path(run, result.evaluation.name)
    return replace(
        result,
        evaluation=replace(result.evaluation, folder=folder, manifest=manifest, run_model=model),
        warnings=_shorten_texts(result.warnings, short),
        notes=_shorten_texts(result.notes, short),
    )


def _shorten_values(value: Any, setting: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _shorten_values(part, name) for name, part in value.items()}
    if isinstance(value, list):
        return [_shorten_values(part) for part in value]
    is_path = isinstance(value, str) and (setting in _PATH_SETTINGS or _STARTS_A_PATH.match(value))
    return _last_part(value) if is_path else value


def _shorten_texts(texts: Sequence[str], short: dict[str, str]) -> list[str]:
    """Shorten the paths in messages. Known ones go first, since a path may hold a space."""
    paths = sorted((path for path in short if PurePath(path).parts[1:]), key=len, reverse=True)
    shortened = []
    for text in texts:
        for path in paths:
            text = text.replace(path, short[path])
        shortened.append(_URL.sub(lambda url: without_path(url[0]), _FOLDERS.sub("", text)))
    return shortened


def _last_part(path: str) -> str:
    return PurePath(path).name or path
