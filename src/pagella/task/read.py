"""From a task's data to its items and examples, for the kinds choice, label and text."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pagella.core.digests import sample
from pagella.core.errors import InapplicableError, InputError, listing, rows_warning
from pagella.core.plan import Dataset
from pagella.core.settings import column_roles
from pagella.core.task import Task
from pagella.data.sources import Source
from pagella.data.tables import Table, column_name
from pagella.task import columns, flagged, pictures, rows
from pagella.task.columns import ID
from pagella.task.items import Item
from pagella.task.labels import labels_of
from pagella.task.locating import locate_data, locate_examples
from pagella.task.rows import Doubt, Layout
from pagella.task.settings import PictureSettings, PromptSettings
from pagella.task.shots import with_shots
from pagella.task.splits import Splits, find_splits
from pagella.task.templates import placeholders, role_of

ReadTable = Callable[[Sequence[Path]], Table]
OF_PREDICTIONS = ("response", "prediction")  # roles in the file that `pagella score` takes
_MOST_SLICES = 100


def read_ordinary(task: Task, source: Source, read: ReadTable) -> tuple[Table, list[str]]:
    """Where each subset has its own files, their rows follow each other and say whose they are."""
    if not (task.subsets and source.subsets):
        return read(source.files), []
    by, tables = column_name(task.subsets.by), [read([file]) for file in source.files]
    labelled = (
        replace(row, cells={**row.cells, by: subset})
        for table, subset in zip(tables, source.subsets, strict=True)
        for row in table.rows
    )
    names = dict.fromkeys(name for table in tables for name in (*table.columns, by))
    numbered = [replace(row, number=n) for n, row in enumerate(labelled, 1)]
    return Table(tables[0].path, tuple(names), numbered), []


@dataclass(frozen=True)
class Reader:
    """How a task's files are read. A task's `prepare` names one in the catalog."""

    table: Callable[[Task, Source, ReadTable], tuple[Table, list[str]]] = read_ordinary
    items: Callable[[Table, Layout], tuple[list[Item], list[str], list[Doubt]]] = rows.read_items
    # The columns that it looks for by itself, by what they are for, and names that mark a header.
    own_columns: Callable[[Table], Mapping[str, Sequence[str]]] = lambda table: {}
    own_names: Sequence[str] = ()
    cells: Sequence[str] = ()  # its placeholders, if they are not the data's columns


@dataclass(frozen=True)
class Data:
    """Where a task's rows are, and how to read them. Nothing is downloaded until `read`."""

    path: str | None  # from --data
    folder: Path  # of the task file, where its relative paths start
    reader: Reader
    bundled_files: Mapping[str, Sequence[str]]  # by task, to refuse another benchmark's file
    is_shown: bool = True  # to a model, which is not so where its outputs were made elsewhere


@dataclass(frozen=True)
class _Read:
    dataset: Dataset[Item]
    skipped: Sequence[str]  # warnings
    doubts: Sequence[Doubt]
    splits: Splits | None


def read(task: Task, data: Data, settings: PromptSettings) -> Dataset[Item]:
    settings.refuse_the_ignored()
    test = _whole(
        task, locate_data(task, data.path, data.folder, data.bundled_files), data, settings
    )
    whole = test.dataset
    if task.positives and not is_test_set(task, whole.size, whole.items):
        whole = replace(whole, warnings=[*whole.warnings, _unofficial(task, whole)])
    if settings.shots:
        has_examples = test.splits and test.splits.examples and not settings.shots_from
        source = (
            whole.source
            if has_examples
            else locate_examples(task, settings.shots_from, data.path, data.folder)
        )
        unsliced = settings.model_copy(update={"by": ()})
        pool = None
        if source:
            found = _whole(task, source, data, unsliced, examples=True)
            pool = replace(found.dataset, warnings=[*found.skipped, *found.dataset.warnings])
        whole = with_shots(task, whole, pool, settings)
    chosen = sample(whole.items, settings.limit, settings.seed)
    asked = {item.row for item in chosen}
    doubts = [warning for doubt in test.doubts for warning in doubt.warnings(asked)]
    warnings = [*test.skipped, *doubts, *whole.warnings]
    # Where Pagella chose the columns, one that it passed over may be a mistake.
    if whole.unused and task.columns:
        warnings.append(
            f"The model sees nothing of the column{'s' * (len(whole.unused) > 1)} "
            f"{listing(whole.unused)}: if one is part of the item, pass --column ROLE=NAME."
        )
    own = {item.row: whole.own_examples[item.row] for item in chosen if whole.own_examples}
    return replace(whole, items=chosen, size=len(whole.items), warnings=warnings, own_examples=own)


