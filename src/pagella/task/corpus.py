"""A corpus as a task: its documents are the items, and each is scored whole."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pagella.core import limits
from pagella.core.digests import digest, sample
from pagella.core.errors import InputError, MissingDataError, listing, rows_warning
from pagella.core.options import Options
from pagella.core.requests import Capabilities, RollingRequest
from pagella.core.stages import Stage
from pagella.core.task import Download, Task
from pagella.data.dataset import Dataset
from pagella.data.documents import TEXT, CorpusFolder, TextFolder, locate_corpus, stream_documents
from pagella.data.downloads import download
from pagella.data.sources import Source
from pagella.data.tables import Row, RowError, column_name, unstyled
from pagella.task.columns import column_roles, find_columns, parse_split, split_column
from pagella.task.items import Item
from pagella.task.locating import address_in_file
from pagella.task.plan import Plan
from pagella.task.read import Data, leave_out, missing_columns
from pagella.task.rows import merge_slices, read_group, read_slice

STAGE = "documents"
# A longer window gives a better score, so models get the same one unless the user chooses.
DEFAULT_WINDOW = 2048
_SERVERS_SPARE = 8  # places of its window that a server may keep free
_TEXT_COLUMNS = (TEXT, "testo", "content", "contenuto", "document", "documento", "page", "body")


@dataclass
class _DocumentReader:
    """Turns rows into items as they come, and counts those that it has read and skipped."""

    column: str
    options: Options
    count: int = 0
    skipped: defaultdict[str, list[int]] = field(default_factory=lambda: defaultdict(list))

    def items(self, source: Source, rows: Iterable[tuple[int, Row]]) -> Iterator[Item]:
        characters, group = 0, self.options.group
        for number, row in rows:
            try:
                text = str(unstyled(row.text(self.column)))
                values = read_slice(row, self.options.by)
                member = read_group(row, group) if group else ""
            except RowError as error:
                self.skipped[str(error)].append(number)
                continue
            if not text:
                self.skipped["it has no text"].append(number)
                continue
            self.count, characters = self.count + 1, characters + len(text)
            if characters > limits.FILE_BYTES and not self.options.limit:
                raise _too_large(source)
            yield Item(number, "", {TEXT: text}, (), slice=values, group=member)


def read_corpus(task: Task, data: Data, options: Options) -> Dataset[Item]:
    names = task.columns.get(TEXT, _TEXT_COLUMNS)
    return read_documents(_locate(task, data), options, names, data.optional)


def read_documents(
    source: Source,
    options: Options,
    text_columns: Sequence[str] = _TEXT_COLUMNS,
    optional: Collection[str] = (),
) -> Dataset[Item]:
    """Read the documents. With --limit, only the sample is ever in memory."""
    if not options.limit and sum(file.stat().st_size for file in source.files) > limits.FILE_BYTES:
        raise _too_large(source)
    if isinstance(source, CorpusFolder) and not (options.by and isinstance(source, TextFolder)):
        _refuse_splits(source)
    if isinstance(source, CorpusFolder) and not isinstance(source, TextFolder):
        _refuse_unread_tables(source)
    named = column_roles(options.column, [TEXT])
    expected = [*text_columns, *named.values(), *options.by, *filter(None, [options.group])]
    table, rows = stream_documents(source, expected)
    if not (column := find_columns(table, {TEXT: text_columns}, named).get(TEXT)):
        raise InputError(table.lacks(TEXT, "pass --column text=NAME"))
    left_out = leave_out(missing_columns(table, options), optional)
    options = options.without(left_out)

    numbered: Iterator[tuple[int, Row]] = enumerate(rows, 1)
    splits = split_column(table, expected)
    if splits and (scored := _split_to_score(stream_documents(source, expected)[1], splits)):
        numbered = ((n, r) for n, r in numbered if r.problem or _split_of(r, splits) == scored)
    reader = _DocumentReader(column, options)
    chosen = sample(reader.items(source, numbered), options.limit, options.seed)
    items = [replace(item, key=digest(item.cells[TEXT])[:16]) for item in chosen]
    warnings = [rows_warning(f"skipped: {why}", rows) for why, rows in reader.skipped.items()]
    if not items:
        raise InputError(f"{source.name} has no usable document. {' '.join(warnings[:3])}")
    for name in map(column_name, options.by):
        items = merge_slices(items, name)
    if splits and scored:
        warnings.append(
            f"Only the {scored} rows are scored, as the column {splits} says: "
            f"--by {splits} scores every split."
        )
    if isinstance(source, CorpusFolder) and source.others:
        read = ".txt and .md files" if isinstance(source, TextFolder) else "one split's tables"
        names = listing(file.relative_to(source.root) for file in source.others)
        warnings.append(f"Only {read} were read, and not {names}.")
    if reader.count == 1:
        warnings.append(
            f"{source.name} is one document, so its scores have no interval: "
            "put an empty line between documents."
        )
    columns = {TEXT: column} if column != TEXT else {}
    return Dataset(source, items, reader.count, warnings, columns=columns, left_out=left_out)


def plan_corpus(task: Task, dataset: Dataset[Item], options: Options, model: Capabilities) -> Plan:
    longest = model.window and model.window - (_SERVERS_SPARE if model.served else 0)
    if options.window and longest and options.window > longest:
        raise InputError(f"The model reads {longest:,} tokens at most: lower --window.")
    window = options.window or model.max_length or min(DEFAULT_WINDOW, longest or DEFAULT_WINDOW)

    def requests(_: object) -> Mapping[str, RollingRequest]:
        return {str(item.row): RollingRequest(item.cells[TEXT], window) for item in dataset.items}

    return Plan(task, options.changed(window=window), dataset, [Stage(STAGE, "roll", requests)])


def _locate(task: Task, data: Data) -> Source:
    if data.path:
        return locate_corpus(data.path)
    if isinstance(task.data, Download):
        return download(task.data)
    if not task.data:
        raise MissingDataError(f"{task.where} has no text of its own: pass yours with --data.")
    return locate_corpus(address_in_file(task, "data", task.data, data.folder))


def _refuse_unread_tables(source: CorpusFolder) -> None:
    """Refuse to leave out a table that is of no other split, and so may be part of the corpus."""
    others = (file.relative_to(source.root).as_posix() for file in source.others)
    unread = [n for n in others if not any(parse_split("", word) for word in re.split(r"[\W_]", n))]
    if unread:
        read = listing(file.relative_to(source.root) for file in source.files)
        raise InputError(
            f"In {source.name}, {listing(unread)} would be left out, and only {read} read: pass "
            "one file, or a folder of tables in one format whose names have no split such as test."
        )


def _refuse_splits(source: CorpusFolder) -> None:
    """Refuse a folder such as WikiText's, whose training text would be scored."""

    def by_split(files: Iterable[Path]) -> dict[str | None, str]:
        tops = {file.relative_to(source.root).parts[0] for file in files}
        return {parse_split("", Path(name).stem): name for name in tops}

    training, every = by_split(source.files).get("train"), by_split([*source.others, *source.files])
    if training and (held_out := every.get("test") or every.get("dev")):
        raise InputError(
            f"{source.name} holds training text too, in {training}: "
            f"pass only {source.root / held_out}."
        )


def _split_to_score(rows: Iterable[Row], column: str) -> str | None:
    """Choose the test rows, or else the validation rows, where there are others too."""
    splits = {_split_of(row, column) for row in rows if not row.problem}
    return next((name for name in ("test", "dev") if {name} < splits), None)


def _split_of(row: Row, column: str) -> str | None:
    return parse_split(column, str(row.cells.get(column, "")))


def _too_large(source: Source) -> InputError:
    return InputError(
        f"{source.name} has over {limits.FILE_BYTES:,} bytes: pass --limit N, which samples N "
        "documents without loading the rest."
    )
