"""Read SENTIPOLC's test file, which is not valid CSV: it puts backslashes before a quote."""

import re
from collections.abc import Sequence
from itertools import dropwhile
from pathlib import Path

from pagella.core.task import Task
from pagella.data.sources import Source
from pagella.data.tables import Row, Table
from pagella.data.tables.rows import to_cell
from pagella.data.text import read_text
from pagella.task.layout import read_files

_CELL = r'\s*+"?+\s*+(\d++(?:\.\d++)?+|)\s*+"?+\s*+'
_LINE = re.compile(f"{_CELL}[,;]" * 8 + "(.*)")
_QUOTE = re.compile(r'\\{1,2}""?|""')


def read_test_or_table(
    task: Task, source: Source, header: Sequence[str]
) -> tuple[Table, list[str]]:
    table = read_sentipolc(source.files[0], task.layouts[0]) if task.layouts else None
    return (table, []) if table else read_files(task, source, header)


def read_sentipolc(path: Path, columns: Sequence[str]) -> Table | None:
    """Read a row from each line, or return None for an ordinary table such as the training set."""
    if path.suffix.lower() not in (".csv", ".txt") or '\\"' not in (text := read_text(path)):
        return None
    lines = [line for line in text.split("\n") if line.strip(" \t,;")]
    body = list(dropwhile(lambda line: not re.match(r'[\s"]*\d{3}', line), lines))
    headers = [re.findall(r"\w+", line.lower()) for line in lines[: len(lines) - len(body)]]
    if any("text" in header and header != list(columns) for header in headers):
        return None
    rows = [_parse_line(path, line, columns, number) for number, line in enumerate(body, 1)]
    parsed = sum(not row.problem for row in rows)
    return Table(path, tuple(columns), rows) if 2 * parsed > len(rows) else None


def _parse_line(path: Path, line: str, columns: Sequence[str], number: int) -> Row:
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
