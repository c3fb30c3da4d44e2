"""Finding a task's files, and the readers that a task file can name as its `prepare`."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any

from pagella.benchmarks.evalita import ami, gxg, sentipolc
from pagella.benchmarks.invalsi import questions
from pagella.benchmarks.preparing import PREPARING
from pagella.core.errors import InputError, MissingDataError
from pagella.core.task import Task
from pagella.data.downloads import Download, download
from pagella.data.hub import local_copy
from pagella.data.sources import ANY_TABLE, Source, locate, unpacked
from pagella.data.tables import TABLE_SUFFIXES
from pagella.task.read import Reader

_EXAM = partial(
    Reader, own_columns=questions.own_columns, own_names=questions.NAMES, cells=questions.CELLS
)
READERS = {
    "": Reader(),
    "exam": _EXAM(items=partial(questions.read_questions, questions.ANY_EXAM)),
    "invalsi": _EXAM(items=partial(questions.read_questions, questions.INVALSI)),
    "olimpiadi": _EXAM(items=partial(questions.read_questions, questions.OLIMPIADI)),
    "ami": Reader(table=ami.read_ami),
    "gxg": Reader(table=gxg.read_gxg),
    "sentipolc": Reader(table=sentipolc.read_any),
    **PREPARING,
}


def locate_data(
    task: Task, folder: Path, others: Mapping[str, Mapping[str, Any]], given: str | None
) -> Source:
    """The gold file, then the file of texts where the task has one. `others` are bundled tasks."""
    if given is None:
        if task.data:
            return _own(task, "data", task.data, folder)
        if task.ask_at:
            raise MissingDataError(f"The data of {task.name} is not open: {_remedy(task)}.")
        raise MissingDataError(f"{task.where} has no data of its own: pass your file with --data.")
    if copy := _in_a_folder_of_data_sets(task, task.data, given):
        return copy
    is_official = bool({*task.files} - {ANY_TABLE}) and not isinstance(task.data, str)
    try:
        source = locate(given, _names(task))
    except MissingDataError:
        if given.startswith("hf:") or not is_official:
            raise
        raise MissingDataError(
            f"{given} has no test set of {task.name}: {_remedy(task)}."
        ) from None
    file = source.files[0]
    owners = [
        name
        for name, keys in others.items()
        if any(
            _is_called(file, each)
            for each in (*keys.get("files", ()), keys.get("texts_file", ""))
            if "." in each
        )
    ]
    if (
        is_official
        and owners
        and not any(_is_called(file, each) for each in (*task.files, task.texts_file))
    ):
        raise MissingDataError(
            f"{given} is the data of {owners[0]}, not {task.name}: {_remedy(task)}."
        )
    return Source(given, _pair(task, file)) if task.texts_file else source


def locate_examples(task: Task, folder: Path, data: str | None, given: str | None) -> Source | None:
    """None where they are to come from the test data. `data` and `given` are the two options."""
    place, examples = given or data, _with_endings(task.example_files)
    if place and (copy := _in_a_folder_of_data_sets(task, task.examples, place)):
        return copy
    if given is None:
        if data and task.example_files and not data.startswith("hf:"):
            near = unpacked(data)
            with suppress(MissingDataError):
                return locate(str(near if near.is_dir() else near.parent), examples)
        return _own(task, "examples", task.examples, folder) if task.examples else None
    source = locate(given, examples or _names(task))
    return Source(given, _pair(task, source.files[0])) if task.texts_file else source


def _own(task: Task, key: str, place: str | Download, folder: Path) -> Source:
    """A path in a task file is relative to that file."""
    if isinstance(place, Download):
        return download(place)
    if task.subsets and "{subset}" in place:
        return _each_subset(task, place, place, lambda each: _own(task, key, each, folder).files)
    if not place.startswith("hf:"):
        path = folder / Path(place).expanduser()
        if not path.exists():
            raise InputError(
                f"In {task.where}, at {key}: {path} does not exist, so correct the path, "
                "which starts from the task file's folder."
            )
        place = str(path)
    return locate(place, _names(task))


def _in_a_folder_of_data_sets(task: Task, own: str | Download | None, given: str) -> Source | None:
    """For a task that has an address on the Hub, and no names by which to know its files."""
    if task.files or not (isinstance(own, str) and own.startswith("hf:")):
        return None
    if given.startswith("hf:") or not (folder := unpacked(given)).is_dir():
        return None
    if task.subsets and "{subset}" in own:
        return _each_subset(task, given, own, partial(local_copy, folder=folder))
    return Source(given, local_copy(own, folder))


def _each_subset(
    task: Task, name: str, place: str, files_at: Callable[[str], tuple[Path, ...]]
) -> Source:
    assert task.subsets is not None
    found = [
        (file, subset)
        for subset in task.subsets.values
        for file in files_at(place.replace("{subset}", subset))
    ]
    return Source(name, tuple(file for file, _ in found), tuple(subset for _, subset in found))


def _names(task: Task) -> list[str]:
    is_local = isinstance(task.data, str) and not task.data.startswith("hf:")
    patterns = task.files or (Path(str(task.data)).name if is_local else ANY_TABLE,)
    return [ANY_TABLE] if ANY_TABLE in patterns else _with_endings(patterns)


def _with_endings(patterns: Sequence[str]) -> list[str]:
    """A name without an ending stands for a table of any kind."""
    return [each + end for each in patterns for end in (("",) if "." in each else TABLE_SUFFIXES)]


def _remedy(task: Task) -> str:
    if task.ask_at:
        return f"ask for it at {task.ask_at}, and pass {(*task.files, 'it')[0]} with --data"
    return f"pass {task.files[0]} itself" + ", or leave out --data to download it" * bool(task.data)


def _is_called(file: Path, pattern: str) -> bool:
    return fnmatch(file.name.lower(), pattern.lower())


def _pair(task: Task, file: Path) -> tuple[Path, ...]:
    """The gold file and its texts, given either."""
    has_texts = _is_called(file, task.texts_file)
    gold = _beside(file, task.files[0], "gold") if has_texts else file
    texts = file if has_texts else _beside(file, task.texts_file, "test")
    if task.prepare == "ami" and gold and (not texts or "anon" in gold.name.lower()):
        return (gold,)  # it has texts of its own, and anonymised ones differ from the originals
    if not gold or not texts:
        absent = task.texts_file if gold else task.files[0]
        raise MissingDataError(
            f"{file} has no {absent} beside it: put both files in one folder, "
            "or keep the organisers' folders."
        )
    return gold, texts


def _beside(file: Path, name: str, sibling: str) -> Path | None:
    """The file called `name` in the same folder or in a sibling, as Gold/ is of Test/."""
    folder = file.absolute().parent
    nearby = [folder, *(path for path in folder.parent.glob("*/") if _is_called(path, sibling))]
    return next(
        (path for near in nearby for path in near.glob("*") if _is_called(path, name)), None
    )
