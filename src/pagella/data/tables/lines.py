"""Plain files with one text a line, as parallel text and the outputs of translation systems are."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from pagella.core import limits
from pagella.core.errors import InputError
from pagella.data.tables.rows import Row, Table, column_name, to_cell
from pagella.data.text import read_raw_text

_SIDE = re.compile(r"src|ref|tgt|source|reference|target")


def read_lines(files: Mapping[str, Path], expected: int = 0) -> Table:
    """Read each file as the column that its key names. An empty line keeps its place.

    Empty lines at a file's end count only as far as the `expected` number of lines.
    """
    columns = {}
    for name, path in files.items():
        lines = read_raw_text(path).removesuffix("\n").split("\n")
        limits.enforce(path, len(lines), limits.SHEET_CELLS, "lines")
        while len(lines) > expected and not lines[-1].strip():
            lines.pop()
        columns[name] = [to_cell(line, path) for line in lines]
    if len({len(lines) for lines in columns.values()}) > 1:
        lengths = ", ".join(f"{files[name]} has {len(lines):,}" for name, lines in columns.items())
        raise InputError(
            f"Parallel files must have the same number of lines, but {lengths}: "
            "look for a line that is missing or was split in two."
        )
    rows = [
        Row(dict(zip(columns, cells, strict=True)), number=number)
        for number, cells in enumerate(zip(*columns.values(), strict=True), 1)
    ]
    return Table(next(iter(files.values())), tuple(columns), rows)


def parallel_files(
    files: Sequence[Path], names: Collection[str], in_order: Sequence[str]
) -> dict[str, Path]:
    """Say which column each file holds, or return nothing if these are not files of lines.

    A file is called after its column, as `test.en` or `reference.txt` is, and one such file stands
    for those beside it too. Several files with other names hold the columns `in_order`.
    """
    names = set(map(column_name, names))
    if len(files) > 1:
        by_name = {_parts(file)[1]: file for file in files}
        is_named = len(by_name) == len(files) and by_name.keys() <= names
        return by_name if is_named else dict(zip(in_order, files, strict=False))
    stem, column = _parts(files[0])
    if column not in names:
        return {}
    beside = {_parts(file): file for file in files[0].parent.iterdir() if file.is_file()}
    partners = {
        name: file
        for (file_stem, name), file in sorted(beside.items())
        if file_stem in (stem, "") and name in names - {column}
    }
    return {column: files[0], **partners} if partners else {}


def _parts(file: Path) -> tuple[str, str]:
    """Part a name such as `news-src.eng.txt` into what its partners share, and its column."""
    stem, _, column = re.sub(r"\.(txt|tsv)$", "", file.name.lower()).rpartition(".")
    return _SIDE.sub("", stem), column_name(column)
