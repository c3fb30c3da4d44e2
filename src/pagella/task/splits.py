"""Find the splits of a file that holds several: the rows to score, and those for examples."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pagella.core.errors import rows_warning
from pagella.core.task import Task
from pagella.data.tables import Table, column_name
from pagella.task.golds import flag_value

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
    scored_split: str
    scored_rows: frozenset[int]
    example_rows: frozenset[int]
    stray_rows: Sequence[int]  # those that name no split

    def select(self, table: Table, for_examples: bool) -> Table:
        """Put one split's rows in use. Broken rows stay in the test, to be skipped and named."""
        if for_examples and self.example_rows:
            return replace(table, in_use=self.example_rows)
        broken = {row.number for row in table.rows if row.problem}
        return replace(table, in_use=self.scored_rows | broken)

    def warnings(self, task: Task, table: Table) -> list[str]:
        """Say which rows are not scored, unless the rest are the task's official test set."""
        column, warnings = self.column, []
        if len(self.scored_rows) != task.size:
            warnings.append(
                f"Only the {len(self.scored_rows):,} {self.scored_split} rows of "
                f"{len(table.rows):,} are scored, as the column {column} says: "
                f"--by {column} scores every split."
            )
        if self.stray_rows:
            warnings.append(rows_warning(f"left out: {column} names no split", self.stray_rows))
        return warnings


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
        if scored := next((split for split in ("test", "dev") if rows[split]), None):
            examples = rows["train"] or rows["dev"] - rows[scored]
            return Splits(column, scored, rows[scored], examples, sorted(rows[None]))
    return None


def _parse_split(column: str, value: str) -> str | None:
    """Name the split that a cell means: `Test set`, `test_2` and `in-domain test` are `test`."""
    if column in _FLAG_COLUMNS:
        return None if (flag := flag_value(value)) is None else _FLAG_COLUMNS[column][flag]
    plain = re.sub(r"(held|hold|few)[ _-]", r"\1", unicodedata.normalize("NFKC", value).casefold())
    words = re.findall(r"[^\W\d_]+", plain[:100])
    splits = (name for word in words for name in _SPLITS if re.fullmatch(_SPLITS[name], word))
    return next(splits, None) if len(words) <= 3 else None
