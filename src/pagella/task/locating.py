"""Find a task's data and examples: where the options say, or else where its task file says."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

from pagella.core.errors import InputError, MissingDataError
from pagella.core.task import Download, Task
from pagella.data.downloads import download
from pagella.data.hub import find_local_copy
from pagella.data.sources import ANY_TABLE, Source, locate, unpack
from pagella.data.tables import TABLE_SUFFIXES


def locate_data(
    task: Task, path: str | None, folder: Path, bundled_files: Mapping[str, Sequence[str]]
) -> Source:
    """Find the test data at `path`, from --data, or else at the address in the task file."""
    if path is None:
        if task.data:
            return _fetch(task, "data", task.data, folder)
        if task.ask_at:
            raise MissingDataError(f"The data of {task.name} is not open: {_remedy(task)}.")
        raise MissingDataError(f"{task.where} has no data of its own: pass your file with --data.")
    if copy := _find_hub_copy(task, task.data, path):
        return copy
    has_official_name = bool({*task.files} - {ANY_TABLE}) and not isinstance(task.data, str)
    try:
        source = locate(path, _file_patterns(task), "test")
    except MissingDataError:
        if path.startswith("hf:") or not has_official_name:
            raise
        raise MissingDataError(f"{path} has no test set of {task.name}: {_remedy(task)}.") from None
    if has_official_name and not _matches(source.files[0], *task.files, task.texts_file):
        for owner, patterns in bundled_files.items():
            if _matches(source.files[0], *(pattern for pattern in patterns if "." in pattern)):
                raise MissingDataError(
                    f"{path} is the data of {owner}, not {task.name}: {_remedy(task)}."
                )
    return _with_texts_file(task, source)


def locate_examples(
    task: Task, shots_from: str | None, data_path: str | None, folder: Path
) -> Source | None:
    """Find the few-shot examples. None means that they are taken from the test data."""
    patterns = _with_suffixes(task.example_files)
    if (path := shots_from or data_path) and (copy := _find_hub_copy(task, task.examples, path)):
        return copy
    if shots_from is not None:
        return _with_texts_file(task, locate(shots_from, patterns or _file_patterns(task), "train"))
    if data_path and patterns and not data_path.startswith("hf:"):
        data = unpack(data_path)
        with suppress(MissingDataError):
            return locate(str(data if data.is_dir() else data.parent), patterns)
    return _fetch(task, "examples", task.examples, folder) if task.examples else None


def address_in_file(task: Task, key: str, address: str, folder: Path) -> str:
    """Resolve an address in the task file. A path starts from that file's `folder`."""
    if address.startswith("hf:"):
        return address
    if not (path := folder / Path(address).expanduser()).exists():
        raise InputError(
            f"In {task.where}, at {key}: {path} does not exist, so correct the path, "
            "which starts from the task file's folder."
        )
    return str(path)


def _fetch(task: Task, key: str, address: str | Download, folder: Path) -> Source:
    """Get the files at an address in the task file."""
    if isinstance(address, Download):
        return download(address)
    if task.subsets and "{subset}" in address:
        return _by_subset(task, address, lambda part: _fetch(task, key, part, folder).files)
    address = address_in_file(task, key, address, folder)
    return locate(address, _file_patterns(task), "test" if key == "data" else "train")


def _find_hub_copy(task: Task, address: str | Download | None, path: str) -> Source | None:
    """Find a Hub data set's copy in a folder, for a task that does not name its files."""
    if task.files or not (isinstance(address, str) and address.startswith("hf:")):
        return None
    if path.startswith("hf:") or not (folder := unpack(path)).is_dir():
        return None
    return replace(_by_subset(task, address, lambda part: find_local_copy(part, folder)), name=path)


def _by_subset(task: Task, address: str, find: Callable[[str], tuple[Path, ...]]) -> Source:
    """Find the files at an address, for each of the task's subsets if it has {subset}."""
    if not (task.subsets and "{subset}" in address):
        return Source(address, find(address))
    files = {name: find(address.replace("{subset}", name)) for name in task.subsets.values}
    subsets = tuple(name for name in files for _ in files[name])
    return Source(address, sum(files.values(), ()), subsets)


def _file_patterns(task: Task) -> list[str]:
    is_local = isinstance(task.data, str) and not task.data.startswith("hf:")
    patterns = task.files or (Path(str(task.data)).name if is_local else ANY_TABLE,)
    return [ANY_TABLE] if ANY_TABLE in patterns else _with_suffixes(patterns)


def _with_suffixes(names: Sequence[str]) -> list[str]:
    """Expand each name without a suffix to every table format."""
    return [name + end for name in names for end in (("",) if "." in name else TABLE_SUFFIXES)]


def _with_texts_file(task: Task, source: Source) -> Source:
    """Where a task has a gold file and a file of texts, find both from either."""
    if not task.texts_file:
        return source
    file = source.files[0]
    is_texts = _matches(file, task.texts_file)
    gold = _find_nearby(file, task.files[0], "gold") if is_texts else file
    texts = file if is_texts else _find_nearby(file, task.texts_file, "test")
    # AMI's gold file has texts too, and anonymised ones differ from the originals.
    if task.prepare == "ami" and gold and (not texts or "anon" in gold.name.lower()):
        return Source(source.name, (gold,))
    if not gold or not texts:
        raise MissingDataError(
            f"{file} has no {task.texts_file if gold else task.files[0]} beside it: put both "
            "files in one folder, or keep the organisers' folders."
        )
    return Source(source.name, (gold, texts))


def _find_nearby(file: Path, pattern: str, sibling: str) -> Path | None:
    """Find a file in the same folder or in a sibling, as Gold/ is of Test/."""
    folder = file.absolute().parent
    folders = [folder, *(path for path in folder.parent.glob("*/") if _matches(path, sibling))]
    paths = (path for folder in folders for path in folder.glob("*"))
    return next((path for path in paths if _matches(path, pattern)), None)


def _matches(file: Path, *patterns: str) -> bool:
    return any(fnmatch(file.name.lower(), pattern.lower()) for pattern in patterns)


def _remedy(task: Task) -> str:
    if task.ask_at:
        return f"ask for it at {task.ask_at}, and pass {(*task.files, 'it')[0]} with --data"
    alternative = ", or leave out --data to download it" if task.data else ""
    return f"pass {task.files[0]} itself{alternative}"
