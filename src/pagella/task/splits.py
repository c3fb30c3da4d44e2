"""Find the splits of a file that holds several: the rows to score, and those for examples."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pagella.core.errors import rows_warning
from pagella.core.task import Task
from pagella.data.tables import Table, column_name
from pagella.task.golds import flag_value

RowsBySplit = dict[str | None, frozenset[int]]  # None has those that name no split
_SPLITS = {
    "test": r"test(?:ing|set)?|tst|prova|verifica|collaudo|held_?out|hold_?out",
    "dev": r"dev(?:el|elopment|set)?|val(?:id|idation|idazione)?|sviluppo"
    r"|eval(?:uation)?|valutazione",
    "train": r"train(?:ing|set)?|trn|addestramento|allenamento|apprendimento|few_?shots?",
}
_SPLIT_COLUMN = re.compile(r"split|partition|partizione|divisione|^fold$")
_FLAG_COLUMNS = {"is_test": ("train", "test"), "is_train": ("test", "train")}  # if false, if true


@dataclass(frozen=True)
class Splits:
    column: str
    test: Table  # with the rows to score in use, and the broken ones, to be skipped and named
    examples: Table | None
    warnings: list[str]


def find_splits(task: Task, table: Table, expected: Sequence[str]) -> Splits | None:
    """Look for a column that names each row's split, among those that the task does not expect.

    Unless the column's name says so too, all its values must be splits, and one the training set.
    """
    taken = {*map(column_name, [*expected, *task.ignore, task.subsets.by if task.subsets else ""])}
    for column in sorted(table.columns, key=lambda name: not _SPLIT_COLUMN.search(name)):
        cells = {row.number: row.cell(column) for row in table.rows if not row.problem}
        values = {cell for cell in cells.values() if isinstance(cell, str)}
        if column in taken or not 1 < len(values) <= 20:
            continue
        split_of = {value: _parse_split(column, value) for value in values if value}
        splits = set(split_of.values())
        if not _SPLIT_COLUMN.search(column) and (None in splits or "train" not in splits):
            continue
        rows = {
            split: frozenset(n for n, cell in cells.items() if split_of.get(str(cell)) == split)
            for split in (*_SPLITS, None)
        }
        if rows["test"] or rows["dev"]:
            return _split_table(task, table, column, rows)
    return None


def _split_table(task: Task, table: Table, column: str, rows: RowsBySplit) -> Splits:
    scored, warnings = "test" if rows["test"] else "dev", []
    if len(rows[scored]) != task.size:  # or else they are the official test set
        warnings.append(
            f"Only the {len(rows[scored]):,} {scored} rows of {len(table.rows):,} are scored, "
            f"as the column {column} says: --by {column} scores every split."
        )
    if rows[None]:
        warnings.append(rows_warning(f"left out: {column} names no split", sorted(rows[None])))
    test = replace(table, in_use=rows[scored] | {row.number for row in table.rows if row.problem})
    examples = rows["train"] or rows["dev"] - rows[scored]
    return Splits(column, test, replace(table, in_use=examples) if examples else None, warnings)


def _parse_split(column: str, value: str) -> str | None:
    """Name the split that a cell means: `Test set`, `test_2` and `in-domain test` are `test`."""
    if column in _FLAG_COLUMNS:
        return None if (flag := flag_value(value)) is None else _FLAG_COLUMNS[column][flag]
    plain = re.sub(r"(held|hold|few)[ _-]", r"\1", unicodedata.normalize("NFKC", value).casefold())
    words = re.findall(r"[^\W\d_]+", plain[:100])
    splits = (name for word in words for name in _SPLITS if re.fullmatch(_SPLITS[name], word))
    return next(splits, None) if len(words) <= 3 else None
