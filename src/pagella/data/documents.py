"""A corpus as a stream of documents: text files, a folder of them, or a table's column."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from pagella.core import limits
from pagella.core.digests import digest_each, file_digest
from pagella.core.errors import InputError, MissingDataError
from pagella.data.data_sets import is_data_set, preferred_files
from pagella.data.sources import ANY_TABLE, Source, find_files, locate, unpack
from pagella.data.tables import Row, Table, is_table, stream_rows
from pagella.data.text import normalise, stream_lines

TEXT = "text"  # the column that a text file's documents are in
_TEXT_SUFFIXES = (".txt", ".txt.gz", ".text", ".md")
_ABOUT_THE_DATA = ("readme", "leggimi", "license", "licence", "licenza")
_ROWS_TO_SHOW_THE_COLUMNS = 100


@dataclass(frozen=True)
class CorpusFolder(Source):
    root: Path = Path()
    others: Sequence[Path] = ()  # the files that are left out


class TextFolder(CorpusFolder):
    """A folder in which each file is a document."""

    def checksums(self) -> dict[str, str]:
        """Give one checksum for all the files, which may be very many."""
        return {self.root.resolve().name: digest_each(map(file_digest, self.files))}


def locate_corpus(data: str) -> Source:
    if data.startswith("hf:") or not (folder := unpack(data)).is_dir() or is_data_set(folder):
        return locate(data, [ANY_TABLE], "test")
    files = [file for file in find_files(folder, "*") if file.stem.lower() not in _ABOUT_THE_DATA]
    if texts := tuple(file for file in files if file.name.lower().endswith(_TEXT_SUFFIXES)):
        return TextFolder(data, texts, root=folder, others=sorted({*files} - {*texts}))
    if not any(map(is_table, files)):
        raise MissingDataError(
            f"{data} has no .txt or .md file, and no table: pass the file itself."
        )
    tables, by_target = preferred_files(folder, "test"), {file.resolve(): file for file in files}
    read = tuple(by_target[file.resolve()] for file in tables if file.resolve() in by_target)
    if len(read) < len(tables):  # the library has converted them
        return Source(data, tables)
    return CorpusFolder(
        data, read, root=folder, others=sorted({*filter(is_table, files)} - {*read})
    )


def stream_documents(source: Source, expected: Sequence[str]) -> tuple[Table, Iterator[Row]]:
    """Return the first rows as a table, which shows the columns, and a stream of all the rows."""
    if isinstance(source, TextFolder):
        rows = (_whole_file(file, source.root) for file in source.files)
    else:
        rows = (row for file in source.files for row in _rows_of(file, expected))
    first = list(islice(rows, _ROWS_TO_SHOW_THE_COLUMNS))
    if not first:
        raise InputError(f"{source.name} has no text.")
    columns = tuple(dict.fromkeys(name for row in first for name in row.cells))
    return Table(source.files[0], columns, first), chain(first, rows)


def _rows_of(file: Path, expected: Sequence[str]) -> Iterator[Row]:
    if is_table(file):
        return stream_rows(file, expected)
    return (Row({TEXT: text, "file": file.name}) for text in _texts(file, parted=True))


def _whole_file(file: Path, root: Path) -> Row:
    path, text = file.relative_to(root), next(_texts(file, parted=False), "")
    return Row({TEXT: text, "file": path.as_posix(), "folder": path.parent.as_posix()})


def _texts(file: Path, parted: bool) -> Iterator[str]:
    """Yield a file's text or, if it is `parted` by empty lines, each of its documents."""
    lines: list[str] = []
    length = 0
    for line in stream_lines(file, limits.DOCUMENT_CHARACTERS):
        if "\0" in line:
            raise InputError(f"{file} is not a text file: save it as plain text, or as a table.")
        if line.strip() or (lines and not parted):
            lines.append(line)
            length += len(line)
        elif lines:
            yield normalise("".join(lines)).strip()
            lines, length = [], 0
        if length > limits.DOCUMENT_CHARACTERS:
            remedy = "put an empty line between documents" if parted else "split that file"
            raise InputError(
                f"A document in {file} goes past the limit of {limits.DOCUMENT_CHARACTERS:,} "
                f"characters: {remedy}."
            )
    if lines:
        yield normalise("".join(lines)).strip()
