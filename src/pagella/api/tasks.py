"""The list of bundled tasks."""

from typing import TYPE_CHECKING, Any

from pagella import benchmarks
from pagella.api.results import data_frame
from pagella.benchmarks.taskfile import TaskFile
from pagella.core.task import Download

if TYPE_CHECKING:
    import pandas

_PROTOCOLS = {
    "invalsi": "exams",
    "exam": "exams",
    "classify": "evalita",
    "corpus": "corpus",
    "evalita_llm": "evalita-llm",
}


def tasks() -> "pandas.DataFrame":
    """Return a row for each task: its kind, its size, and where its data comes from."""
    return data_frame(map(describe_task, benchmarks.bundled().values())).astype({"size": "Int64"})


def describe_task(file: TaskFile) -> dict[str, Any]:
    task = benchmarks.resolve(file, None, {}).task
    if isinstance(task.data, Download):
        data = f"downloaded from github.com/{task.data.repository}"
    elif task.kind == "constraints":
        data = "examples downloaded from Universal Dependencies 2.5"
    else:
        data = task.data or (f"on request at {task.ask_at}" if task.ask_at else "your own file")
    benchmark = "own" if file.typed_path else file.path.parent.name
    return {
        "task": task.name,
        "protocol": _PROTOCOLS.get(task.name if benchmark == "own" else benchmark, benchmark),
        "groups": list(task.groups),
        "size": task.size,
        "title": task.title,
        "data": data,
        "kind": task.kind,
        "area": task.area,
        "prompts": len(task.prompts),
        "metrics": list(task.metrics),
        "citation": task.citation,
        "licence": task.licence,
    }
