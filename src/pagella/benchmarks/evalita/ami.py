"""AMI's gold file cuts long texts, which the unlabelled test file beside it has whole."""

import re
from dataclasses import replace
from pathlib import Path

from pagella.core.errors import InputError, listing, rows_warning
from pagella.core.task import Task
from pagella.data.sources import Source
from pagella.data.tables import Row, Table, read_table
from pagella.task.columns import ID, read_id
from pagella.task.read import ReadTable

_CUT_AT = 255
_TEXT = ("text", "full_text", "testo", "sentence", "frase")


def read_ami(task: Task, source: Source, read: ReadTable) -> tuple[Table, list[str]]:
    gold = read(source.files[:1])
    if source.files[1:]:
        return with_whole_texts(gold, source.files[1]), []
    return gold, cut_text_warnings(gold, task.texts_file)


def with_whole_texts(gold: Table, path: Path) -> Table:
    texts = read_table(path, (*ID, *_TEXT), ("id", "text"))
    whole = {id: text for id, text, _ in _entries(texts)}
    entries = _entries(gold)
    absent = [id for id, _, _ in entries if id not in whole]
    other = [id for id, text, _ in entries if id in whole and not _starts_alike(whole[id], text)]
    if absent or other:
        fault = f"lacks id {listing(absent)}" if absent else f"differs at id {listing(other)}"
        raise InputError(
            f"{gold.path} does not match {path}, which {fault}: use the two files of one "
            "release, or move the second away to read the gold file's own texts."
        )
    column = gold.require(*_TEXT)
    mended = {
        row.number: replace(row, cells={**row.cells, column: whole[id]}) for id, _, row in entries
    }
    return replace(gold, rows=[mended.get(row.number, row) for row in gold.rows])


def cut_text_warnings(gold: Table, texts_file: str) -> list[str]:
    lengths = {row.number: len(text) for _, text, row in _entries(gold)}
    # A cut that falls after a space leaves one character less.
    cut = [number for number, length in lengths.items() if length >= _CUT_AT - 1]
    if not cut or max(lengths.values()) > _CUT_AT:
        return []
    return [rows_warning(f"cut short in the gold file: put {texts_file} beside it", cut)]


def _entries(table: Table) -> list[tuple[str, str, Row]]:
    id, text = table.require(*ID), table.require(*_TEXT)
    return [
        (read_id(row, id), cell, row)
        for row in table.rows
        if isinstance(cell := row.cells.get(text), str) and cell
    ]


def _starts_alike(whole: str, cut: str) -> bool:
    """The two files quote differently, so only letters and digits count."""
    whole, cut = (re.sub("[^A-Za-z0-9]", "", text) for text in (whole, cut))
    return whole.startswith(cut[:30])
