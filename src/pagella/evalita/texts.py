"""From a task's files to its items."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from pagella.core.digests import digest, sample
from pagella.core.errors import InputError
from pagella.core.sources import Source
from pagella.core.tables import Row, RowError, Table, column_name, usable_rows
from pagella.core.task import Dataset
from pagella.evalita.ami import cut_text_warnings, with_whole_texts
from pagella.evalita.columns import ID, TEXT, label_names, read_class, read_id, read_labelled
from pagella.evalita.files import find_source
from pagella.evalita.gxg import with_documents
from pagella.evalita.labels import Label, class_key
from pagella.evalita.sentipolc import read_sentipolc
from pagella.evalita.settings import EvalitaSettings, chosen_columns, chosen_labels
from pagella.evalita.tasks import TASKS, SharedTask

_MOST_SLICES = 100


@dataclass(frozen=True)
class Text:
    row: int
    id: str  # as a submission names it
    text: str
    gold: Mapping[str, str]  # each label's class; empty if the data has none
    columns: Mapping[str, str] = field(default_factory=dict)  # for --group, --by and submissions
    key: str = ""  # the same in any file that holds this text


def read(name: str, data: str | None, settings: EvalitaSettings) -> Dataset[Text]:
    task = TASKS[name]
    if task.files and settings.column:
        raise InputError(f"--column has no effect on {name}, only on classify: leave it out.")
    labels = chosen_labels(task, settings)
    source = find_source(name, data)
    table, warnings = _table(task, source, settings)
    texts, skipped = _texts(table, task, labels, settings)
    if task.size and not is_test_set(task, len(texts), texts):
        warnings.append(
            f"{table.path.name} is not the official test set of {name}, which has {task.size:,} "
            f"texts ({_positives(task.positives)}): it has {len(texts):,} "
            f"({_positives(_count_positives(task, texts))})."
        )
    chosen = sample(_keyed(texts), settings.limit, settings.seed)
    return Dataset(source, chosen, len(texts), [*skipped, *warnings])


def is_test_set(task: SharedTask, size: int, texts: Sequence[Text]) -> bool:
    """Whether the data has the official size and, unless `texts` are a sample, class counts."""
    sampled = len(texts) < size
    return size == task.size and (sampled or _count_positives(task, texts) == task.positives)


def _count_positives(task: SharedTask, texts: Sequence[Text]) -> dict[str, int]:
    return {
        label.name: sum(text.gold[label.name] == label.positive for text in texts)
        for label in task.labels
        if label.name in task.positives
    }


def _positives(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} positive for {name}" for name, count in counts.items())


def _table(task: SharedTask, source: Source, settings: EvalitaSettings) -> tuple[Table, list[str]]:
    first, *rest = source.files
    if task.form == "sentipolc" and (table := read_sentipolc(first, task.layouts[0])):
        return table, []
    named = [*chosen_columns(settings).values(), *_slicing_columns(settings)]
    gold_files = [first] if task.texts_file else source.files
    table = read_labelled(gold_files, task.labels, task.layouts, named)
    if task.form == "gxg":
        return with_documents(table, rest[0]), []
    if task.form == "ami":
        if rest:
            return with_whole_texts(table, rest[0]), []
        return table, cut_text_warnings(table, task.texts_file)
    return table, []


def _slicing_columns(settings: EvalitaSettings) -> list[str]:
    return [column_name(name) for name in (settings.group, *settings.by) if name]


def _texts(
    table: Table, task: SharedTask, labels: Sequence[Label], settings: EvalitaSettings
) -> tuple[list[Text], list[str]]:
    named = chosen_columns(settings)

    def column(role: str, usual: Sequence[str]) -> str | None:
        if role in named:
            return table.require(named[role], remedy=f"correct --column {role}={named[role]}")
        return table.find(*usual)

    remedy = "pass the gold file" if task.files else "name yours with --column text=NAME"
    text_column = column("text", TEXT) or table.require(*TEXT, remedy=remedy)
    id_column = column("id", ID)
    if task.files:
        golds = [(table.require(*label_names(one, labels), remedy=remedy), one) for one in labels]
    else:
        found = column("label", label_names(labels[0], labels))
        golds = [(found, labels[0])] if found and _has_values(table, found) else []
    if not golds and _slicing_columns(settings):
        settings.refuse(["group", "by"], "without gold labels")
    others = [name for name in task.kept if name in table.columns]
    others += [
        table.require(name, remedy="correct the name") for name in _slicing_columns(settings)
    ]

    def read_row(row: Row) -> Text:
        if not (text := row.text(text_column)):
            raise RowError(f"{text_column} is empty")
        gold = {label.name: _gold(row, name, label) for name, label in golds}
        id = read_id(row, id_column) or str(row.number)
        return Text(row.number, id, text, gold, {name: row.text(name) for name in others})

    texts, warnings = usable_rows(table, read_row)
    for name in map(column_name, settings.by):
        if len({text.columns[name] for text in texts}) > _MOST_SLICES:
            raise InputError(f"--by {name} has over {_MOST_SLICES} values: choose another column.")
    return texts, warnings


def _has_values(table: Table, column: str) -> bool:
    return any(row.cells.get(column) for row in table.rows)


def _gold(row: Row, column: str, label: Label) -> str:
    if not label.classes and row.text(column):  # `classify` before any --label is known
        return class_key(row.text(column))
    return read_class(row, column, label)


def _keyed(texts: Sequence[Text]) -> list[Text]:
    """Real test sets repeat some texts, so each copy has a key of its own."""
    seen: Counter[str] = Counter()
    keyed = []
    for text in texts:
        content = digest(text.text, [class_key(name) for name in text.gold.values()])[:16]
        seen[content] += 1
        keyed.append(replace(text, key=f"{content}-{seen[content]}"))
    return keyed