def is_test_set(task: Task, size: int, items: Sequence[Item]) -> bool:
    """Whether the data has the official size and, unless `items` are a sample, class counts."""
    sampled = len(items) < size
    return size == task.size and (sampled or _positives(task, items) == task.positives)


def _whole(
    task: Task, source: Source, data: Data, settings: PromptSettings, examples: bool = False
) -> _Read:
    """Every item of a file, or of its split for testing or for `examples`, that can be asked."""
    reader, roles = data.reader, _roles(task, data.reader)
    optional = [pictures.ROLE] * isinstance(settings, PictureSettings)
    named = column_roles(settings.column, [*roles, *optional, *OF_PREDICTIONS])
    slicing = [name for name in (settings.group, *settings.by) if name]
    expected = [name for names in roles.values() for name in names]
    expected += [*named.values(), *slicing, *reader.own_names]
    label = labels_of(task, task.prompts[0])[0] if task.kind == "label" else None
    read_files = partial(
        columns.read_headerless, expected=expected, layouts=task.layouts, label=label
    )
    whole, warnings = reader.table(task, source, read_files)

    by = tuple(_column_for("by", name, whole) for name in settings.by)
    group = _column_for("group", settings.group, whole) if settings.group else None
    claimed = [*expected, *task.ignore, task.subsets.by if task.subsets else ""]
    if splits := find_splits(whole, set(map(column_name, claimed))):
        whole = splits.select(whole, examples)
        if not examples and len(splits.scored) != task.size:
            warnings.append(_other_splits(whole, splits))
        if not examples and splits.strays:
            warnings.append(
                rows_warning(f"left out: {splits.column} names no split", splits.strays)
            )
    table, flag_gold = replace(whole, rows=whole.rows_in_use), ""
    if flag_column := _flag_column(task, table, named):
        table = flagged.with_golds(table, flag_column, as_letters=task.kind == "choice")
        flag_gold = flagged.gold_column(flag_column)
        if reader.cells:
            named |= {task.gold[0]: flag_gold, "options": flag_column}
        elif task.gold[0] not in rows.roles_in_prompts(task):  # as that of the choices may be
            named |= {task.gold[0]: flag_gold}
    layout = Layout(task, settings, {}, by, group, flag_gold)

    def fits(role: str, column: str) -> bool:
        """A rival for the gold is tried out."""
        if role not in task.gold:
            return True
        others = {name: own for name, own in roles.items() if name != role}
        with suppress(InputError):
            found = columns.find_columns(table, others, named) | {role: column}
            usable = reader.items(table, replace(layout, columns=_with_question(task, found)))[0]
            return 2 * len(usable) > len(table.rows)
        return False

    found = _with_question(task, columns.find_columns(table, roles, named, fits))
    _require(task, table, reader, roles, found)
    items, skipped, doubts = reader.items(table, replace(layout, columns=found))
    hidden = [row.number for row in table.rows if row.hidden]
    doubts.append(Doubt("hidden in the sheet, perhaps by a filter", hidden))
    items = _with_one_spelling(items, by)
    if not items[0].gold:
        settings.refuse(["group", "by", "shots"], "without gold labels")
    for name in by:
        if task.kind == "label" and len({item.slice[name] for item in items}) > _MOST_SLICES:
            raise InputError(f"--by {name} has over {_MOST_SLICES} values: choose another column.")
    items, left_out = _askable(task, source, items, settings)

    own = {role: names for role, names in reader.own_columns(table).items() if names}
    known = [*found.values(), *by, group or "", *task.ignore, *task.keep, *named.values()]
    known += [task.subsets.by] if task.subsets else []
    known += [splits.column if splits else "", flag_gold]
    known += [name for names in (*own.values(), *task.layouts) for name in names]
    pictured = pictures.Pictured(items)
    if isinstance(settings, PictureSettings):
        stated = None if pictures.ROLE in roles else named.get(pictures.ROLE)
        if shown := pictures.picture_columns(table, stated, {*known} - {stated}):
            own[pictures.ROLE], known = shown, [*known, *shown]
        answers = _answer_columns(task, found, own)
        pictured = pictures.with_pictures(
            items, table, shown, answers, source.folder, settings, data.is_shown
        )
    elif data.is_shown:
        pictured = pictures.without_pasted(items, table)
    dataset = Dataset(
        source,
        pictured.items,
        len(pictured.items),
        [*warnings, *left_out, *pictured.warnings],
        columns=found | {role: ", ".join(names) for role, names in own.items()},
        unused=columns.unused_columns(table, [*known, *OF_PREDICTIONS, "pagella_seal"]),
        table=whole,
        skipped_for_pictures=pictured.skipped,
    )
    return _Read(dataset, skipped, doubts, splits)


