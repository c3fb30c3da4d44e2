"""Read GxG's documents, which only look like XML, and their gold, which goes by position."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pagella.core.errors import InputError, listing
from pagella.core.task import Task
from pagella.data.sources import Source
from pagella.data.tables import Row, Table
from pagella.data.tables.rows import to_cell
from pagella.data.text import read_text
from pagella.task.columns import ID, read_id, read_in_layouts

_OPENING = re.compile(r'<doc\s+id="([^"]*)"([^<>]*)>')


@dataclass(frozen=True)
class Document:
    id: str
    gender: str  # stated only in training files
    text: str


def read_gxg(task: Task, source: Source, header: Sequence[str]) -> tuple[Table, list[str]]:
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
