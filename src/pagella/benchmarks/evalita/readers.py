"""Read the EVALITA files that are no ordinary tables.

SENTIPOLC's test file puts backslashes before a quote, so it is not valid CSV. AMI's gold file cuts
long texts. GxG's documents only look like XML, and their gold goes by position.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile
from pathlib import Path

from pagella.core.errors import InputError, listing, rows_warning
from pagella.core.task import Task
from pagella.data.sources import Source
from pagella.data.tables import Row, Table, read_table
from pagella.data.tables.rows import to_cell
from pagella.data.text import read_text
from pagella.task.columns import ID, read_id, read_in_layouts
from pagella.task.layout import Reader, read_files

_CELL = r'\s*+"?+\s*+(\d++(?:\.\d++)?+|)\s*+"?+\s*+'
_SENTIPOLC_LINE = re.compile(f"{_CELL}[,;]" * 8 + "(.*)")
_QUOTE = re.compile(r'\\{1,2}""?|""')
_AMI_CUT = 255  # characters
_TEXT = ("text", "full_text", "testo", "sentence", "frase")
_OPENING = re.compile(r'<doc\s+id="([^"]*)"([^<>]*)>')


@dataclass(frozen=True)
class Document:
    id: str
    gender: str  # stated only in training files
    text: str


def _sentipolc(task: Task, source: Source, header: Sequence[str]) -> tuple[Table, list[str]]:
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
    if not (match := _SENTIPOLC_LINE.match(line)):
        return Row({}, "not an id, seven numbers and a text", number)
    *cells, text = (cell.strip() for cell in match.groups())
    if text.startswith('"'):
        text = text.rstrip(",; ")
        if len(text) < 2 or not text.endswith('"') or '"' in _QUOTE.sub("", text[1:-1]):
            return Row({}, "a quotation mark is missing or stray; use the original file", number)
        text = text[1:-1]
    tweet = to_cell(_QUOTE.sub('"', text), path)
    return Row(dict(zip(columns, [*cells, tweet], strict=True)), number=number)


def _ami(task: Task, source: Source, header: Sequence[str]) -> tuple[Table, list[str]]:
    """Read the gold file, and take its texts whole from the test file if that is there."""
    gold = read_in_layouts(task, source.files[:1], header, task.layouts)
    texts = _read_texts(gold)
    if len(source.files) == 1:
        lengths = {number: len(text) for number, (_, text) in texts.items()}
        # A cut that falls after a space leaves one character less.
        cut = [number for number, length in lengths.items() if length >= _AMI_CUT - 1]
        if not cut or max(lengths.values()) > _AMI_CUT:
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


def _gxg(task: Task, source: Source, header: Sequence[str]) -> tuple[Table, list[str]]:
    """Join line `n` of the gold to the n-th document, whose own id is another number."""
    if len(source.files) != 2:
        raise InputError(f"GxG has a gold file and its texts: set texts_file in {task.where}.")
    gold = read_in_layouts(task, source.files[:1], header, task.layouts)
    documents = read_documents(path := source.files[1])
    column = gold.require(*ID, remedy="write a position and M or F on each line")
    lines = [(read_id(row, column), row.cells) for row in gold.rows if not row.problem]
    numbered = [(position, cells) for position, cells in lines if position.isdecimal()]
    by_position = dict(numbered)
    missing = [n for n in range(1, len(documents) + 1) if str(n) not in by_position]
    if missing or len(numbered) != len(documents):
        lacks = f", and none for position {listing(missing)}" if missing else ""
        raise InputError(
            f"{gold.path} does not match {path}: it has {len(numbered):,} numbered lines for "
            f"{len(documents):,} documents{lacks}. Pass the test file and gold of one genre."
        )
    rows = []
    for position, document in enumerate(documents, 1):
        cells = by_position[str(position)]
        if document.gender not in ("", str(cells.get("gender")).upper()):
            raise InputError(
                f"{gold.path} does not match {path}, which gives document {position} another "
                "gender: pass the test file, not the training file."
            )
        text = to_cell(document.text, path)
        rows.append(Row({**cells, "doc": document.id, "text": text}, number=position))
    return Table(gold.path, (*gold.columns, "doc", "text"), rows), []


def read_documents(path: Path) -> list[Document]:
    """Parse the file. A tag counts only on a line of its own, as texts hold raw `<` and `&`."""
    documents: list[Document] = []
    opening: re.Match[str] | None = None
    body: list[str] = []
    # Not splitlines(), which also breaks at the U+0085 that some texts hold.
    for line in read_text(path).split("\n"):
        tag = _OPENING.fullmatch(line.strip())
        if opening is None:
            if not tag and line.strip() and documents:
                raise InputError(
                    f"{path} has text outside any <doc> after document {len(documents):,}: "
                    "restore its opening line."
                )
            opening, body = tag, []
        elif tag:
            break
        elif line.strip() == "</doc>":
            gender = re.search(r'gender="([MF])"', opening[2])
            documents.append(Document(opening[1], gender[1] if gender else "", "\n".join(body)))
            opening = None
        else:
            body.append(line)
    if opening:
        raise InputError(f"{path} lacks the </doc> of document {len(documents) + 1:,}: add it.")
    if not documents:
        raise InputError(f'{path} has no <doc id="..."> line: pass the test file of GxG.')
    return documents


EVALITA_READERS = {"ami": Reader(_ami), "gxg": Reader(_gxg), "sentipolc": Reader(_sentipolc)}
