"""Find the columns that sort a task's items into categories, whether or not --by names them."""

from collections.abc import Mapping, Sequence

from pagella.core.options import Options
from pagella.core.task import Task
from pagella.data.dataset import Dataset
from pagella.data.tables import Row, RowError, column_name
from pagella.task.items import Item
from pagella.task.layout import PREDICTION_ROLES
from pagella.task.rows import commonest_spellings
from pagella.task.templates import role_of, roles_in_prompts

_MOST_VALUES = 100
_LONGEST_VALUE = 80  # characters
_ITEMS_A_VALUE = 5  # on average, or the column is more likely an id or a text


def find_categories(
    task: Task, dataset: Dataset[Item], options: Options, sample: Sequence[Item]
) -> dict[str, dict[int, str]]:
    """Return the sample's values by row, of each column that has a few short ones in all."""
    if not dataset.table:
        return {}
    taken, in_use = _not_categories(task, dataset, options), {item.row for item in dataset.items}
    rows = [row for row in dataset.table.rows if row.number in in_use]
    columns = {name: _values(rows, name) for name in dataset.table.columns if name not in taken}
    return {
        name: {item.row: values[item.row] for item in sample}
        for name, values in columns.items()
        if values
    }


def _not_categories(task: Task, dataset: Dataset[Item], options: Options) -> set[str]:
    """Name the columns that are sliced already, or that play a role other than a prompt's text."""
    named = {**dataset.columns, **dict(option.partition("=")[::2] for option in options.column)}
    in_text = {role for role, key in roles_in_prompts(task).items() if "choices" not in key}
    sliced = {name for item in dataset.items for name in item.slice}
    roles = {*named} - in_text | {*task.gold, *PREDICTION_ROLES, *sliced}
    names = (name for role in roles for name in named.get(role, role).split(", "))
    return {role_of(column_name(name)) for name in names} | sliced


def _values(rows: Sequence[Row], column: str) -> Mapping[int, str]:
    """Read a column by row, or return nothing as soon as it proves not to hold categories."""
    most, texts, distinct = min(_MOST_VALUES, len(rows) // _ITEMS_A_VALUE), {}, set()
    for row in rows:
        try:
            text = texts[row.number] = str(row.text(column)) or "(empty)"
        except RowError:
            return {}
        distinct.add(" ".join(text.casefold().split()))
        if len(text) > _LONGEST_VALUE or len(distinct) > most:
            return {}
    spellings = commonest_spellings(texts.values())
    return {row: spellings[text] for row, text in texts.items()} if len(distinct) > 1 else {}
