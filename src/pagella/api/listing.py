"""The tasks that there are."""

from typing import TYPE_CHECKING, Any

from pagella.catalog import GROUPS, SUITES

if TYPE_CHECKING:
    import pandas


def tasks() -> "pandas.DataFrame":
    """A row for each task: its protocol, its size, and where its data comes from."""
    import pandas

    return pandas.DataFrame(task_rows()).astype({"size": "Int64"})


def task_rows() -> list[dict[str, Any]]:
    return [
        {
            "task": name,
            "protocol": suite.name,
            "groups": [group for group, members in GROUPS.items() if name in members],
            "size": info.size,
            "title": info.title,
            "data": info.origin,
        }
        for suite in SUITES
        for name, info in suite.tasks.items()
    ]
