"""A file that holds several splits: which rows are scored, and which serve as examples."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from pagella.data.tables import Table
from pagella.task.golds import flag_value

_SPLITS = {
    "test": r"test(?:ing|set)?|tst|prova|verifica|collaudo|held_?out|hold_?out",
    "dev": r"dev(?:el|elopment|set)?|val(?:id|idation|idazione)?|sviluppo"
    r"|eval(?:uation)?|valutazione",
    "train": r"train(?:ing|set)?|trn|addestramento|allenamento|apprendimento|few_?shots?",
}
_NAME = re.compile(r"split|partition|partizione|divisione|^fold$")
_FLAGS = {"is_test": ("train", "test"), "is_train": ("test", "train")}  # if false, if true


@dataclass(frozen=True)
class Splits:
    column: str
    scored: frozenset[int]  # the rows' numbers
    examples: frozenset[int]
    scored_name: str
    strays: Sequence[int]  # the rows that name no split

    def select(self, table: Table, examples: bool) -> Table:
        """A row too broken to name its split stays in the test, where it is skipped and named."""
        if examples and self.examples:
            return replace(table, in_use=self.examples)
        broken = {row.number for row in table.rows if row.problem}
        return replace(table, in_use=self.scored | broken)


def find_splits(table: Table, taken: Collection[str]) -> Splits | None:
    """Look for a column that names each row's split, among those that play no other role.

    Its values give it away. Unless its name does too, all must be splits, and one the training set.
    """
    sound = [row for row in table.rows if not row.problem]
    for column in sorted(table.columns, key=lambda name: not _NAME.search(name)):
        cells = {row.number: row.cell(column) for row in sound}
        values = {cell for cell in cells.values() if isinstance(cell, str)}
        if column in taken or not 1 < len(values) <= 20:
            continue
        names = {value: _split_named(column, value) for value in values}
        found = {name for value, name in names.items() if value}
        if not _NAME.search(column) and (None in found or "train" not in found):
            continue
        rows = {
            split: frozenset(n for n, cell in cells.items() if names.get(str(cell)) == split)
            for split in _SPLITS
        }
        if scored := next((split for split in ("test", "dev") if rows[split]), None):
            examples = rows["train"] or rows["dev"] - rows[scored]
            strays = [n for n, cell in cells.items() if not names.get(str(cell))]
            return Splits(column, rows[scored], examples, scored, strays)
    return None


def _split_named(column: str, value: str) -> str | None:
    """`Test set`, `test_2` and `in-domain test` are all `test`."""
    if column in _FLAGS:
        return None if (flag := flag_value(value)) is None else _FLAGS[column][flag]
    plain = re.sub(r"(held|hold|few)[ _-]", r"\1", unicodedata.normalize("NFKC", value).casefold())
    words = re.findall(r"[^\W\d_]+", plain[:100])
    if len(words) > 3:
        return None
    named = (split for word in words for split, own in _SPLITS.items() if re.fullmatch(own, word))
    return next(named, None)
