"""Finding a task's test set. Only official names count, so no training file or run is taken."""

from fnmatch import fnmatch
from pathlib import Path

from pagella.core.downloads import Download, download
from pagella.core.errors import InputError, MissingDataError, listing
from pagella.core.sources import Source, find_files, locate, unpacked
from pagella.core.tables import TABLE_SUFFIXES
from pagella.evalita.tasks import TASKS, SharedTask


def find_source(name: str, data: str | None) -> Source:
    """The gold file, followed by the file of texts where the task has one."""
    task = TASKS[name]
    if not task.files:
        return _own_file(name, data)
    if data is None:
        if isinstance(task.origin, Download):
            return download(task.origin)
        raise MissingDataError(f"The data of {name} is not open: {_remedy(task)}.")
    try:
        source = locate(data, task.files)
    except MissingDataError:
        if data.startswith("hf:"):
            raise
        raise MissingDataError(f"{data} has no test set of {name}: {_remedy(task)}.") from None
    file = source.files[0]
    owners = [other for other in TASKS if _belongs_to(TASKS[other], file)]
    if owners and name not in owners:
        raise MissingDataError(f"{data} is the data of {owners[0]}, not {name}: {_remedy(task)}.")
    return Source(data, _pair(task, file)) if task.texts_file else source


def _remedy(task: SharedTask) -> str:
    if isinstance(task.origin, Download):
        return f"pass {task.files[0]} itself, or leave out --data to download it"
    return f"ask for it at {task.origin}, and pass {task.files[0]} with --data"


def _belongs_to(task: SharedTask, file: Path) -> bool:
    return any(_is_called(file, pattern) for pattern in (*task.files, task.texts_file))


def _is_called(file: Path, pattern: str) -> bool:
    return fnmatch(file.name.lower(), pattern.lower())


def _pair(task: SharedTask, file: Path) -> tuple[Path, ...]:
    """The gold file and its texts, given either."""
    has_texts = _is_called(file, task.texts_file)
    gold = _beside(file, task.files[0], "gold") if has_texts else file
    texts = file if has_texts else _beside(file, task.texts_file, "test")
    if task.form == "ami" and gold and (not texts or "anon" in gold.name.lower()):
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


def _own_file(name: str, data: str | None) -> Source:
    if data is None:
        raise InputError(f"{name} needs your texts: pass a table with a text column as --data.")
    if data.startswith("hf:") or (place := unpacked(data)).is_file():
        return locate(data, ())
    tables = [file for file in find_files(place, "*") if file.suffix.lower() in TABLE_SUFFIXES]
    if len(tables) != 1:
        found = listing(file.relative_to(place) for file in tables) or "no table"
        raise InputError(f"{data} holds {found}: pass the one file to classify.")
    return Source(data, (tables[0],))
