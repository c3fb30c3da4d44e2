"""SENTIPOLC's test file, which is not valid CSV: a quote in a text has backslashes before it."""

import re
from collections.abc import Sequence
from itertools import dropwhile
from pathlib import Path

from pagella.core.task import Task
from pagella.data.sources import Source
from pagella.data.tables import Row, Table
from pagella.data.tables.rows import to_cell
from pagella.data.text import read_text
from pagella.task.read import ReadTable

_CELL = r'\s*+"?+\s*+(\d++(?:\.\d++)?+|)\s*+"?+\s*+'
_LINE = re.compile(f"{_CELL}[,;]" * 8 + "(.*)")
_QUOTE = re.compile(r'\\{1,2}""?|""')


def read_any(task: Task, source: Source, read: ReadTable) -> tuple[Table, list[str]]:
    own = read_sentipolc(source.files[0], task.layouts[0]) if task.layouts else None
    return own or read(source.files), []


def read_sentipolc(path: Path, columns: Sequence[str]) -> Table | None:
    """A row a line. None if the file is an ordinary table, as the training set is."""
    if path.suffix.lower() not in (".csv", ".txt") or '\\"' not in (text := read_text(path)):
        return None
    lines = [line for line in text.split("\n") if line.strip(" \t,;")]
    body = list(dropwhile(lambda line: not re.match(r'[\s"]*\d{3}', line), lines))
    headers = [re.findall(r"\w+", line.lower()) for line in lines[: len(lines) - len(body)]]
    if any("text" in header and header != list(columns) for header in headers):
        return None
    rows = [_row(path, line, columns, number) for number, line in enumerate(body, 1)]
    sound = sum(not row.problem for row in rows)
    return Table(path, tuple(columns), rows) if 2 * sound > len(rows) else None


def _row(path: Path, line: str, columns: Sequence[str], number: int) -> Row:
    match = _LINE.match(line)
    if not match:
        return Row({}, "not an id, seven numbers and a text", number)
    *cells, text = (cell.strip() for cell in match.groups())
    if text.startswith('"'):
        text = text.rstrip(",; ")
        if len(text) < 2 or not text.endswith('"') or '"' in _QUOTE.sub("", text[1:-1]):
            return Row({}, "a quotation mark is missing or stray; use the original file", number)
        text = text[1:-1]
    tweet = to_cell(_QUOTE.sub('"', text), path)
    return Row(dict(zip(columns, [*cells, tweet], strict=True)), number=number)
