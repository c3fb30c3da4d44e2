"""Read a task's files as one table, and work out which of its columns plays which role."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from pagella.core.errors import InputError, listing
from pagella.core.options import Options
from pagella.core.task import Task
from pagella.data.sources import Source
from pagella.data.tables import Table, column_name, is_table
from pagella.data.tables.lines import parallel_files, read_lines
from pagella.task import flagged
from pagella.task.columns import ID, Roles, column_roles, find_columns, has_content, read_in_layouts
from pagella.task.pictures import PICTURE, picture_columns
from pagella.task.row_readers import ROW_READERS
from pagella.task.rows import Layout, RowReader, cells_in_prompts, read_items, roles_in_prompts
from pagella.task.templates import role_of

PREDICTION_ROLES = (
    "response",
    "prediction",
    "mark",
    "sample",
)  # in the file that `pagella score` takes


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
    exam: RowReader | None = None  # an exam's rows are not read by the prompts' placeholders
    extra_columns: Callable[[Table], Roles] = lambda table: {}  # those that it finds by itself
    header: Sequence[str] = ()  # their names


def expected_columns(task: Task, reader: Reader, options: Options) -> list[str]:
    """List every name that the task or its options may look for. These mark a header."""
    roles = _roles(task, reader)
    names = [name for names in roles.values() for name in names]
    names += [*_named_columns(task, roles, options).values(), options.group or "", *options.by]
    return [*filter(None, names), *reader.header]


def find_layout(
    task: Task, reader: Reader, table: Table, options: Options, split_column: str
) -> Layout:
    """Assign the table's columns to the task's roles and to the options that name a column."""
    layout = Layout(
        task,
        options,
        reader.exam or ROW_READERS[task.kind],
        replace(table, rows=table.rows_in_use),
        extra_columns=reader.extra_columns(table),
        by=tuple(map(table.require, options.by)),
        group=table.require(options.group) if options.group else None,
    )
    roles = _roles(task, reader)
    layout, named = _use_flagged_options(layout, reader, _named_columns(task, roles, options))
    layout = _assign_roles(layout, roles, named)
    _require_roles(layout, reader, roles)

    used = {*layout.columns.values(), *named.values(), *layout.by, layout.group or ""}
    used |= {*task.ignore, *task.keep, task.subsets.by if task.subsets else ""}
    used = used.union([split_column], *layout.extra_columns.values(), *task.layouts)
    used.add(layout.flag_column)
    pictures = []
    if layout.reader.shows_pictures:
        first = None if PICTURE in roles else named.get(PICTURE)
        pictures = picture_columns(layout.table, first, used - {first})
    return replace(
        layout,
        extra_columns={**layout.extra_columns, PICTURE: pictures},
        unused_columns=_unused_columns(layout.table, [*used, *pictures]),
    )


def _roles(task: Task, reader: Reader) -> Roles:
    """Map each role that the task reads to the column names that it goes by."""
    needed = [] if reader.exam else [*roles_in_prompts(task), *task.gold]
    roles = {role: task.columns.get(role, (role,)) for role in [*needed, *task.columns]}
    return roles | {"id": roles.get("id", ID)}


def _named_columns(task: Task, roles: Roles, options: Options) -> dict[str, str]:
    """Parse each --column ROLE=NAME."""
    optional = [PICTURE] if ROW_READERS[task.kind].shows_pictures else []
    return column_roles(options.column, [*roles, *optional, *PREDICTION_ROLES])


def _use_flagged_options(
    layout: Layout, reader: Reader, named: dict[str, str]
) -> tuple[Layout, dict[str, str]]:
    """Take the gold from options that are flagged as right, unless another gold is named."""
    task, reading = layout.task, layout.reader.flags_as
    if not (reading and task.gold and (column := flagged.find_column(layout.table))):
        return layout, named
    [gold] = task.gold
    stated = named.get(gold) or (column if gold in task.columns else gold)
    if role_of(column_name(stated)) != column:
        return layout, named
    table = flagged.add_gold_column(layout.table, column, as_letters=reading == "letter")
    gold_column = table.columns[-1]
    if reader.exam:
        named = named | {gold: gold_column, "options": column}
    elif gold not in roles_in_prompts(task):  # the prompt may take its choices from that role
        named = named | {gold: gold_column}
    return replace(layout, table=table, flag_column=gold_column), named


def _assign_roles(layout: Layout, roles: Roles, named: Mapping[str, str]) -> Layout:
    """Find each role's column. Of several that could be the gold, each is tried on the rows."""
    task, table = layout.task, layout.table

    def with_columns(columns: dict[str, str]) -> Layout:
        # A file's only text is the question, even under a passage's name.
        if "question" in task.columns and "question" not in columns:
            columns = {"question" if r == task.passage else r: name for r, name in columns.items()}
        return replace(layout, columns=columns)

    def fits(role: str, column: str) -> bool:
        if role not in task.gold:
            return True
        other_roles = {other: names for other, names in roles.items() if other != role}
        with suppress(InputError):
            trial = with_columns(find_columns(table, other_roles, named) | {role: column})
            return 2 * len(read_items(trial)[0]) > len(table.rows)
        return False

    return with_columns(find_columns(table, roles, named, fits))


def _require_roles(layout: Layout, reader: Reader, roles: Roles) -> None:
    task, table = layout.task, layout.table
    keys = {"question": "prompts"} if reader.exam else roles_in_prompts(task)
    keys |= {} if task.gold_optional else dict.fromkeys(task.gold, "gold")
    for role, key in keys.items():
        if role not in layout.columns:
            remedy = f"pass --column {role}=NAME"
            if task.own_file and role not in task.columns:
                remedy = f"correct {key} in {task.own_file}, or {remedy}"
            elif task.ask_at or task.data:
                remedy = f"pass the gold file, or --column {role}=NAME"
            if task.kind == "text" and len(table.columns) < 2:
                remedy += "; for two files of lines, pass --data SOURCE,REFERENCE"
            raise InputError(
                f"{table.path} has no column {column_name(roles[role][0])!r}, "
                f"only {listing(table.columns, 15)}: {remedy}."
            )
    for name, key in cells_in_prompts(task).items():
        if name != role_of(name) and not has_content(table, layout.column(name)):
            raise InputError(
                f"No row of {table.path} has anything at {{{name}}}: correct {key} in {task.where}."
            )


def _unused_columns(table: Table, used: Sequence[str]) -> list[str]:
    names = {*map(column_name, used), "response", "prediction", "pagella_seal"}
    names |= {*map(role_of, names)}
    return [name for name in table.columns if name not in names and has_content(table, name)]