def _answer_columns(
    task: Task, found: Mapping[str, str], own: Mapping[str, Sequence[str]]
) -> set[str]:
    """Those that hold the options or the gold."""
    roles = ["options", *task.gold]
    for prompt in task.prompts:
        is_a_list = isinstance(prompt.choices, str)
        roles += [str(prompt.choices)] if is_a_list else placeholders(" ".join(prompt.choices))
    lettered = (*own.get("lettered options", ()), *own.get("alternatives", ()))
    return {*lettered, *(found[role] for role in roles if role in found)}


def _other_splits(table: Table, splits: Splits) -> str:
    return (
        f"Only the {len(splits.scored):,} {splits.scored_name} rows of {len(table.rows):,} are "
        f"scored, as the column {splits.column} says: --by {splits.column} scores every split."
    )


def _flag_column(task: Task, table: Table, named: Mapping[str, str]) -> str | None:
    """The options that say which is right, unless the user or the task file names another gold."""
    if task.kind == "label" or not task.gold or not (column := flagged.flagged_column(table)):
        return None
    [gold] = task.gold
    stated = named.get(gold) or (column if gold in task.columns else gold)
    return column if role_of(column_name(stated)) == column else None


def _with_one_spelling(items: list[Item], by: Sequence[str]) -> list[Item]:
    """Values that differ only in letter case or spaces are one slice, under the commonest."""
    for name in by:
        counts = Counter(item.slice[name] for item in items if name in item.slice)
        plain = {value: " ".join(str(value).casefold().split()) for value in counts}
        usual = {plain[value]: value for value, _ in reversed(counts.most_common())}
        if len(usual) < len(counts):
            items = [
                replace(item, slice={**item.slice, name: usual[plain[item.slice[name]]]})
                if name in item.slice
                else item
                for item in items
            ]
    return items


def _column_for(option: str, name: str, table: Table) -> str:
    try:
        return table.require(name, remedy=f"check --{option}")
    except InputError as error:
        raise InapplicableError(option, str(error)) from None


def _roles(task: Task, reader: Reader) -> columns.Roles:
    used = [] if reader.cells else [*rows.roles_in_prompts(task), *task.gold]
    roles = {role: task.columns.get(role, (role,)) for role in [*used, *task.columns]}
    return roles if "id" in roles else roles | {"id": ID}


def _with_question(task: Task, found: dict[str, str]) -> dict[str, str]:
    """A file's only text is the question, even under a passage's name."""
    if "question" in task.columns and "question" not in found and task.passage in found:
        return {"question" if role == task.passage else role: name for role, name in found.items()}
    return found


def _require(
    task: Task, table: Table, reader: Reader, roles: columns.Roles, found: Mapping[str, str]
) -> None:
    keys = {"question": "prompts"} if reader.cells else rows.roles_in_prompts(task)
    keys |= {} if task.gold_optional else dict.fromkeys(task.gold, "gold")
    for role, key in keys.items():
        if role not in found:
            remedy = f"pass --column {role}=NAME"
            if task.own_file and role not in task.columns:
                remedy = f"correct {key} in {task.own_file}, or {remedy}"
            elif task.ask_at or task.data:
                remedy = f"pass the gold file, or --column {role}=NAME"
            raise InputError(
                f"{table.path} has no column {column_name(roles[role][0])!r}, "
                f"only {listing(table.columns, 15)}: {remedy}."
            )


def _askable(
    task: Task, source: Source, items: list[Item], settings: PromptSettings
) -> tuple[list[Item], list[str]]:
    """An exam's open questions can only be answered in writing."""
    if settings.is_written or not items[0].form:
        return items, []
    closed = [item for item in items if len(item.choices) > 1]
    if not closed:
        raise InputError(
            f"{source.name} has no question with choices to compare: "
            "pass --method written, or name the options' column with --column options=NAME."
        )
    left = [item.row for item in items if len(item.choices) < 2]
    reason = "left out: no choices, so only for --method written"
    return closed, [rows_warning(reason, left)] if left else []


def _positives(task: Task, items: Sequence[Item]) -> dict[str, int]:
    labels = labels_of(task, task.prompts[0]) if task.positives else ()
    return {
        label.name: sum(item.gold[n] == label.positive for item in items)
        for n, label in enumerate(labels)
        if label.name in task.positives
    }


def _unofficial(task: Task, found: Dataset[Item]) -> str:
    def told(counts: Mapping[str, int]) -> str:
        return ", ".join(f"{found:,} positive for {name}" for name, found in counts.items())

    return (
        f"{found.source.files[0].name} is not the official test set of {task.name}, which has "
        f"{task.size:,} texts ({told(task.positives)}): it has {found.size:,} "
        f"({told(_positives(task, found.items))})."
    )
