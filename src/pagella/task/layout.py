"""Read a task's files as one table, and work out which of its columns plays which role."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain

from pagella.core.errors import InputError
from pagella.core.options import Options
from pagella.core.task import Task
from pagella.data.sources import Source
from pagella.data.tables import Table, column_name, is_table
from pagella.data.tables.lines import parallel_files, read_lines
from pagella.task.choices import add_gold_column, find_flagged_column
from pagella.task.columns import ID, Roles, column_roles, find_columns, has_content, read_in_layouts
from pagella.task.pictures import PICTURE, picture_columns
from pagella.task.rows import ROW_READERS, RowReader
from pagella.task.templates import cells_in_prompts, role_of, roles_in_prompts

PREDICTION_ROLES = ("response", "prediction", "mark", "sample")  # in `pagella score`'s file


def read_files(task: Task, source: Source, header: Sequence[str]) -> tuple[Table, list[str]]:
    """Read ordinary tables. Where each subset has its own files, a new column names the subset."""
    if task.kind == "text" and not is_table(source.files[0]):
        roles = [*roles_in_prompts(task), *task.gold]
        if files := parallel_files(source.files, header, list(dict.fromkeys(roles))):
            return read_lines(files), []
    if not (task.subsets and source.subsets):
        return read_in_layouts(task, source.files, header, task.layouts), []
    column = column_name(task.subsets.by)
    tables = [read_in_layouts(task, [file], header, task.layouts) for file in source.files]
    rows = (
        replace(row, cells={**row.cells, column: subset})
        for table, subset in zip(tables, source.subsets, strict=True)
        for row in table.rows
    )
    names = dict.fromkeys(name for table in tables for name in (*table.columns, column))
    numbered = [replace(row, number=number) for number, row in enumerate(rows, 1)]
    return Table(tables[0].path, tuple(names), numbered), []


@dataclass(frozen=True)
class Reader:
    """How a task's files are read. A task file names one as its `prepare`."""

    read_table: Callable[[Task, Source, Sequence[str]], tuple[Table, list[str]]] = read_files
    exam: type[RowReader] | None = None  # an exam's rows are not read by the prompts' placeholders
    extra_columns: Callable[[Table], Roles] = lambda table: {}  # those that it finds by itself
    header: Sequence[str] = ()  # their names


class Layout:
    """The columns that a task and its options look for."""

    def __init__(self, task: Task, reader: Reader, options: Options) -> None:
        self.task, self.reader = task, reader
        self.row_reader = reader.exam or ROW_READERS[task.kind]
        needed = [] if reader.exam else [*roles_in_prompts(task), *task.gold]
        # The column names that each role goes by.
        self.roles = {role: task.columns.get(role, (role,)) for role in [*needed, *task.columns]}
        self.roles.setdefault("id", ID)
        optional = [PICTURE] if self.row_reader.shows_pictures else []
        self.named = column_roles(options.column, [*self.roles, *optional, *PREDICTION_ROLES])
        names = [*chain(*self.roles.values()), *self.named.values(), options.group, *options.by]
        self.header = [*filter(None, names), *reader.header]  # any of these marks a header

    def assign(self, table: Table, options: Options, split: str) -> tuple[RowReader, list[str]]:
        """Give each role its column. Return the reader of the rows, and the unused columns."""
        task, extra_columns = self.task, dict(self.reader.extra_columns(table))
        rows = self.row_reader(task, options, replace(table, rows=table.rows_in_use), extra_columns)
        named = self.named | self._use_flagged_options(rows)
        rows.columns = self._find_columns(rows, named)
        self._require_columns(rows)

        used = {*rows.columns.values(), *named.values(), rows.flag_column, split}
        used |= {*map(column_name, [*options.by, options.group or ""]), *task.ignore, *task.keep}
        used |= {task.subsets.by if task.subsets else "", *chain(*task.layouts)}
        if rows.shows_pictures:
            first = None if PICTURE in self.roles else named.get(PICTURE)
            taken = used.union(*extra_columns.values()) - {first}
            extra_columns[PICTURE] = picture_columns(rows.table, first, taken)
        return rows, _unused_columns(rows.table, used.union(*extra_columns.values()))

    def _use_flagged_options(self, rows: RowReader) -> dict[str, str]:
        """Take the gold from flagged options, unless another is named, and return their roles."""
        if not (rows.flags_as and self.task.gold and (column := find_flagged_column(rows.table))):
            return {}
        [gold] = self.task.gold
        stated = self.named.get(gold) or (column if gold in self.task.columns else gold)
        if role_of(column_name(stated)) != column:
            return {}
        rows.table = add_gold_column(rows.table, column, as_letters=rows.flags_as == "letter")
        rows.flag_column = rows.table.columns[-1]
        if self.reader.exam:
            return {gold: rows.flag_column, "options": column}
        # The prompt may take its choices from the gold's role.
        return {} if gold in roles_in_prompts(self.task) else {gold: rows.flag_column}

    def _find_columns(self, rows: RowReader, named: Mapping[str, str]) -> dict[str, str]:
        """Find each role's column. Of several that could be the gold, each is tried on the rows."""
        task, table = self.task, rows.table

        def with_question(columns: dict[str, str]) -> dict[str, str]:
            # A file's only text is the question, even under a passage's name.
            if "question" not in task.columns or "question" in columns:
                return columns
            return {"question" if role == task.passage else role: columns[role] for role in columns}

        def fits(role: str, column: str) -> bool:
            if role not in task.gold:
                return True
            others = {other: names for other, names in self.roles.items() if other != role}
            with suppress(InputError):
                columns = with_question(find_columns(table, others, named) | {role: column})
                return 2 * len(replace(rows, columns=columns).read_items()[0]) > len(table.rows)
            return False

        return with_question(find_columns(table, self.roles, named, fits))

    def _require_columns(self, rows: RowReader) -> None:
        task, table = self.task, rows.table
        keys = {"question": "prompts"} if self.reader.exam else roles_in_prompts(task)
        keys |= {} if task.gold_optional else dict.fromkeys(task.gold, "gold")
        for role in (role for role in keys if role not in rows.columns):
            remedy = f"pass --column {role}=NAME"
            if task.own_file and role not in task.columns:
                remedy = f"correct {keys[role]} in {task.own_file}, or {remedy}"
            elif task.ask_at or task.data:
                remedy = f"pass the gold file, or --column {role}=NAME"
            if task.kind == "text" and len(table.columns) < 2:
                remedy += "; for two files of lines, pass --data SOURCE,REFERENCE"
            raise InputError(table.lacks(column_name(self.roles[role][0]), remedy))
        for name, key in cells_in_prompts(task).items():
            if name != role_of(name) and not has_content(table, rows.column(name)):
                problem = f"No row of {table.path} has anything at {{{name}}}"
                raise InputError(f"{problem}: correct {key} in {task.where}.")


def _unused_columns(table: Table, used: Iterable[str]) -> list[str]:
    names = {*map(column_name, used), "response", "prediction", "pagella_seal"}
    names |= {*map(role_of, names)}
    return [name for name in table.columns if name not in names and has_content(table, name)]
