"""Read a task's data: find its files, turn their rows into items, add examples, take a sample."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pagella.core.declared import flag, no_effect
from pagella.core.digests import sample
from pagella.core.errors import InputError, listing
from pagella.core.options import Options
from pagella.core.task import Task
from pagella.data.dataset import Dataset
from pagella.data.sources import Source
from pagella.data.tables import Table
from pagella.task.categories import find_categories
from pagella.task.columns import Splits, find_splits
from pagella.task.items import Item
from pagella.task.labels import labels_of
from pagella.task.layout import Layout, Reader
from pagella.task.locating import locate_data, locate_examples
from pagella.task.pictures import add_pictures
from pagella.task.rows import Doubts
from pagella.task.shots import with_shots


@dataclass(frozen=True)
class Data:
    """Where a task's rows are, and how to read them. Nothing is downloaded until `read`."""

    path: str | None  # from --data
    folder: Path  # of the task file, where its relative paths start
    reader: Reader
    bundled_files: Mapping[str, Sequence[str]]  # by task, to refuse another benchmark's file
    is_shown: bool = True  # False where no model sees the items, as for imported predictions
    optional: Collection[str] = ()  # the options that may be left out if they do not suit it


def read(task: Task, data: Data, options: Options) -> Dataset[Item]:
    """Return the items to ask, with their few-shot examples and the warnings on the data."""
    source = locate_data(task, data.path, data.folder, data.bundled_files)
    dataset, doubts, splits = _read_source(task, data, source, options)
    options = options.without(dataset.left_out)
    if task.positives and not is_test_set(task, len(dataset.items), dataset.items):
        dataset = dataset.warn(_unofficial_warning(task, dataset))
    if options.shots:
        examples: Source | None = source
        if options.shots_from or not (splits and splits.examples):
            examples = locate_examples(task, options.shots_from, data.path, data.folder)
        unsliced, pool = options.changed(by=()), None
        if examples:
            pool, _, _ = _read_source(task, data, examples, unsliced, for_examples=True)
        dataset = with_shots(task, dataset, pool, options)
    return _take_sample(task, dataset, doubts, options)


def _read_source(
    task: Task, data: Data, source: Source, options: Options, for_examples: bool = False
) -> tuple[Dataset[Item], Doubts, Splits | None]:
    """Read every item of the source or, if it holds several splits, of the one that is wanted."""
    layout = Layout(task, data.reader, options)
    table, warnings = data.reader.read_table(task, source, layout.header)
    if splits := find_splits(task, table, layout.header):
        table = splits.examples if for_examples and splits.examples else splits.test
        warnings += [] if for_examples else splits.warnings

    for column in task.temperatures if data.is_shown and not for_examples else ():
        table.require(column, remedy=f"correct temperatures in {task.where}")
    left_out = leave_out(missing_columns(table, options), data.optional)
    options = options.without(left_out)
    reader, unused = layout.assign(table, options, splits.column if splits else "")
    items, skipped, doubts = reader.read_items()
    extra = {role: ", ".join(names) for role, names in reader.extra_columns.items() if names}
    warnings = [*skipped, *warnings]
    dataset = Dataset(source, items, len(items), warnings, unused=unused, table=table)
    if items[0].form and not options.is_written:
        dataset = _drop_open_questions(dataset)
    dataset = add_pictures(dataset, reader, data.is_shown)
    left_out |= leave_out(_without_effect(task, dataset.items, options), data.optional)
    return replace(dataset, columns=reader.columns | extra, left_out=left_out), doubts, splits


def missing_columns(table: Table, options: Options) -> Iterator[tuple[str, str]]:
    for option, column in [*(("by", name) for name in options.by), ("group", options.group)]:
        if column and not table.find(column):
            yield option, table.lacks(column, f"check {flag(option)}")


def _without_effect(
    task: Task, items: Sequence[Item], options: Options
) -> Iterator[tuple[str, str]]:
    if not items[0].gold:
        names = ["shots"] if options.scorer or task.scorer else ["group", "by", "shots"]
        message = no_effect("without gold labels")
        yield from ((n, message.format(flag=flag(n))) for n in names if getattr(options, n))
    may_chat = options.chat or options.is_replied or any(item.pictures for item in items)
    if options.thinking is not None and not may_chat:
        yield "thinking", no_effect("without --chat").format(flag="--thinking")


def leave_out(options: Iterable[tuple[str, str]], optional: Collection[str]) -> dict[str, str]:
    """Refuse options that do not suit the data, unless they may be meant for another task."""
    reasons = dict(options)
    for name in (name for name in reasons if name not in optional):
        raise InputError(reasons[name])
    return reasons


def _drop_open_questions(dataset: Dataset[Item]) -> Dataset[Item]:
    """Leave out an exam's questions without choices, which can only be answered in writing."""
    items = [item for item in dataset.items if len(item.choices) > 1]
    if not items:
        raise InputError(
            f"{dataset.source.name} has no question with choices to compare: "
            "pass --method written, or name the options' column with --column options=NAME."
        )
    rows = [item.row for item in dataset.items if len(item.choices) < 2]
    reason = "left out: no choices, so only for --method written"
    return replace(dataset, items=items).warn_of_rows(reason, rows)


def is_test_set(task: Task, size: int, items: Sequence[Item]) -> bool:
    """Whether the data has the official size and, unless `items` are a sample, class counts."""
    is_sample = len(items) < size
    return size == task.size and (is_sample or _count_positives(task, items) == task.positives)


def _count_positives(task: Task, items: Sequence[Item]) -> dict[str, int]:
    labels = labels_of(task, task.prompts[0]) if task.positives else ()
    return {
        label.name: sum(item.gold[index] == label.positive for item in items if item.gold)
        for index, label in enumerate(labels)
        if label.name in task.positives
    }


def _unofficial_warning(task: Task, dataset: Dataset[Item]) -> str:
    official, actual = (
        ", ".join(f"{count:,} positive for {name}" for name, count in counts.items())
        for counts in (task.positives, _count_positives(task, dataset.items))
    )
    return (
        f"{dataset.source.files[0].name} is not the official test set of {task.name}, which has "
        f"{task.size:,} texts ({official}): it has {len(dataset.items):,} ({actual})."
    )


def _take_sample(
    task: Task, dataset: Dataset[Item], doubts: Doubts, options: Options
) -> Dataset[Item]:
    """Apply --limit, and warn only of the doubtful rows that are in the sample."""
    items = sample(dataset.items, options.limit, options.seed)
    sampled = {item.row for item in items}
    for reason, rows in doubts.items():
        dataset = dataset.warn_of_rows(f"{reason}, scored all the same", sorted(sampled & {*rows}))
    # Where Pagella chose the columns, one that it passed over may be a mistake.
    if dataset.unused and task.columns:
        noun = "columns" if len(dataset.unused) > 1 else "column"
        dataset = dataset.warn(
            f"The model sees nothing of the {noun} {listing(dataset.unused)}: "
            "if one is part of the item, pass --column ROLE=NAME."
        )
    examples = {row: shots for row, shots in dataset.own_examples.items() if row in sampled}
    dataset = replace(dataset, categories=find_categories(task, dataset, options, items))
    return replace(dataset, items=items, size=len(dataset.items), own_examples=examples)
