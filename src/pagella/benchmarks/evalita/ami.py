"""Read AMI's gold file, with the long texts that it cuts taken whole from the test file."""

import re
from collections.abc import Sequence
from dataclasses import replace

from pagella.core.errors import InputError, listing, rows_warning
from pagella.core.task import Task
from pagella.data.sources import Source
from pagella.data.tables import Table, read_table
from pagella.task.columns import ID, read_id, read_in_layouts

_CUT_AT = 255
_TEXT = ("text", "full_text", "testo", "sentence", "frase")


def read_ami(task: Task, source: Source, header: Sequence[str]) -> tuple[Table, list[str]]:
    gold = read_in_layouts(task, source.files[:1], header, task.layouts)
    texts = _read_texts(gold)
    if len(source.files) == 1:
        lengths = {number: len(text) for number, (_, text) in texts.items()}
        # A cut that falls after a space leaves one character less.
        cut = [number for number, length in lengths.items() if length >= _CUT_AT - 1]
        if not cut or max(lengths.values()) > _CUT_AT:
            return gold, []
        reason = f"cut short in the gold file: put {task.texts_file} beside it"
        return gold, [rows_warning(reason, cut)]

    path = source.files[1]
    whole = dict(_read_texts(read_table(path, (*ID, *_TEXT), ("id", "text"))).values())
    absent = [id for id, _ in texts.values() if id not in whole]
    other = [id for id, text in texts.values() if not _starts_alike(whole.get(id, text), text)]
    if absent or other:
        fault = f"lacks id {listing(absent)}" if absent else f"differs at id {listing(other)}"
        raise InputError(
            f"{gold.path} does not match {path}, which {fault}: use the two files of one "
            "release, or move the second away to read the gold file's own texts."
        )
    column = gold.require(*_TEXT)
    cells = {number: {column: whole[id]} for number, (id, _) in texts.items()}
    rows = [replace(row, cells={**row.cells, **cells.get(row.number, {})}) for row in gold.rows]
    return replace(gold, rows=rows), []


def _read_texts(table: Table) -> dict[int, tuple[str, str]]:
    """Map the number of each row that has a text to its id and that text."""
    id_column, text_column = table.require(*ID), table.require(*_TEXT)
    return {
        row.number: (read_id(row, id_column), text)
        for row in table.rows
        if isinstance(text := row.cells.get(text_column), str) and text
    }


def _starts_alike(whole: str, cut: str) -> bool:
    """Compare only letters and digits, since the two files quote differently."""
    whole, cut = (re.sub("[^A-Za-z0-9]", "", text) for text in (whole, cut))
    return whole.startswith(cut[:30])
