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
    """`folders` are all the runs, since a warning may name one that gave no result."""
    runs = _run_names(folders)
    known = {str(folder): name for folder, name in runs.items()}
    sources = [each.evaluation.manifest.data.source for each in results]
    known |= {source: _source(source) for source in sources}
    models = shortest_names(results)
    shareable = [_result(r, runs[r.run.folder], models[r.run.folder], known) for r in results]
    return shareable, _sentences(warnings, known)


def _run_names(folders: Sequence[Path]) -> dict[Path, str]:
    names, uses = {}, Counter[str]()
    for folder in dict.fromkeys(folders):
        name = folder.resolve().name
        uses[name] += 1
        names[folder] = name if uses[name] == 1 else f"{name} #{uses[name]}"
    return names


def _source(source: str) -> str:
    return source if _REMOTE.search(source) else _last_part(source)


def _result(result: Result, run: str, model: str, known: dict[str, str]) -> Result:
    """A model keeps as much of its path as tells it from the others."""
    manifest, backends = result.evaluation.manifest, _value(result.evaluation.manifest.backends)
    with_owner = "/".join(_value(result.run.model).split("/")[-2:])
    model = max(with_owner, model.lstrip("/"), key=len)
    if not result.predictions:
        local = {"origin": None} if "origin" in backends["model"] else {}
        backends["model"] |= {"name": model, **local}
    data = {
        "source": _source(manifest.data.source),
        "warnings": _sentences(manifest.data.warnings, known),
    }
    manifest = manifest.model_copy(
        update={
            "settings": _value(manifest.settings),
            "backends": backends,
            "data": manifest.data.model_copy(update=data),
        }
    )
    return replace(
        result,
        evaluation=replace(
            result.evaluation,
            folder=Path(run, result.evaluation.name),
            manifest=manifest,
            run_model=model,
        ),
        warnings=_sentences(result.warnings, known),
        notes=_sentences(result.notes, known),
    )


def _value(value: Any, setting: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _value(each, name) for name, each in value.items()}
    if isinstance(value, list):
        return [_value(each) for each in value]
    is_path = isinstance(value, str) and (setting in _PATH_SETTINGS or _STARTS_A_PATH.match(value))
    return _last_part(value) if is_path else value


def _sentences(texts: Sequence[str], known: dict[str, str]) -> list[str]:
    """Known paths go first, since nothing else tells where one with a space in it ends."""
    paths = sorted((path for path in known if PurePath(path).parts[1:]), key=len, reverse=True)
    shortened = []
    for text in texts:
        for path in paths:
            text = text.replace(path, known[path])
        shortened.append(_URL.sub(lambda url: without_path(url[0]), _FOLDERS.sub("", text)))
    return shortened


def _last_part(path: str) -> str:
    return PurePath(path).name or path
